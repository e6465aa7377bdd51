"""Drives real gdb against dowse: by a pipe, through a socket, and on a pseudo-terminal."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path

from support import DOWSE, PROGRAMS, build, dowse_json, shared

PATIENCE_SECONDS = 60


@shared
def cases(*flags):
    return build("gdb_cases.c", "-fno-builtin", "-w", *flags)


def gdb_environment():
    """No settings of the user's, no colours and no network."""
    return dict(os.environ, HOME=str(Path.cwd()), XDG_CONFIG_HOME="", DEBUGINFOD_URLS="",
                TERM="dumb")


def line_of(source, mark):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def assert_in_order(text, *patterns):
    position = 0
    for pattern in patterns:
        found = re.compile(pattern).search(text, position)
        assert found, f"no {pattern!r} after offset {position} of:\n{text}"
        position = found.end()


def piped(commands, *command):
    """Runs `dowse check --gdb`, whose gdb reads the commands from a pipe. All is in `stdout`."""
    script = "set width 0\n" + "".join(line.strip() + "\n" for line in commands.splitlines())
    with talk(DOWSE, "check", "--gdb", "-o", "it.dowse", "--", *command) as run:
        run.send(script + "quit\n")
        return subprocess.CompletedProcess(command, run.finish(), run.text)


def counted_errors():
    return [(error["kind"], error["count"]) for error in dowse_json("errors", "it.dowse")["errors"]]


class Talk:
    """A process of the test's own, whose output is read as it comes."""

    def __init__(self, process, reader, writer):
        self.process, self.reader, self.writer = process, reader, writer
        self.text, self.position = "", 0

    def send(self, text):
        os.write(self.writer, text.encode())

    def read_more(self, deadline):
        assert select.select([self.reader], [], [], max(deadline - time.monotonic(), 0))[0], (
            f"nothing more came after:\n{self.text}")
        try:
            piece = os.read(self.reader, 65536)
        except OSError:  # A pseudo-terminal ends so.
            piece = b""
        self.text += piece.decode(errors="replace").replace("\r", "")
        return piece

    def expect(self, *patterns):
        """Returns the match of the last."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for pattern in patterns:
            while not (found := re.compile(pattern).search(self.text, self.position)):
                assert self.read_more(deadline), f"no {pattern!r} in:\n{self.text}"
            self.position = found.end()
        return found

    def finish(self):
        """Reads to the end, and returns the exit status."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.read_more(deadline):
            pass
        return self.process.wait(PATIENCE_SECONDS)


@contextlib.contextmanager
def talk(*command, on_terminal=False):
    """The process has a session of its own, whose group is killed if the test has failed."""
    if on_terminal:
        reader, theirs = os.openpty()
        writer, inner = os.dup(reader), [theirs, os.dup(theirs)]
        command = ("setsid", "--ctty", *command)
    else:
        (their_input, writer), (reader, their_output) = os.pipe(), os.pipe()
        inner = [their_input, their_output]
    process = subprocess.Popen(
        ["env", "--default-signal", *map(str, command)], stdin=inner[0], stdout=inner[1],
        stderr=inner[1], env=gdb_environment(), start_new_session=not on_terminal)
    for fd in inner:
        os.close(fd)
    try:
        yield Talk(process, reader, writer)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(reader)
        os.close(writer)


@contextlib.contextmanager
def through_socket(*command):
    """Yields dowse, and a gdb that has connected to it."""
    with talk(DOWSE, "check", "--gdb-socket", "socket", "-o", "it.dowse", "--", *command) as run:
        run.expect("waits for gdb")
        with talk("gdb", "-q", "-iex", "set width 0", "-iex", "set debug-file-directory",
                  "-ex", "target remote socket") as gdb:
            gdb.expect(r"\(gdb\) ")
            yield run, gdb
