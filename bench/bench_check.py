"""`dowse check`, with its leak check and summary, beside Memcheck."""

from engine_peers import compare, thread_scaling
from measure import show

MEMCHECK = ("valgrind", "--undef-value-errors=no", "--leak-check=full")


def main() -> None:
    for name, (ours, theirs) in compare("check", MEMCHECK, each=3, mean=7).items():
        show(f"{name}: peak memory / the peer's", ours.resident_bytes / theirs.resident_bytes,
             f"{ours.resident_bytes / 1e6:.0f} and {theirs.resident_bytes / 1e6:.0f} MB", at_most=1)
    thread_scaling("check")
