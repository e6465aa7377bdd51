"""Times commands side by side, and prints each figure beside its target."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping, Sequence

ROOT = Path(__file__).resolve().parent.parent
DOWSE = str(ROOT / "build/dowse")
SCRATCH = ROOT / "build/bench"


@dataclass
class Cost:
    """Of a command and all the descendants that it waited for."""

    cpu: float
    wall: float
    resident_bytes: float  # of the largest single process; footprint.py measures them together


def require_success(command: Sequence[str], status: int) -> None:
    if status != 0:
        raise SystemExit(f"{' '.join(command)} gave {status}:\n{(SCRATCH / 'stderr').read_text()}")


def cost_of(command: Sequence[str], stdin: str = os.devnull) -> Cost:
    """Runs a command that must succeed, and discards its output."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with open(stdin, "rb") as source, open(SCRATCH / "stderr", "wb") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=source, stdout=subprocess.DEVNULL, stderr=errors, cwd=SCRATCH)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    require_success(command, process.returncode)
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024)


def side_by_side(runs: Mapping[str, Callable[[], Cost]], rounds: int = 5) -> dict[str, Cost]:
    """The median cost of each run. They take turns, so that drift touches them all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            costs[name].append(run())
    return {
        name: Cost(statistics.median(cost.cpu for cost in all_costs),
                   statistics.median(cost.wall for cost in all_costs),
                   statistics.median(cost.resident_bytes for cost in all_costs))
        for name, all_costs in costs.items()
    }


def show(what: str, figure: float, detail: str, *,
         at_most: float | None = None, at_least: float | None = None) -> None:
    """Prints one row of the table."""
    target = ""
    if at_most is not None:
        target = f"<= {at_most:g} {'met' if figure <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f">= {at_least:g} {'met' if figure >= at_least else 'MISSED'}"
    print(f"{what:<52}{figure:>8.2f}  {target:<15}{detail}", flush=True)


def under(command: str, output: str | None = None,
          options: Sequence[str] = ()) -> tuple[str, ...]:
    """What to put before a program to run it under one of dowse's commands."""
    return (DOWSE, command, *options, "-o", output or f"{command}.dowse", "--")


def workload_command(name: str, *tool: str) -> list[str]:
    """For one of bench/workloads, alone or under a tool. Its inputs are ready on return."""
    script = str(ROOT / "bench/workloads/workload")
    subprocess.run([script, name, "true"], check=True)
    return [script, name, *tool]


def workload(name: str, *tool: str) -> Callable[[], Cost]:
    command = workload_command(name, *tool)
    return lambda: cost_of(command)


def built(source: str) -> str:
    """Compiles a C program of bench/workloads, and returns its path."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    program = SCRATCH / Path(source).stem
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-o", program,
                    ROOT / "bench/workloads" / source], check=True)
    return str(program)


def chosen(names: Sequence[str], words: Sequence[str]) -> list[str]:
    """The names that are among the words; all of them if none is."""
    return [name for name in names if name in words] or list(names)
