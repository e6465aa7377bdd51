"""Builds Haskell programs with the GHC under test, and reads what its own profiler says of them."""

import fcntl
import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from snapshots import ready, tell
from support import DOWSE, PROGRAMS, ROOT, check, dowse, dowse_json, execute

GHC = os.environ.get("DOWSE_TEST_GHC", "ghc")
FULL_VERSION = check(GHC, "--numeric-version").strip()
VERSION = tuple(int(part) for part in FULL_VERSION.split(".")[:2])
LIBRARIES = Path(check(GHC, "--print-libdir").strip())

needs_profiling = pytest.mark.skipif(
    not any(LIBRARIES.rglob("libHSrts*_p.a")), reason="this GHC has no profiling libraries")
needs_shared = pytest.mark.skipif(
    VERSION > (9, 0), reason="its shared libraries need a newer C library than this system's")

# These flags change only the link.
RUNTIME_FLAGS = {"-threaded", "-debug", "-optl-s", "-optl-static"}


def compiled(name, *flags):
    """Builds a program of tests/programs/ghc or tests/cases, once for the whole run."""
    source = next(path for folder in (PROGRAMS / "ghc", ROOT / "tests/cases")
                  if (path := folder / f"{name}.hs").exists())
    base = Path.cwd().parent
    folder = (base.parent if base.name.startswith("popen-") else base) / "haskell"
    objects = folder / "".join([name, *(flag for flag in flags if flag not in RUNTIME_FLAGS)])
    program = objects / "".join(["bin", *flags]) / name
    program.parent.mkdir(parents=True, exist_ok=True)
    with open(objects / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            check(GHC, "-v0", "-O", "-rtsopts", f"-i{PROGRAMS}/ghc", "-outputdir", objects, *flags,
                  source, "-o", program)
    return program


def await_sleep(process):
    """A busy program never sleeps, and is given a moment."""
    stat = Path(f"/proc/{process.pid}/stat")
    for _ in range(50):
        if stat.read_text().rpartition(")")[2].split()[0] == "S":
            return
        time.sleep(0.005)


@contextmanager
def started(*command):
    """A program that is ready. It is killed afterwards, unless it has ended."""
    with ready(*command) as process:
        await_sleep(process)
        yield process
        process.kill()


def go_on(process):
    """Lets the program run to its next wait."""
    tell(process, "\n")
    await_sleep(process)


def take(source, *options, name="it.dowse"):
    """Takes a snapshot, and returns its warnings."""
    result = dowse("snapshot", "-o", name, *options, source)
    assert result.returncode == 0, result.stderr
    return dowse_json("census", name, "--limit", 1)["warnings"]


def snapshot_of(*command, options=()):
    with started(*command) as process:
        assert take(process.pid, *options) == []


def census(key="constructor", where='closure ~ "."', name="it.dowse"):
    rows = dowse_json("census", name, "--by", key, "--where", where)["rows"]
    return {row["key"]: row["bytes"] for row in rows}


def paths(where):
    return {path["text"]: (path["objects"], path["bytes"])
            for path in dowse_json("why", "it.dowse", where)["paths"]}


def samples(program):
    """The whole samples of a program's .hp file that are not empty, each as its bands."""
    text = Path(f"{program.name}.hp").read_text()
    found = re.findall(r"^BEGIN_SAMPLE \S+\n(.*?)^END_SAMPLE", text, re.M | re.S)
    return [{band: int(size) for band, size in re.findall(r"(.*)\t(\d+)\n", sample)}
            for sample in found if sample]


def leak_check(*command):
    result = execute(DOWSE, "run", "-q", "-o", "it.dowse", "--", *command)
    assert result.returncode == 0, result.stderr
    return dowse_json("leaks", "it.dowse")


def lost_by(leaks, function):
    """The bytes and blocks that are definitely lost from stacks through a function."""
    records = [record for record in leaks["records"] if record["kind"] == "definite"
               and function in [frame["function"] for frame in record["stack"]]]
    return sum(record["bytes"] for record in records), sum(record["blocks"] for record in records)


def lost_bytes(leaks):
    return sum(leaks["totals"][kind]["bytes"] for kind in ("definite", "indirect", "possible"))
