"""Runs the benchmarks, or the parts named: `make bench BENCH="run long:check:sqlite"`.

A part is a file bench_PART.py with a function main(). If it has a list of WORDS, those that follow
its name, each after a colon, are passed to main() and narrow it.
"""

import importlib
import multiprocessing
import sys
from pathlib import Path
from types import ModuleType

PARTS = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
ONLY_IF_NAMED = ("long",)


def parse(request: str) -> tuple[ModuleType, list[str]]:
    part, *words = request.split(":")
    if part not in PARTS:
        raise SystemExit(f"no benchmark '{part}': choose from {', '.join(PARTS)}")
    module = importlib.import_module(f"bench_{part}")
    known = getattr(module, "WORDS", ())
    for word in words:
        if word not in known:
            raise SystemExit(f"'{part}' has no '{word}': " + (
                f"choose from {', '.join(known)}" if known else "it cannot be narrowed"))
    return module, words


def main() -> None:
    requests = sys.argv[1:] or [part for part in PARTS if part not in ONLY_IF_NAMED]
    for request, (module, words) in [(request, parse(request)) for request in requests]:
        print(f"\n== {request}", flush=True)
        # A command's peak memory starts at its parent's, so no part may leave that high.
        part = multiprocessing.get_context("fork").Process(target=module.main, args=words)
        part.start()
        part.join()
        if part.exitcode:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
