"""Jobs that are trivial alone, and on which a tool can take far too much time or memory."""

import re
import statistics
from functools import partial

from engine_peers import PEERS
from footprint import peak_bytes
from measure import SCRATCH, built, chosen, cost_of, show, side_by_side, under

CASES = ("repeat", "grow", "huge", "untouched", "spawn")
COMMANDS = ("run", "check", "usage")
WORDS = CASES + COMMANDS
PROGRAM = str(SCRATCH / "corners")


def job(case: str, amount: int, *tool: str) -> list[str]:
    return [*tool, PROGRAM, case, str(amount)]


def repeat(command: str) -> None:
    if command != "check":
        return
    ours, theirs = (cost.cpu for cost in side_by_side({
        tool[0]: partial(cost_of, job("repeat", 10**7, *tool))
        for tool in (under(command), PEERS[command].tool)}, rounds=3).values())
    show("check: one error 10 million times / Memcheck", ours / theirs,
         f"dowse {ours:.2f} s, Memcheck {theirs:.2f} s", at_most=1)


def grow(command: str) -> None:
    small, large = (cost.cpu for cost in side_by_side({
        str(pages): partial(cost_of, job("grow", pages, *under(command)))
        for pages in (2000, 8000)}, rounds=3).values())
    show(f"{command}: time of 8,000 reallocs / 2,000", large / small,
         f"{large:.3f} s and {small:.3f} s", at_most=4)


def huge(command: str) -> None:
    small, large = (peak_bytes(job("huge", size, *under(command))) for size in (1, 4096))
    show(f"{command}: resident % of an untouched 4 GB realloc", 100 * (large - small) / 2**32,
         f"{large / 1e6:.0f} MB, and {small / 1e6:.0f} MB for a small block", at_most=1)


def added_bytes(command: str, case: str, amount: int) -> int:
    return peak_bytes(job(case, amount, *under(command))) - peak_bytes(job(case, amount))


def untouched(command: str) -> None:
    if command != "run":
        return
    least = added_bytes(command, "huge", 1)
    for kilobytes in 24, 100, 1024:
        added = added_bytes(command, "untouched", kilobytes)
        show(f"run: added resident % of untouched {kilobytes} KB blocks",
             100 * (added - least) / 2**30,
             f"adds {added / 1e6:.0f} MB, and {least / 1e6:.0f} MB for one block", at_most=2)


def spawn_ms(blocks: int, *tool: str) -> float:
    cost_of(job("spawn", blocks, *tool))
    times = re.findall(r"spawned in ([\d.]+)", (SCRATCH / "stderr").read_text())
    for recording in SCRATCH.glob("spawn.*"):
        recording.unlink()
    return 1000 * statistics.median(map(float, times))


def spawn(command: str) -> None:
    tool = under(command, output="spawn.dowse")
    alone, ours, least = spawn_ms(3 * 10**6), spawn_ms(3 * 10**6, *tool), spawn_ms(1, *tool)
    show(f"{command}: fork and exec, 3 million blocks / alone", ours / alone,
         f"alone {alone:.1f} ms, dowse {ours:.1f} ms, and {least:.1f} ms with one block", at_most=2)


def main(*words: str) -> None:
    built("corners.c")
    for case in repeat, grow, huge, untouched, spawn:
        if case.__name__ in chosen(CASES, words):
            for command in chosen(COMMANDS, words):
                case(command)
