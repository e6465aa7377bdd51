"""`dowse calls`, with its start and its summary, beside Callgrind."""

from engine_peers import compare, dowse, thread_scaling
from measure import cost_of, show, side_by_side

CALLGRIND = ("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out")


def main() -> None:
    compare("calls", CALLGRIND, each=5, mean=10)
    thread_scaling("calls")
    program = ("/usr/bin/python3", "-c", "pass")
    ours, theirs = (cost.wall for cost in side_by_side({
        "dowse": lambda: cost_of([*dowse("calls"), *program]),
        "peer": lambda: cost_of([*CALLGRIND, *program])}).values())
    show("python3 -c pass: peer's wall time / calls's", theirs / ours,
         f"dowse {ours:.3f} s, peer {theirs:.2f} s", at_least=8)
