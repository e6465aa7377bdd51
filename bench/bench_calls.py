"""`dowse calls`, with its start and its summary, beside Callgrind."""

from engine_peers import PEERS, PROGRAMS, compare, thread_scaling
from measure import cost_of, show, side_by_side, under

WORDS = PROGRAMS


def start() -> None:
    program = ("/usr/bin/python3", "-c", "pass")
    ours, theirs = (cost.wall for cost in side_by_side({
        "dowse": lambda: cost_of([*under("calls"), *program]),
        "peer": lambda: cost_of([*PEERS["calls"].tool, *program])}).values())
    show("python3 -c pass: peer's wall time / calls's", theirs / ours,
         f"dowse {ours:.3f} s, peer {theirs:.2f} s", at_least=8)


def main(*words: str) -> None:
    compare("calls", words)
    if not words:
        thread_scaling(under("calls"))
        start()
