"""Memory from malloc in Haskell programs. DOWSE_TEST_GHC names the compiler."""

import re

import pytest
from haskell import (VERSION, compiled, leak_check, lost_by, lost_bytes,
                     needs_profiling, snapshot_of, take)
from recorded import amount, child_of, waiting
from support import dowse, dowse_json


@pytest.mark.parametrize("nursery", ["-A64k", "-A1m", "-A16m"])
def test_ffi_leak(nursery):
    leaks = leak_check(compiled("FfiLeak"), "+RTS", nursery)
    # GHC 8.10 gives the function's code no symbol.
    assert lost_by(leaks, "Main.sendLabel" if VERSION > (8, 10) else None) == (54844, 639)
    assert lost_bytes(leaks) == 54844
    lost = next(record for record in leaks["records"] if record["kind"] == "definite")
    assert re.search(r"Foreign\.C\.String\.newCAString", lost["stack"][0]["function"])


def test_foreign_map():
    program = compiled("ForeignMap")
    with waiting(program) as run:
        assert take(child_of(run), name="ready.dowse") == []
    assert lost_bytes(dowse_json("leaks", "ready.dowse")) == 0
    assert lost_bytes(dowse_json("leaks", "it.dowse")) == 0
    # GHC 8.10 gives the function's code no symbol.
    where = "size = 512 and site ~ " + ("Main.loadImage" if VERSION > (8, 10) else "Main.main")
    path, = dowse_json("why", "ready.dowse", where)["paths"]
    assert re.search(r" -> IORef -> \(Bin\)\* -> ForeignPtr -> block", path["text"])
    assert (path["objects"], path["bytes"]) == (200, 102400)
    assert any("Haskell thread" in holder["name"] and holder["retained"]["bytes"] > 102400
               for holder in dowse_json("holders", "ready.dowse")["holders"])


def test_no_capability_hides_a_leak_after_the_shutdown():
    """Which capability ran last, and so what its registers hold, differs from run to run."""
    program = compiled("Foreigner", "-threaded")
    for _ in range(30):
        assert lost_bytes(leak_check(program, "return", "+RTS", "-kc4k", "-N2")) == 8200


@pytest.mark.parametrize("ending", ["return", "safe", "unsafe"])
@pytest.mark.parametrize("flags, options", [
    ([], []),
    (["-threaded"], ["-N2"]),
    pytest.param(["-prof"], [], marks=needs_profiling),
], ids=["plain", "threaded", "profiled"])
def test_live_closures_are_roots_while_the_runtime_is_up(flags, options, ending):
    leaks = leak_check(compiled("Foreigner", *flags), ending, "+RTS", "-kc4k", *options)
    if VERSION > (8, 10):
        assert lost_by(leaks, "Main.loseDeeply") == (3000, 10)
        assert lost_by(leaks, "Main.loseSafely") == (2000, 10)
        assert lost_by(leaks, "Main.loseUnsafely") == (1000, 10)
    held_by_closures = 400 + 500 + 600 + 700
    assert lost_bytes(leaks) == 6000 + (held_by_closures if ending == "return" else 0)
    if ending == "unsafe":
        assert "approximate" in leaks["warnings"][0]


@pytest.mark.parametrize("mode", ["run", "check", "usage"])
@pytest.mark.parametrize("ending", ["return", "exit"])
@pytest.mark.parametrize("flags", [[], ["-threaded"]], ids=["plain", "threaded"])
def test_the_tables_of_stable_pointers_that_were_outgrown_do_not_count(flags, ending, mode):
    for count in (10, 500, 1000, 5000, 100000):
        result = dowse(mode, "-q", "-o", "it.dowse", "--error-exitcode=9",
                       compiled("ManyStable", *flags), count, ending)
        # The threaded runtime's own Haskell threads may be running when C's exit is called.
        said = [line for line in result.stderr.splitlines()
                if not (flags and ending == "exit" and "Haskell code was running" in line)]
        assert (count, result.returncode, said) == (count, 9, [])
        assert (count, lost_bytes(dowse_json("leaks", "it.dowse"))) == (count, 1000)


@pytest.mark.parametrize("mode", ["run", "check", "tracked", "untouched"])
def test_a_word_in_a_byte_array_is_weak_evidence(mode):
    program = compiled("Buffers")
    if mode == "tracked":
        with waiting(program, options=("-o", "whole.dowse")) as run:
            assert take(child_of(run)) == []
    elif mode == "untouched":
        snapshot_of(program)
    else:
        assert dowse(mode, "-o", "it.dowse", program).returncode == 0
    totals = dowse_json("leaks", "it.dowse")["totals"]
    assert (totals["possible"], totals["definite"]["blocks"]) == (amount(56000, 1000), 0)
    if mode == "tracked":
        assert [path["grade"] for path in dowse_json(
            "why", "it.dowse", "size = 88 and site ~ Main")["paths"]] == ["typed"]
