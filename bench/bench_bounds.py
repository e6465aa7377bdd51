"""`dowse check` as it is by default, beside itself without the checks of locals and globals."""

import statistics

from engine_peers import IN_MEAN
from measure import chosen, show, side_by_side, under, workload

# The last has debug information, which the others lack.
WORDS = (*IN_MEAN, "churn")


def slowdown(name: str) -> float:
    without, default = (cost.wall for cost in side_by_side(
        {"without": workload(name, *under("check", options=["--no-bounds"])),
         "default": workload(name, *under("check"))}, rounds=3).values())
    show(f"{name}: wall time / that with --no-bounds", default / without,
         f"{default:.2f} s and {without:.2f} s")
    return default / without


def main(*words: str) -> None:
    ratios = {name: slowdown(name) for name in chosen(WORDS, words)}
    if ratios.keys() >= set(IN_MEAN):
        show("geometric mean of the first five",
             statistics.geometric_mean(ratios[name] for name in IN_MEAN), "", at_most=1.15)
