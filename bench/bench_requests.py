"""Programs that make Valgrind's client requests, beside Memcheck."""

from functools import partial

from footprint import peak_bytes
from measure import ROOT, built, cost_of, show, side_by_side

NEW_VALGRIND = ROOT / "build/valgrind/bin/valgrind"
TOOLS = {"dowse": str(ROOT / "build/dowse-valgrind"),
         "Memcheck": str(NEW_VALGRIND) if NEW_VALGRIND.exists() else "valgrind"}


def compare(what: str, job: list[str], rounds: int) -> None:
    """Takes the time on the clock, since dowse serves from a process that nobody waits for."""
    ours, theirs = (cost.wall for cost in side_by_side({
        name: partial(cost_of, [tool, "-q", *job]) for name, tool in TOOLS.items()},
        rounds).values())
    show(f"{what} / Memcheck", ours / theirs, f"dowse {ours:.2f} s, Memcheck {theirs:.2f} s",
         at_most=1)


def main() -> None:
    program = built("requests.c")
    compare("1,000 leak checks on request", [program, "harness", "1000"], rounds=7)
    pool = [program, "pool", "3000000"]
    compare("3 million blocks of a pool", pool, rounds=3)
    ours, theirs = (peak_bytes([tool, "-q", *pool]) for tool in TOOLS.values())
    show("the same, resident memory / Memcheck", ours / theirs,
         f"dowse {ours / 1e6:.0f} MB, Memcheck {theirs / 1e6:.0f} MB")
