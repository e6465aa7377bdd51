"""`dowse calls --cache --branches` beside Cachegrind with both simulations."""

from engine_peers import PROGRAMS, compare, like_peer, thread_scaling

WORDS = PROGRAMS


def main(*words: str) -> None:
    compare("caches", words)
    if not words:
        thread_scaling(like_peer("caches"))
