"""The program that the tests of `dowse sym` share, and its known answer."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import DOWSE, PROGRAMS, ROOT, check

sys.path.append(str(ROOT / "bench"))
import llvm_agreement  # noqa: E402

SOURCES = PROGRAMS / "names"


def line_of(file, words):
    lines = (SOURCES / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


NEST = [("leaf", "nest.h", line_of("nest.h", "in leaf")),
        ("middle", "nest.h", line_of("nest.h", "in middle")),
        ("outer", "nest.c", line_of("nest.c", "in outer"))]


def build_nest(*flags, compiler="gcc", output="nest", debug="-g"):
    check(compiler, "-O1", debug, "-D_GNU_SOURCE", SOURCES / "main.c", SOURCES / "nest.c", *flags,
          "-o", output)
    return Path(output).resolve()


def sym(*arguments, **options):
    output = check(DOWSE, "sym", "--json", *arguments, **options)
    return [json.loads(line) for line in output.splitlines()]


def stack(answer):
    return [(frame["function"], frame["file"] and Path(frame["file"]).name, frame["line"])
            for frame in answer["frames"]]


def function(answer):
    return answer["frames"][-1]["function"]


def symbols(path):
    """The address range of each symbol that has a size."""
    rows = (line.split() for line in check("nm", "-S", path).splitlines())
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4}


def sweep(addresses, *arguments, **options):
    return sym(*arguments, input="".join(f"{address:x}\n" for address in addresses), **options)


def stacks(path, *arguments, **options):
    """The stack at every byte of the file's code."""
    text = llvm_agreement.text_section(path)
    return [stack(answer) for answer in sweep(text, "-e", path, *arguments, **options)]


def assert_agrees_with_llvm(path, reference=None, addresses=None):
    reference = reference or path
    causes = llvm_agreement.compare([DOWSE, "sym", "-e", path], reference,
                                    addresses or llvm_agreement.text_section(reference))
    assert causes[llvm_agreement.SAME] and not causes[llvm_agreement.UNEXPLAINED], causes


@contextmanager
def running(program, **options):
    """The process, and the addresses that it prints."""
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **options) as process:
        yield process, dict(line.split() for line in iter(process.stdout.readline, "\n"))
