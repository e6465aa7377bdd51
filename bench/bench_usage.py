"""`dowse usage`, with its leak check and advice, beside DHAT."""

from engine_peers import PROGRAMS, compare

WORDS = PROGRAMS


def main(*words: str) -> None:
    compare("usage", words)
