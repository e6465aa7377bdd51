"""Debian's programs, each made to grow in a known place: one owner grows, and no other moves."""

import contextlib
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from recorded import child_of, wait_until
from snapshots import census, tell
from support import DOWSE, check, dowse_json

pytestmark = pytest.mark.parametrize("tracked", [False, True], ids=["untouched", "run"])


@contextlib.contextmanager
def started(tracked, *command):
    """Gives the process, and a function that takes a snapshot of the program."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing")
    prefix = [DOWSE, "run", "-q", "-o", "run.dowse", "--"] if tracked else []
    with subprocess.Popen([*prefix, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            yield process, lambda name: check(
                DOWSE, "snapshot", "-q", "-o", name, child_of(process) if tracked else process.pid)
        finally:
            process.terminate()


def grown_owner(least_bytes):
    """The first row of the text, which must have all the growth."""
    answer = dowse_json("diff", "1.dowse", "2.dowse", "--by", "owner")
    first, *others = answer["rows"]
    assert first["bytes"] >= least_bytes
    heap_bytes = answer["new"]["total"]["bytes"]
    assert [row for row in others if abs(row["bytes"]) > heap_bytes / 100] == []
    assert re.search(r"Owner\n.*  (\S+)\n", check(DOWSE, "diff", "1.dowse", "2.dowse"))[1] == \
        first["key"]
    return first["key"]


def grow_script(tracked, *command):
    with started(tracked, *command) as (process, take):
        assert process.stdout.readline() == "ready\n"
        take("1.dowse")
        tell(process, "\n")
        take("2.dowse")


def test_memcached(tracked):
    with started(tracked, "memcached", "-u", "root", "-s", "socket") as (_, take), \
            socket.socket(socket.AF_UNIX) as client:
        wait_until(lambda: client.connect_ex("socket") == 0)

        def store(size, keys):
            client.sendall(b"".join(b"set %d.%d 0 0 %d noreply\r\n%s\r\n" % (
                size, key, size, b"x" * size) for key in keys) + b"version\r\n")
            assert client.recv(100).startswith(b"VERSION")

        store(1000, range(4000))
        store(5000, range(1000))
        take("1.dowse")
        store(1000, range(4000, 14000))
        take("2.dowse")
    owner = grown_owner(10_000_000)
    # The array of slab classes has a list of pages for each. The hash table only points into them.
    assert list(census("2.dowse", "owner", "--where", "size = 1m..1100k")) == [owner]
    (table,) = census("2.dowse", "owner", "--where", "size = 512k..520k")
    assert table != owner


def test_tmux(tracked):
    Path("options").write_text("set -g history-limit 100000\n")
    client = "tmux", "-S", "socket"
    with started(tracked, *client, "-f", "options", "-D") as (_, take):
        wait_until(Path("socket").exists)

        def add_panes(count):
            for _ in range(count):
                pane = check(*client, "new", "-dP", "seq -f %070g 2000; exec cat").strip()
                wait_until(lambda: "2000" in check(*client, "capture-pane", "-pt", pane))

        add_panes(2)
        take("1.dowse")
        add_panes(10)
        take("2.dowse")
    assert re.fullmatch(r"all_window_panes|tmux\+0x\w+", grown_owner(10 * 2000 * 350))


def test_lua(tracked):
    grow_script(tracked, "lua5.4", "-e", """
        cache = {}
        repeat
            for i = 1, 10000 do cache[#cache + 1] = {name = string.rep('x', 200) .. #cache} end
            collectgarbage()
            print('ready')
            io.stdout:flush()
        until not io.read()""")
    assert re.fullmatch(r"globalL|lua5\.4\+0x\w+", grown_owner(10000 * 200))


def test_python(tracked):
    grow_script(tracked, "python3-dbg", "-Sc", """if True:
        import sys
        cache = {}
        while not cache or sys.stdin.readline():
            for key in range(len(cache), len(cache) + 10000):
                cache[key] = "x" * (100 + key % 2 * 900) + str(key)
            print("ready", flush=True)""")
    assert grown_owner(5000 * 1100) == "_PyRuntime"
