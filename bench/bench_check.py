"""`dowse check`, with its leak check and summary, beside Memcheck. Neither looks for uninitialised
values: bench_uninitialised.py does that."""

from engine_peers import PEERS, PROGRAMS, compare, like_peer, thread_scaling
from footprint import peak_bytes
from measure import chosen, show, workload_command

WORDS = PROGRAMS


def memory(name: str) -> None:
    alone, ours, theirs = (peak_bytes(workload_command(name, *tool)) / 1e6
                           for tool in ((), like_peer("check"), PEERS["check"].tool))
    show(f"{name}: peak memory / the peer's", ours / theirs,
         f"alone {alone:.0f} MB, dowse {ours:.0f} MB, peer {theirs:.0f} MB", at_most=1)


def main(*words: str) -> None:
    compare("check", words)
    for name in chosen(PROGRAMS, words):
        memory(name)
    if not words:
        thread_scaling(like_peer("check"))
