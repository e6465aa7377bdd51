"""Checks the tree against the table in docs/architecture.md: that each folder of src includes only
what its row allows, that neither world uses the other, and that no folder has grown too large.
It also checks that no two types share a name, so that a search for one finds nothing else."""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"
WORLDS = ("inside", "outside")
MOST_C_FILES = 30
ATTRIBUTE = re.compile(r"__attribute__\(\(.*\)\)")
TYPE_DEFINITIONS = (
    r"\b(?:struct|union|enum)\s+(\w+)\s*\{",
    r"^DEFINE_VECTOR\((\w+),",
    r"\btypedef\s[^;({]*?(\w+)\s*(?:;|\[|\((?!\*))",
    r"\btypedef\s[^;({]*\(\*(\w+)\)",
    r"(?s)^typedef\s[^;{]*\{.*?^\}\s*(\w+);",
)


def world_of(folder: str) -> str:
    """The empty string for what both worlds share."""
    return next((world for world in WORLDS if folder.startswith(world + "/")), "")


def read_table(faults: list[str]) -> dict[str, set[str]]:
    """For each folder, those that it may include. A row names only rows above it."""
    text = (ROOT / "docs/architecture.md").read_text()
    allowed: dict[str, set[str]] = {}
    for folder, uses in re.findall(r"^\| `src/([\w/]+)` \|.*\|(.*)\|$", text, re.M):
        visible = {other.removeprefix(world_of(folder) + "/"): other for other in allowed
                   if world_of(other) in ("", world_of(folder))}
        names = re.findall(r"`([\w/]+)`", uses)
        faults += [f"{folder} uses {name}, which is neither shared nor above it in its world"
                   for name in names if name not in visible]
        if "all above" in uses:
            names += [name for name, other in visible.items() if world_of(other)]
        allowed[folder] = {visible[name] for name in names if name in visible}
        allowed[folder] |= {"base", "arch", folder}
    return allowed


def find_repeated_types(paths: list[Path]) -> list[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        code = ATTRIBUTE.sub("", re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S))
        for pattern in TYPE_DEFINITIONS:
            for name in re.findall(pattern, code, re.M):
                places[name].append(str(path.relative_to(ROOT)))
    return [f"more than one type is called {name}: {', '.join(files)}"
            for name, files in sorted(places.items()) if len(files) > 1]


def main() -> None:
    faults: list[str] = []
    allowed = read_table(faults)

    def row_of(path: str) -> str:
        return next((folder for folder in allowed if path.startswith(folder + "/")), path)

    paths = sorted(SOURCE.rglob("*.[chS]"))
    for path in paths:
        folder = row_of(str(path.relative_to(SOURCE)))
        if folder not in allowed:
            faults.append(f"src/{folder} is in no folder of the table")
            continue
        for name in re.findall(r'^#include "(\S+/\S+)"', path.read_text(), re.M):
            other = row_of(name if (SOURCE / name).exists() else f"{world_of(folder)}/{name}")
            if other not in allowed[folder]:
                faults.append(f"{path.relative_to(ROOT)}: {folder} may not use {other}")
    sizes = Counter(path.parent for path in paths if path.suffix == ".c")
    faults += [f"{folder.relative_to(ROOT)} has {size} C files: split it by subject"
               for folder, size in sizes.items() if size > MOST_C_FILES]
    faults += find_repeated_types(paths)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
