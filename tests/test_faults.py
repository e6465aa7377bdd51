"""Under the engine, a verdict holds whatever the program does about faults, races or room."""

import os
import re
import signal
from pathlib import Path

import pytest
from support import DOWSE, PROGRAMS, build, dowse, dowse_json, execute, shared

WILD = {"null_write": ("write", 4), "null_call": ("execute", None),
        "impossible_read": ("read", 8), "unmapped_read": ("read", 4)}
OWN = ["protected_write", "guard_read", "protected_call", "protected_block", "beyond_file",
       "deep_recursion", "reserved_read"]
RACES = 200 if os.environ.get("DOWSE_LONG_TESTS") else 10


@shared
def program(name):
    return build(f"engine/{name}.c", "-w")


def checked(*command, options=()):
    result = dowse("check", "-q", "-o", "it.dowse", *options, "--", *command)
    return dowse_json("errors", "it.dowse")["errors"], result


def memcheck_findings(*command):
    log = execute("valgrind", "-q", "--undef-value-errors=no", *command).stderr
    return re.findall(r"Invalid \w+ of size \d+|Jump to the invalid address", log)


@pytest.mark.parametrize("fault", WILD)
@pytest.mark.parametrize("circumstance", [
    "blocked", "blocked-thread", "blocked-pending", "ignored", "nested", "resets", "exits",
    "escapes"])
def test_a_wild_access_is_reported_once_and_the_program_goes_on_as_alone(circumstance, fault):
    command = [program("faults"), circumstance, fault]
    alone = execute(*command)
    (error,), result = checked(*command)
    assert (result.returncode, result.stdout) == (alone.returncode, alone.stdout)
    assert (error["kind"], error["access"], error["size"]) == ("wild", *WILD[fault])
    assert (error["count"], error["signal"]) == (1, signal.SIGSEGV)
    lines = (PROGRAMS / "engine/faults.c").read_text().splitlines()
    assert error["stack"][0]["function"] == fault
    assert re.search(r"\*|nothing\(\)", lines[error["stack"][0]["line"] - 1])


@pytest.mark.parametrize("fault", WILD)
def test_handled_faults_are_counted_and_named_as_by_memcheck(fault):
    (error,), result = checked(program("faults"), "escapes", fault, 5000,
                               options=["--error-exitcode=9"])
    assert (error["count"], result.returncode, result.stdout) == (5000, 9, "caught 5000\n")
    command = [program("faults"), "escapes", fault]
    log = execute(DOWSE.with_name("dowse-valgrind"), "-q", *command).stderr
    (finding,) = memcheck_findings(*command)
    assert finding in log


@pytest.mark.parametrize("fault", OWN)
def test_a_handled_fault_on_the_programs_own_memory_is_no_error(fault):
    command = [program("faults"), "escapes", fault]
    errors, result = checked(*command, options=["--error-exitcode=9"])
    assert (errors, result.returncode, result.stdout) == ([], 0, "caught 1\n")
    # Memcheck objects to a page that has never been accessible, and to no other.
    assert len(memcheck_findings(*command)) == (1 if fault == "reserved_read" else 0)


@pytest.mark.parametrize("fault", ["protected_write", "beyond_file"])
def test_the_same_fault_is_an_error_if_it_kills(fault):
    (error,), result = checked(program("faults"), "blocked", fault)
    assert (error["stack"][0]["function"], error["signal"]) == (fault, -result.returncode)


def test_a_deliberate_fault_can_be_suppressed_or_stopped_at():
    command = [program("faults"), "escapes", "null_write"]
    Path("it.supp").write_text("{\n deliberate\n Memcheck:Addr4\n fun:null_write\n}\n")
    errors, result = checked(*command, options=["--suppressions=it.supp", "--error-exitcode=9"])
    assert (errors, result.returncode) == ([], 0)
    assert checked(*command, options=["--stop-on-error"])[1].returncode == -signal.SIGABRT


RELEASES = [("free", "free"), ("free", "realloc"), ("realloc", "realloc")]


@pytest.mark.parametrize("releases", RELEASES, ids="-".join)
def test_racing_releases_give_one_double_free_for_each_block(releases):
    for _ in range(RACES):
        errors, result = checked(program("racing_releases"), 500, *releases)
        assert {(e["kind"], e["block_size"], e["offset"], e["freed"][0]["function"])
                for e in errors} == {("double-free", 40, 0, "release_all")}
        assert (sum(e["count"] for e in errors), result.stdout) == (500, "0 given out twice\n")


@pytest.mark.parametrize("releases", RELEASES, ids="-".join)
def test_racing_releases_leave_the_heap_of_usage_whole(releases):
    for _ in range(RACES // 5):
        result = dowse("usage", "-q", "-o", "it.dowse", program("racing_releases"), 2000, *releases)
        assert (result.returncode, result.stdout) == (0, "0 given out twice\n")
        assert "no live block" in result.stderr


def in_small_folder(kilobytes, *command):
    if execute("unshare", "-rm", "mount", "-t", "tmpfs", "none", ".").returncode:
        pytest.skip("needs a mount namespace")
    Path("small").mkdir(exist_ok=True)
    return execute("unshare", "-rm", "sh", "-c",
                   f'mount -t tmpfs -o size={kilobytes}k none small && exec "$@"', "sh", *command,
                   env=dict(os.environ, DOWSE_TMPDIR=str(Path("small").resolve())))


@pytest.mark.parametrize("mode", ["run", "calls", "check", "usage"])
def test_a_folder_that_fills_while_the_program_runs(mode):
    result = in_small_folder(65536, DOWSE, mode, "-o", "it.dowse", program("fills_folder"),
                             "small/filler")
    assert (result.returncode, result.stdout) == (0, execute(program("fills_folder")).stdout)
    assert re.search("full|No space", str(dowse_json("report", "it.dowse")))


@pytest.mark.parametrize("mode", ["calls", "check", "usage"])
@pytest.mark.parametrize("kilobytes", [400, 500, 700, 1200, 2500])
def test_a_small_folder_never_harms_the_program(mode, kilobytes):
    result = in_small_folder(kilobytes, DOWSE, mode, "-o", "it.dowse", program("fills_folder"))
    assert result.stdout == execute(program("fills_folder")).stdout
    assert result.returncode == 0
