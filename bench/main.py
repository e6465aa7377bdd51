"""Runs every benchmark, or the parts named: `make bench BENCH=run`.

A part is a file bench_PART.py with a function main().
"""

import importlib
import sys
from pathlib import Path


def main() -> None:
    parts = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    for part in sys.argv[1:]:
        if part not in parts:
            raise SystemExit(f"no benchmark '{part}': choose from {', '.join(parts)}")
    for part in sys.argv[1:] or parts:
        print(f"\n== {part}")
        importlib.import_module(f"bench_{part}").main()


if __name__ == "__main__":
    main()
