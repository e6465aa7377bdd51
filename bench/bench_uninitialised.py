"""`dowse check` as it is by default, with uninitialised values and their origins, beside Memcheck
without origins and with them."""

import json
import statistics
import subprocess

from engine_peers import IN_MEAN, thread_scaling
from footprint import peak_bytes
from measure import DOWSE, SCRATCH, chosen, show, side_by_side, under, workload, workload_command

WORDS = (*IN_MEAN, "time", "memory")
PLAIN = ("valgrind", "--leak-check=full")
ORIGINS = (*PLAIN, "--track-origins=yes")


def show_full_blocks(name: str) -> None:
    recording = SCRATCH / "check.dowse"
    report = json.loads(subprocess.check_output([DOWSE, "report", "--json", recording]))
    full, translated = report["full_blocks"], report["translated_blocks"]
    show(f"{name}: % of translations that follow bits", 100 * full / translated,
         f"{full:,} of {translated:,}")


def speedups(name: str) -> tuple[float, float]:
    """The peer is slow, so it runs only once in each way."""
    alone, ours = (cost.wall for cost in side_by_side(
        {"alone": workload(name), "dowse": workload(name, *under("check"))}, rounds=3).values())
    plain, origins = (workload(name, *tool)().wall for tool in (PLAIN, ORIGINS))
    show(f"{name}: Memcheck's wall time / check's", plain / ours,
         f"alone {alone:.2f} s, dowse {ours:.2f} s, peer {plain:.1f} s", at_least=3)
    show(f"{name}: the same with origins", origins / ours, f"peer {origins:.1f} s")
    show_full_blocks(name)
    return plain / ours, origins / ours


def memory(name: str) -> None:
    ours, theirs = (peak_bytes(workload_command(name, *tool)) / 1e6
                    for tool in (under("check"), ORIGINS))
    show(f"{name}: peak memory / Memcheck's with origins", ours / theirs,
         f"dowse {ours:.0f} MB, peer {theirs:.0f} MB", at_most=1)


def main(*words: str) -> None:
    names, measures = chosen(IN_MEAN, words), chosen(("time", "memory"), words)
    ratios = [speedups(name) for name in names if "time" in measures]
    if len(ratios) == len(IN_MEAN):
        plain, origins = map(statistics.geometric_mean, zip(*ratios))
        show("geometric mean of these five", plain, "", at_least=8)
        show("the same with origins", origins, "", at_least=15)
    for name in names if "memory" in measures else ():
        memory(name)
    if not words:
        thread_scaling(under("check"))
