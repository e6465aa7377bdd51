"""`dowse run`, with its leak check and summary, beside heaptrack and LeakSanitizer."""

import os

from footprint import peak_bytes
from measure import (SCRATCH, built, chosen, cost_of, show, side_by_side, under, workload,
                     workload_command)

WORDS = ("python", "cc1plus", "sqlite", "churn", "churn2", "bigheap", "memory", "recording")
RUN = under("run")
HEAPTRACK = ("heaptrack", "-o", "heaptrack")
LSAN = ("env", "LD_PRELOAD=liblsan.so.0", "LSAN_OPTIONS=exitcode=0")


def real_program(name: str) -> None:
    costs = side_by_side({"alone": workload(name), "dowse": workload(name, *RUN),
                          "peer": workload(name, *HEAPTRACK)}, rounds=3)
    alone, dowse, peer = (cost.cpu for cost in costs.values())
    show(f"{name}: added CPU time / heaptrack's", (dowse - alone) / (peer - alone),
         f"alone {alone:.2f} s, dowse {dowse:.2f} s, heaptrack {peer:.2f} s", at_most=0.15)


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


def memory() -> None:
    """bigheap frees two large arrays before it ends, which leaves room for the leak check. The
    list has no such slack."""
    program = [built("corners.c"), "list", "10000000"]
    for name, commands in {"bigheap": [workload_command("bigheap", *tool) for tool in ((), RUN)],
                           "list": [program, [*RUN, *program]]}.items():
        alone, dowse = map(peak_bytes, commands)
        show(f"{name}: added bytes for each live block", (dowse - alone) / 1e7,
             f"alone {alone / 1e6:.0f} MB, all processes {dowse / 1e6:.0f} MB", at_most=32)


def recording_size() -> None:
    program = built("churn.c")
    sizes = []
    for rounds in "2000000", "20000000":
        cost_of([*RUN, program, "1", rounds])
        sizes.append(os.path.getsize(SCRATCH / "run.dowse"))
    show("churn: recording of a run ten times longer / short", sizes[1] / sizes[0],
         f"{sizes[0]:,} and {sizes[1]:,} bytes", at_most=1.5)


def main(*words: str) -> None:
    others = {"bigheap": bigheap, "memory": memory, "recording": recording_size}
    for name in chosen(WORDS, words):
        if name in others:
            others[name]()
        elif name.startswith("churn"):
            churn(name)
        else:
            real_program(name)
