"""Times a command of the engine's beside the Valgrind tool that it stands in for."""

import statistics
from dataclasses import dataclass
from typing import Sequence

from measure import chosen, show, side_by_side, under, workload

IN_MEAN = ("sqlite", "python", "cc1plus", "ripgrep", "xz")
# On pandoc Valgrind pays for the terabyte of addresses that GHC reserves, which flatters dowse.
PROGRAMS = (*IN_MEAN, "pandoc")
# Valgrind's start and translation count for less in a long run.
LONG_SHARE = 0.7


@dataclass
class Peer:
    tool: tuple[str, ...]
    mean: float  # how many times faster dowse is to be
    least: float
    options: tuple[str, ...] = ()  # of dowse's command


PEERS = {
    "calls": Peer(("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"), 20, 10),
    "check": Peer(("valgrind", "--undef-value-errors=no", "--leak-check=full"), 10, 4,
                  options=("--no-uninitialised",)),
    "usage": Peer(("valgrind", "--tool=dhat", "--dhat-out-file=dhat.out"), 11, 4),
}


def like_peer(command: str) -> tuple[str, ...]:
    """What to put before a program to do the same job as the command's peer."""
    return under(command, options=PEERS[command].options)


def speedup(command: str, name: str, is_long: bool) -> float:
    """The peer is slow, so it runs only once."""
    peer, name = PEERS[command], f"{name}-long" if is_long else name
    alone, ours = side_by_side(
        {"alone": workload(name), "dowse": workload(name, *like_peer(command))}, rounds=3).values()
    theirs = workload(name, *peer.tool)()
    show(f"{name}: peer's wall time / {command}'s", theirs.wall / ours.wall,
         f"alone {alone.wall:.2f} s, dowse {ours.wall:.2f} s, peer {theirs.wall:.1f} s",
         at_least=None if is_long else peer.least)
    return theirs.wall / ours.wall


def compare(command: str, words: Sequence[str], is_long: bool = False) -> None:
    """The words may name some of the programs. Only all five give a mean."""
    names = chosen(PROGRAMS, words)
    speedups = [speedup(command, name, is_long) for name in names if name in IN_MEAN]
    if len(speedups) == len(IN_MEAN):
        show(f"{command}: geometric mean of these five", statistics.geometric_mean(speedups), "",
             at_least=PEERS[command].mean * (LONG_SHARE if is_long else 1))
    for name in names:
        if name not in IN_MEAN:
            speedup(command, name, is_long)


def thread_scaling(dowse: tuple[str, ...]) -> None:
    one, two, slow_one, slow_two = (cost.wall for cost in side_by_side({
        f"{name} {len(tool)}": workload(name, *tool)
        for tool in ((), dowse) for name in ("churn", "churn2")}).values())
    show("churn2's slowdown / churn's", slow_two / two / (slow_one / one),
         f"{slow_one / one:.1f} and {slow_two / two:.1f} times native", at_most=1.3)
