"""Times a command of the engine's beside the Valgrind tool that it stands in for."""

import statistics
from typing import Sequence

from measure import DOWSE, Cost, show, side_by_side, workload

PROGRAMS = ("sqlite", "python", "cc1plus", "ripgrep", "pandoc", "xz")


def dowse(command: str) -> tuple[str, ...]:
    return (DOWSE, command, "-o", f"{command}.dowse", "--")


def compare(command: str, peer: Sequence[str], each: float, mean: float) -> dict[str, list[Cost]]:
    """Returns the costs under dowse and the peer. The peer is slow, so it runs only once."""
    costs = {}
    for name in PROGRAMS:
        alone, ours = side_by_side(
            {"alone": workload(name), "dowse": workload(name, *dowse(command))}, rounds=3).values()
        theirs = workload(name, *peer)()
        show(f"{name}: peer's wall time / {command}'s", theirs.wall / ours.wall,
             f"alone {alone.wall:.2f} s, dowse {ours.wall:.2f} s, peer {theirs.wall:.1f} s",
             at_least=each)
        costs[name] = [ours, theirs]
    show("geometric mean", statistics.geometric_mean(
        theirs.wall / ours.wall for ours, theirs in costs.values()), "", at_least=mean)
    return costs


def thread_scaling(command: str) -> None:
    one, two, slow_one, slow_two = (cost.wall for cost in side_by_side({
        f"{name} {len(tool)}": workload(name, *tool)
        for tool in ((), dowse(command)) for name in ("churn", "churn2")}).values())
    show("churn2's slowdown / churn's", slow_two / two / (slow_one / one),
         f"{slow_one / one:.1f} and {slow_two / two:.1f} times native", at_most=1.3)
