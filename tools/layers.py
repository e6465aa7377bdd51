"""Checks that each folder of src includes only what the table in docs/architecture.md allows."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(),
                      re.M)
    allowed: dict[str, set[str]] = {}
    faults = []
    for folder, uses in rows:
        named = set(allowed) if "all above" in uses else set(re.findall(r"`(\w+)`", uses))
        faults += [f"{folder} is listed above {other}, which it uses"
                   for other in named - set(allowed)]
        allowed[folder] = named | {"base", folder}
    for path in sorted((ROOT / "src").rglob("*.[ch]")):
        folder = path.relative_to(ROOT / "src").parts[0]
        used = set(re.findall(r'^#include "(\w+)/', path.read_text(), re.M))
        faults += [f"{path.relative_to(ROOT)}: {folder} may not use {other}"
                   for other in used - allowed.get(folder, set())]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
