"""`dowse attach`: its pause beside that of a snapshot, and its cost beside that of `run`."""

import contextlib
import signal
import statistics
import subprocess
from typing import Iterator

from measure import DOWSE, SCRATCH, built, show, under

ROUNDS = 7


@contextlib.contextmanager
def started(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.DEVNULL, cwd=SCRATCH) as process:
        assert process.stdout and process.stdout.readline() == "ready\n"
        yield process


@contextlib.contextmanager
def attached(pid: int, *options: str) -> Iterator[None]:
    with subprocess.Popen([DOWSE, "attach", *options, "-o", "attach.dowse", str(pid)], text=True,
                          stderr=subprocess.PIPE, cwd=SCRATCH) as tracker:
        assert tracker.stderr and "attached" in tracker.stderr.readline()
        yield
        tracker.send_signal(signal.SIGINT)
        tracker.communicate()


def ask(process: subprocess.Popen[str], order: str) -> float:
    """Has steady.c do something, and returns its figure."""
    assert process.stdin and process.stdout
    print(order, end="", file=process.stdin, flush=True)
    return float(process.stdout.readline())


def show_pauses(program: str, megabytes: int) -> None:
    """The longest gap that the program itself sees between two looks at the clock."""
    attaching, snapshots = [], []
    with started(program, str(megabytes)) as process:
        assert process.stdin
        for _ in range(ROUNDS):
            print("w", end="", file=process.stdin, flush=True)
            with attached(process.pid, "--sample", "1g"):
                attaching.append(ask(process, "."))
            print("w", end="", file=process.stdin, flush=True)
            subprocess.run([DOWSE, "snapshot", "-qo", "attach.dowse", str(process.pid)],
                           cwd=SCRATCH, check=True)
            snapshots.append(ask(process, "."))
    own, peer = statistics.median(attaching), statistics.median(snapshots)
    show(f"pause to attach / for a snapshot, heap of {megabytes} MB", own / peer,
         f"{own * 1000:.2f} ms and {peer * 1000:.2f} ms", at_most=1)


def show_costs(program: str, order: str, what: str, *options: str) -> None:
    """The same work by turns in four processes, each of which times it by itself."""
    with (started(program, "0") as alone, started(program, "0") as released,
          started(*under("run", options=options), program, "0") as run,
          started(program, "0") as tracked, attached(tracked.pid, *options)):
        with attached(released.pid):
            ask(released, order)
        rounds = [[ask(process, order) for process in (alone, released, run, tracked)]
                  for _ in range(ROUNDS)]
    native, after, peer, own = (min(times) for times in zip(*rounds))
    show(f"attach / run, {what}", own / peer,
         f"{own / native:.2f} and {peer / native:.2f} times native", at_most=1)
    if not options:
        show(f"after letting go / native, {what}", after / native, "")


def main() -> None:
    program = built("steady.c")
    for megabytes in 1, 10, 100:
        show_pauses(program, megabytes)
    show_costs(program, "m", "malloc and free")
    show_costs(program, "r", "calloc and realloc")
    show_costs(program, "m", "malloc and free, sampled", "--sample", "512k")
