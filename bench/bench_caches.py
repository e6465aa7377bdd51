"""The simulation of caches and branches, beside Cachegrind with both of its own."""

import statistics

from engine_peers import IN_MEAN, thread_scaling
from measure import DOWSE, ROOT, chosen, show, side_by_side, under, workload

WORDS = IN_MEAN
TARGET = 5
FLAGS = ("--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes",
         "--cachegrind-out-file=cachegrind.out")
# `make test` puts Valgrind 3.27 there.
NEW_VALGRIND = ROOT / "build/valgrind/bin/valgrind"
PEER = (str(NEW_VALGRIND) if NEW_VALGRIND.exists() else "valgrind", *FLAGS)
# The first does Cachegrind's job. The second also has the call graph, with every event inclusive.
TOOLS = {"dowse-valgrind": (f"{DOWSE}-valgrind", *FLAGS),
         "calls": under("calls", options=("--cache", "--branches"))}


def speedups(name: str) -> list[float]:
    """One for each of the tools. The peer is slow, so it runs only once."""
    costs = side_by_side({key: workload(name, *tool) for key, tool in TOOLS.items()}, rounds=3)
    theirs = workload(name, *PEER)()
    for key, ours in costs.items():
        show(f"{name}: peer's wall time / {key}'s", theirs.wall / ours.wall,
             f"dowse {ours.wall:.2f} s, peer {theirs.wall:.1f} s")
    return [theirs.wall / ours.wall for ours in costs.values()]


def main(*words: str) -> None:
    rows = [speedups(name) for name in chosen(IN_MEAN, words)]
    if len(rows) == len(IN_MEAN):
        for key, column in zip(TOOLS, zip(*rows)):
            show(f"{key}: geometric mean of these five", statistics.geometric_mean(column), "",
                 at_least=TARGET)
    if not words:
        thread_scaling(TOOLS["calls"])
