"""`dowse usage`, with its leak check and advice, beside DHAT."""

from engine_peers import compare


def main() -> None:
    compare("usage", ("valgrind", "--tool=dhat", "--dhat-out-file=dhat.out"), each=3, mean=7)
