"""Starts processes of the test's own, and attaches dowse to them."""

import contextlib
import signal
import subprocess
from pathlib import Path

from support import DOWSE, build, shared


@shared
def program(name, *flags):
    compiler = "musl-gcc" if "musl" in flags else None
    return build(f"attach/{name}", "-O1", "-fno-builtin",
                 *(flag for flag in flags if flag != "musl"), compiler=compiler)


def link_plugin():
    Path("plugin.so").symlink_to(program("plugin.c", "-shared", "-fPIC"))


@contextlib.contextmanager
def started(*command, **options):
    """A program that has said "ready". It is killed at the end, unless it has ended."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **options) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def tell(process, orders):
    for order in orders:
        process.stdin.write(order)
        process.stdin.flush()
        assert process.stdout.readline() == "ready\n"


@contextlib.contextmanager
def attached(pid, *options, output="it.dowse"):
    """Gives dowse's process, whose `said` is at the end what it printed after its first line."""
    with subprocess.Popen([DOWSE, "attach", "-o", output, *options, str(pid)], text=True,
                          stderr=subprocess.PIPE) as process:
        try:
            assert "attached" in (line := process.stderr.readline()), line
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.said = process.stderr.read()
    assert process.returncode == 0, process.said
    assert "stays in the process" not in process.said


def traces_of_dowse(pid):
    """All that attaching could leave behind: descriptors, code, and the signal mask."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    mask = next(x for x in Path(f"/proc/{pid}/status").read_text().splitlines() if "SigBlk" in x)
    return (sorted(path.name for path in Path(f"/proc/{pid}/fd").iterdir()), mask,
            [line for line in maps if " r-xp 00000000 00:00 0 " in line or "dowse." in line
             or line.startswith(("5502", "5503"))])
