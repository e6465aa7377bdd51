"""Snapshots of Haskell programs, against GHC's own profiler. DOWSE_TEST_GHC names the compiler."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from haskell import (FULL_VERSION, GHC, VERSION, census, compiled, go_on,
                     needs_profiling, needs_shared, paths, samples, snapshot_of, started, take)
from recorded import wait_until
from snapshots import gcore
from support import DOWSE, check, dowse, dowse_json

# A census at each collection, and none but those that the program asks for.
CENSUSES = ["-i0", "-A64m", "-I0"]
LIVES = ["Lives", "-O0", "-prof", "-fprof-auto"]
MAIN_THREAD = r"(.* in )?Haskell thread \d+"


def assert_equals_ghc(program, pinned_differs=False):
    """GHC's last -hT sample, with the differences that docs/haskell.md explains."""
    expected = {re.sub(r"^[^:]+:(?=.)", "", band): size
                for band, size in samples(program)[-1].items()}
    found = census()
    if pinned_differs:
        assert found.pop("ARR_WORDS") != expected.pop("ARR_WORDS")
    assert found == expected


@pytest.mark.parametrize("flags, options", [
    ([], []),
    (["-optl-s"], ["-c"]),
    (["-threaded"], ["-N3"]),
    pytest.param(["-dynamic"], [], marks=needs_shared),
    pytest.param(["-prof"], [], marks=needs_profiling),
    pytest.param(["-prof", "-threaded"], ["-N2", "-G3"], marks=needs_profiling),
], ids=["plain", "stripped", "threaded", "dynamic", "profiled", "profiled-threaded"])
def test_the_census_is_ghcs_own(flags, options):
    program = compiled("Zoo", *flags)
    if "-prof" in flags and VERSION < (9, 2):
        options = [*options, "-xt"]  # or it leaves out threads and stacks
    with started(program, "+RTS", "-hT", *options, *CENSUSES) as process:
        assert take(process.pid) == []
        assert_equals_ghc(program, pinned_differs="-threaded" in flags)
        assert process.communicate()[0] == "300\n"
    ways = "".join(f", {way}" for flag, way in [("-threaded", "threaded"), ("-prof", "profiled")]
                   if flag in flags)
    assert dowse_json("census", "it.dowse")["snapshot"]["runtime"] == f"GHC {FULL_VERSION}{ways}"


def test_a_core_gives_the_same_census():
    program = compiled("Zoo")
    with started(program, "+RTS", "-hT", *CENSUSES) as process:
        core = gcore(process.pid)
    assert take(core) == []
    assert_equals_ghc(program)


@pytest.mark.parametrize("constructor, count, path", [
    ("InCaf", 300, r"Main.table -> \(:\)\*"),
    ("InStablePtr", 1, "a StablePtr"),
    ("InDeepStack", 5000, MAIN_THREAD),
    ("InBigFrame", 64, MAIN_THREAD),
    ("InArray", 2, ".* -> Array"),
    ("InMVar", 1, r".*\d -> MVar"),
    ("InTVar", 1, r".*\d -> TVar"),
    ("InPartial", 1, ".* -> PAP"),
    ("InChainedWeak", 1, r".*\d -> IORef -> Weak -> \(,\) -> IORef -> Weak"),
])
def test_each_holder_is_named(constructor, count, path):
    snapshot_of(compiled("Zoo"))
    (text, amount), = paths(f"constructor = {constructor}").items()
    assert re.fullmatch(rf"{path} -> Main\.{constructor}", text)
    assert amount == (count, count * 16)


def test_space_leak():
    snapshot_of(compiled("SpaceLeak", "-g"))
    (text, amount), = paths("constructor = Session").items()
    assert re.fullmatch(rf"{MAIN_THREAD} -> IORef -> \(Bin\)\* -> Main.Session", text)
    assert amount == (5000, 160000)
    assert census()["Data.Map.Internal.Bin"] == 240000
    assert census("closure", 'src ~ "SpaceLeak.hs:20$"') == {"THUNK_1_0": 2400000}
    assert "A chain of 100,000 thunks, 2,400,000 bytes" in dowse("thunks", "it.dowse").stdout


@pytest.mark.skipif(VERSION < (9, 6), reason="dowse reads -finfo-table-map from GHC 9.6 on")
def test_info_tables_have_their_sources_when_stripped():
    program = compiled("SpaceLeak", "-finfo-table-map", "-optl-s")
    snapshot_of(program)
    assert census("type", 'src ~ "SpaceLeak.hs:20$"') == {"thunk Main.recordHit": 2400000}


@pytest.mark.skipif(VERSION < (9, 2), reason="-hi came with GHC 9.2")
def test_the_census_by_info_table_is_ghcs_own():
    program = compiled("Zoo", "-optl-s")
    snapshot_of(program, "+RTS", "-hi", *CENSUSES)
    assert census("info") == samples(program)[-1]


def test_pinned_blocks_and_duplicates():
    snapshot_of(compiled("Zoo"), "pinned", options=["--contents"])
    assert census("closure", "size = 56 and closure = ARR_WORDS") == {"ARR_WORDS": 5600}
    assert "pinned" in check(DOWSE, "pinned", "it.dowse")
    duplicates = check(DOWSE, "duplicates", "it.dowse")
    assert re.search(r"(?s)\b20 .*a string that is there many times", duplicates)
    assert census("constructor", "text ~ 'there many times'") == {"GHC.Types.:": 20 * 24}


@needs_profiling
def test_the_census_by_cost_centre_is_ghcs_own():
    program = compiled(*LIVES)
    snapshot_of(program, "+RTS", "-hc", "-L200", *CENSUSES)
    expected = samples(program)[-1]
    for centre in "makeRead", "makeUnread":
        bands = [size for band, size in expected.items() if f"){centre}/" in band]
        assert sum(census(where=f"cc = Main.{centre}").values()) == sum(bands) > 0


@needs_profiling
@pytest.mark.skipif(VERSION < (9, 10), reason="eras came with GHC 9.10")
def test_the_census_by_era_is_ghcs_own():
    program = compiled(*LIVES)
    with started(program, "+RTS", "-he", *CENSUSES) as process:
        go_on(process)
        assert take(process.pid) == []
    found = census("era", "era >= 1")
    assert found == samples(program)[-1] and len(found) == 2
    assert census(where="era = 2")["Main.Later"] == 8000


@needs_profiling
def test_the_biography_so_far_survives_a_kill():
    program = compiled(*LIVES)
    command = [program, "+RTS", "-hb", *CENSUSES]
    check(*command)
    whole_run = samples(program)[3]  # the second census of the second wait
    with started(*command) as process:
        go_on(process)
        with subprocess.Popen([DOWSE, "watch", "-q", "-i", "0.05", "-o", "it.dowse",
                               str(process.pid)]) as watch:
            wait_until(lambda: dowse("census", "it.dowse").returncode == 0)
            process.kill()
    assert watch.returncode == 0 and not samples(program)
    found = census("biography", "true")
    assert found["used"] == whole_run["USE"] + whole_run["DRAG"]
    assert found["unused"] == whole_run["LAG"] + whole_run["VOID"]
    assert found["used"] >= 16000
    unused = census(where="biography = unused")
    assert (unused["Main.Unread"], unused["Main.Later"]) == (32000, 8000)
    assert len(census("idle", "biography = used")) == 1


@pytest.mark.parametrize("flags, where, advice", [
    ([], "cc = main", "-prof"),
    pytest.param(["-prof"], "era = 1", "-he", marks=needs_profiling),
    pytest.param(["-prof"], "biography = used", "-hb", marks=needs_profiling),
])
def test_a_filter_that_needs_a_flag_says_so(flags, where, advice):
    snapshot_of(compiled("Zoo", *flags))
    result = dowse("why", "it.dowse", where)
    assert result.returncode != 0 and advice in result.stderr


@pytest.mark.parametrize("flags, options, count", [
    (["-threaded"], ["-N2"], int(os.environ.get("DOWSE_TEST_SNAPSHOTS", 8))),
    (["-threaded"], ["-N6", "-qg"], 2),
    (["-threaded"], ["-N2", "--nonmoving-gc"], 2),
    ([], [], 3),
], ids=["parallel", "many-capabilities", "non-moving", "plain"])
def test_a_busy_program_is_read_exactly_and_goes_on(flags, options, count):
    with started(compiled("Busy", *flags), "+RTS", *options) as process:
        for _ in range(count):
            assert take(process.pid) == []
            assert census()["TSO"] >= 5 * 120
        assert process.communicate()[0] == "[4515393]\n"


def test_a_suspended_program_stays_so():
    with started(compiled("Busy")) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        warnings = take(process.pid)
        assert ") T " in Path(f"/proc/{process.pid}/stat").read_text()
        assert not warnings or "approximate" in warnings[0]
        assert census()["TSO"] >= 5 * 120
        process.send_signal(signal.SIGCONT)
        assert process.communicate()[0] == "[4515393]\n"


def test_a_loop_that_never_allocates_is_read_from_its_registers():
    with started(compiled("Zoo"), "spin") as process:
        warning, = take(process.pid)
    assert "approximate" in warning
    assert census()["Main.InDeepStack"] == 80000 and census()["Main.InMVar"] == 16


@pytest.mark.skipif(GHC != "ghc", reason="only the installed GHC can run its interpreter")
def test_byte_code():
    steps = ["import System.IO", "let xs = map (+ 1) [1 .. 1000 :: Int]",
             'sum xs `seq` putStrLn "ready" >> hFlush stdout >> isEOF >> print (length xs)']
    with started(GHC, "-v0", *(word for step in steps for word in ("-e", step))) as process:
        assert take(process.pid) == []
        assert process.communicate()[0] == "1000\n"
    assert census("closure")["BCO"] > 0


def with_version(program, version):
    """A copy of a program that claims to be from another version of GHC."""
    claim = version.encode().ljust(len(FULL_VERSION), b"\0") + b"\0"
    copy = Path(program.name).resolve()
    copy.write_bytes(program.read_bytes().replace(FULL_VERSION.encode() + b"\0", claim))
    copy.chmod(0o755)
    return copy


def test_an_unknown_version_is_tried_and_said_to_be():
    version = f"{VERSION[0]}.{VERSION[1] + 1}"
    with started(with_version(compiled("Zoo"), version)) as process:
        warning, = take(process.pid)
    assert f"does not know GHC {version}" in warning
    assert census()["Main.InDeepStack"] == 80000


def test_an_unknown_version_that_does_not_fit_is_refused():
    version = "9.99" if VERSION <= (9, 6) else "8.0"
    with started(with_version(compiled("Zoo"), version)) as process:
        result = dowse("snapshot", "-o", "it.dowse", process.pid)
    assert result.returncode == 1 and f"does not know GHC {version}" in result.stderr
