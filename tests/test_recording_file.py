"""Where a recording is written, and what reading a bad one says."""

import os
import stat
import subprocess
from pathlib import Path

import pytest
from recorded import record, shapes
from support import dowse, dowse_json


def complaint(path):
    result = dowse("report", path)
    assert result.returncode == 1 and not result.stdout
    (line,) = result.stderr.splitlines()
    assert str(path) in line
    return line


@pytest.mark.parametrize("spoil, message", [
    (lambda data: b"", "empty"),
    (lambda data: b"desc: (none)\ncmd: ./server\n", "not a dowse recording"),
    (lambda data: data[:5], "cut short"),
    (lambda data: data[:len(data) // 2], "cut short"),
    (lambda data: data[:-40], "cut short"),
    (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged"),
    (lambda data: data + b"more", "damaged"),
    (lambda data: data[:8] + b"\x02" + data[9:], "too new"),
])
def test_a_bad_file_gets_one_message(spoil, message):
    Path("bad.dowse").write_bytes(spoil(shapes().read_bytes()))
    assert message in complaint("bad.dowse")


def test_what_is_no_file_gets_one_message():
    os.mkdir("folder")
    os.mkfifo("fifo")
    assert "No such file" in complaint("missing.dowse")
    assert "a directory" in complaint("folder")
    assert "not a regular file" in complaint("fifo")


def test_the_file_is_private_and_alone():
    Path("it.dowse").touch(0o666)
    assert stat.S_IMODE(record("true").stat().st_mode) == 0o600
    assert os.listdir() == ["it.dowse"]


def test_a_link_is_followed():
    os.mkdir("folder")
    os.symlink("real.dowse", "folder/link")
    record("true", name="folder/link")
    assert os.path.islink("folder/link")
    assert dowse_json("report", "folder/real.dowse")["process"]["arguments"] == ["true"]


def test_a_fifo_is_written_in_place():
    os.mkfifo("fifo")
    with subprocess.Popen(["timeout", "60", "cp", "fifo", "copy.dowse"]):
        record("true", name="fifo")
    assert Path("fifo").is_fifo()
    assert dowse_json("report", "copy.dowse")["process"]["exit_status"] == 0


def test_a_full_disk_gets_one_message():
    result = dowse("run", "-q", "-o", "/dev/full", "--", "true")
    assert result.returncode != 0
    assert result.stderr.count("cannot write /dev/full: No space left on device") == 1


def test_a_failed_write_keeps_the_old_file():
    Path("it.dowse").write_text("old")
    # The program lowers the limit of dowse, its parent, once the ledger has been made.
    limit = "import os, resource as r; r.prlimit(os.getppid(), r.RLIMIT_FSIZE, (99, 99))"
    result = dowse("run", "-q", "-o", "it.dowse", "--", "/usr/bin/python3", "-c", limit)
    assert result.returncode > 0 and "cannot write it.dowse: File too large" in result.stderr
    assert os.listdir() == ["it.dowse"] and Path("it.dowse").read_text() == "old"
