"""Compares `dowse sym` with llvm-symbolizer, and sorts their differences by cause.

A difference gets a cause only if the file's symbol table, as readelf prints it, bears that out.
"""

import json
import os
import random
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

LLVM = "llvm-symbolizer-19"
SAME = "the same"
ALIAS = "another name of the same function"
OBJECT_NAME = "no line: LLVM gives the object file's name as the source"
NEAREST = "outside every symbol: LLVM gives the nearest earlier one"
UNEXPLAINED = "UNEXPLAINED"


class Frame(NamedTuple):
    symbol: str
    file: str
    line: int


def readelf(*arguments: str | Path) -> str:
    return subprocess.run(["readelf", "-W", *arguments], capture_output=True, text=True).stdout


def text_section(path: Path) -> range:
    found = re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", readelf("-S", path))
    assert found, f"{path} has no .text"
    return range(int(found[1], 16), int(found[1], 16) + int(found[2], 16))


def random_addresses(path: Path, count: int) -> list[int]:
    return random.Random(1).choices(text_section(path), k=count)


class Symbols:
    def __init__(self, path: Path) -> None:
        self.places: dict[str, set[tuple[int, int]]] = defaultdict(set)
        self.objects = {""}
        row = r"^ *\d+: (\w+) +(\w+) (\w+) +\w+ +\w+ +\w+ (\S+)"
        for start, size, kind, name in re.findall(row, readelf("-s", path), re.MULTILINE):
            if kind == "FILE":
                self.objects.add(os.path.normpath(name))
            self.places[name.split("@")[0]].add((int(start, 16), int(size, 0)))

    def starts_over(self, name: str, address: int) -> set[int]:
        """The starts of the symbols of this name that cover the address."""
        return {start for start, size in self.places[name.split("@")[0]]
                if start <= address < start + max(size, 1)}


def cause(symbols: Symbols, address: int, ours: list[Frame], theirs: list[Frame]) -> str:
    if ours == theirs:
        return SAME
    our, their = ours[-1], theirs[-1]
    if ours[:-1] != theirs[:-1] or our.line != their.line:
        return UNEXPLAINED
    if our.file != their.file and (our.file or our.line or their.file not in symbols.objects):
        return UNEXPLAINED
    if our.symbol == their.symbol:
        return OBJECT_NAME
    their_starts = symbols.starts_over(their.symbol, address)
    if their_starts & symbols.starts_over(our.symbol, address):
        return ALIAS
    return NEAREST if their.symbol and not their_starts and not our.symbol else UNEXPLAINED


def answers(command: Sequence[str | Path], addresses: Sequence[int], stack: str,
            keys: tuple[str, str, str]) -> Iterator[list[Frame]]:
    symbol, file, line = keys
    with tempfile.TemporaryFile("w+") as output:
        subprocess.run(command, input="".join(f"{address:#x}\n" for address in addresses),
                       text=True, stdout=output, stderr=subprocess.DEVNULL, check=True)
        output.seek(0)
        for answer in output:
            yield [Frame(frame[symbol] or "", os.path.normpath(frame[file]) if frame[file] else "",
                         frame[line] or 0) for frame in json.loads(answer)[stack]]


def compare(dowse: Sequence[str | Path], reference: Path, addresses: Sequence[int]) -> Counter[str]:
    """How often each cause occurs. `dowse` is the command, and LLVM reads `reference`."""
    symbols = Symbols(reference)
    ours = answers([*dowse, "--json"], addresses, "frames", ("symbol", "file", "line"))
    theirs = answers([LLVM, "-e", reference, "--output-style=JSON", "--no-demangle"], addresses,
                     "Symbol", ("FunctionName", "FileName", "Line"))
    causes: Counter[str] = Counter()
    for address, our, their in zip(addresses, ours, theirs, strict=True):
        why = cause(symbols, address, our, their)
        causes[why] += 1
        if why == UNEXPLAINED and causes[why] <= 3:
            print(f"{address:#x}:\n  dowse {our}\n  LLVM  {their}")
    return causes
