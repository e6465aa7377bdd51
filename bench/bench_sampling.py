"""`dowse run --sample 512k`: the instructions that it adds, and how near its estimates come."""

import json
import re
import subprocess

from measure import DOWSE, SCRATCH, cost_of, show, workload

PERIOD = 512 * 1024
SAMPLE = (DOWSE, "run", "--sample", "512k", "-o", "sampled.dowse", "--")
COUNT = ("valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes",
         "--cachegrind-out-file=/dev/null")
# Ten kinds of work that each allocate about a gigabyte, in blocks far below the period.
BUSY = """
for i in range(150000):
    text = "row " * (1000 + i % 1500)
    data = text.encode()
    kept = [text.upper(), text.replace("r", "c"), text[1:], text + "!", text.center(9000),
            data.decode(), bytearray(data), data.lower(), [None] * (i % 2000)]
"""


def instructions(name: str, *tool: str) -> list[int]:
    """Of each process, in the order of their ends."""
    workload(name, *COUNT, *tool)()
    counts = re.findall(r"I +refs: +([\d,]+)", (SCRATCH / "stderr").read_text())
    return [int(count.replace(",", "")) for count in counts]


def totals(path: str) -> dict[str, int]:
    output = subprocess.check_output(
        [DOWSE, "top", path, "--sort=total", "--limit=200", "--json"], cwd=SCRATCH)
    return {json.dumps(site["stack"]): site["total"]["bytes"]
            for site in json.loads(output)["sites"]}


def accuracy() -> None:
    program = ("env", "PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", "/usr/bin/python3", "-c", BUSY)
    cost_of([DOWSE, "run", "-o", "exact.dowse", "--", *program])
    cost_of([*SAMPLE, *program])
    largest, estimates = list(totals("exact.dowse").items())[:10], totals("sampled.dowse")
    worst = max(abs(estimates.get(stack, 0) / exact - 1) for stack, exact in largest)
    show("python: worst error of the ten largest sites, in %", 100 * worst,
         f"the smallest has {largest[-1][1] // PERIOD:,} samples", at_most=10)


def main() -> None:
    for name in "python", "sqlite", "cc1plus":
        (alone,), (sampled, *dowse) = instructions(name), instructions(name, *SAMPLE)
        show(f"{name}: added instructions, in %", 100 * (sampled / alone - 1),
             f"alone {alone:,}, sampled {sampled:,}", at_most=3)
        show(f"{name}: and outside it, for the report, in %", 100 * sum(dowse) / alone,
             f"{sum(dowse):,}, however long the run")
    accuracy()
