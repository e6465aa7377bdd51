"""`dowse run`, with its leak check and summary, beside heaptrack and LeakSanitizer."""

import os
import subprocess

from measure import DOWSE, SCRATCH, cost_of, show, side_by_side, workload

RUN = (DOWSE, "run", "-o", "run.dowse", "--")
HEAPTRACK = ("heaptrack", "-o", "heaptrack")
LSAN = ("env", "LD_PRELOAD=liblsan.so.0", "LSAN_OPTIONS=exitcode=0")


def real_program(name: str) -> None:
    costs = side_by_side({"alone": workload(name), "dowse": workload(name, *RUN),
                          "peer": workload(name, *HEAPTRACK)}, rounds=3)
    alone, dowse, peer = (cost.cpu for cost in costs.values())
    show(f"{name}: added CPU time / heaptrack's", (dowse - alone) / (peer - alone),
         f"alone {alone:.2f} s, dowse {dowse:.2f} s, heaptrack {peer:.2f} s", at_most=0.2)


def churn(name: str) -> None:
    costs = side_by_side({"alone": workload(name), "dowse": workload(name, *RUN)})
    alone, dowse = (cost.wall for cost in costs.values())
    show(f"{name}: wall time / native", dowse / alone,
         f"alone {alone:.2f} s, dowse {dowse:.2f} s", at_most=2.5)


def bigheap() -> None:
    costs = side_by_side({"alone": workload("bigheap"), "dowse": workload("bigheap", *RUN),
                          "peer": workload("bigheap", *LSAN)}, rounds=3)
    for clock in "cpu", "wall":
        alone, dowse, peer = (getattr(cost, clock) for cost in costs.values())
        show(f"bigheap: added {clock} time / LeakSanitizer's", (dowse - alone) / (peer - alone),
             f"alone {alone:.2f} s, dowse {dowse:.2f} s, LeakSanitizer {peer:.2f} s", at_most=0.5)
    added = costs["dowse"].resident_bytes - costs["alone"].resident_bytes
    show("bigheap: added bytes for each live block", added / 1e7, "10,000,000 blocks", at_most=32)


def recording_size() -> None:
    folder = subprocess.check_output(
        [str(SCRATCH.parent.parent / "bench/workloads/workload"), "churn", "echo"], text=True)
    sizes = []
    for rounds in "2000000", "20000000":
        cost_of([*RUN, folder.split()[0], "1", rounds])
        sizes.append(os.path.getsize(SCRATCH / "run.dowse"))
    show("churn: recording of a run ten times longer / short", sizes[1] / sizes[0],
         f"{sizes[0]:,} and {sizes[1]:,} bytes", at_most=1.5)


def main() -> None:
    for name in "python", "cc1plus", "sqlite":
        real_program(name)
    for name in "churn", "churn2":
        churn(name)
    bigheap()
    recording_size()
