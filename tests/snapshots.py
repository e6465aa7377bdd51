"""Starts programs that wait to be looked at, and takes snapshots and cores of them."""

import contextlib
import resource
import subprocess
from pathlib import Path

import pytest
from support import DOWSE, check, dowse, dowse_json


@contextlib.contextmanager
def ready(*command, **options):
    """A program that has printed "ready". It goes on when its input ends."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        except BaseException:
            process.kill()
            raise


def tell(process, commands):
    """Has snapshot_server.c carry out each command."""
    for command in commands:
        process.stdin.write(command)
        process.stdin.flush()
        assert process.stdout.readline() == "ready\n"


def finish(process):
    process.stdin.close()
    return process.wait(timeout=60)


def snapshot(source, *options, name="it.dowse", allowed=None):
    """A snapshot that must give no warning, unless it has the words `allowed`."""
    result = dowse("snapshot", "-q", "-o", name, *options, source)
    warnings = [line for line in result.stderr.splitlines() if not allowed or allowed not in line]
    assert (result.returncode, warnings) == (0, [])
    return name


def census(recording, key, *options):
    """From each key to its count and bytes."""
    rows = dowse_json("census", recording, "--by", key, *options)["rows"]
    return {row["key"]: (row["count"], row["bytes"]) for row in rows}


def paths(recording, wanted):
    return {path["text"]: path["objects"] for path in dowse_json("why", recording, wanted)["paths"]}


def gcore(pid):
    check("gcore", "-o", "dumped", pid)
    return Path(f"dumped.{pid}")


def kernel_core(program):
    """The core of snapshot_server.c, which aborts after it has added 100 entries."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if not pattern.startswith("core") or most != resource.RLIM_INFINITY:
        pytest.skip("this machine writes no core into the current folder")
    subprocess.run([program], input=b"+!", capture_output=True,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)))
    return next(Path().glob("core*"))


def start_dowse(*arguments, **options):
    return subprocess.Popen([DOWSE, *map(str, arguments)], **options)
