"""`calls`, `check` and `usage` beside their peers, on runs of at least five seconds alone."""

from engine_peers import PEERS, PROGRAMS, compare
from measure import chosen

WORDS = (*PEERS, *PROGRAMS)


def main(*words: str) -> None:
    for command in chosen(list(PEERS), words):
        compare(command, words, is_long=True)
