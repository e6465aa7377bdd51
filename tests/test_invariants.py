"""Real programs under the sanitized build, which stops at a broken invariant of the ledger, the
emitter, the heap graph or the dominator tree."""

import json
import os

import pytest
from snapshots import ready
from support import BUILD, build, check, execute, shared

SANITIZED = BUILD / "sanitized/dowse"


@shared
def random_code():
    return build("engine/random_code.c", "-O2", "-lZydis")


def assert_runs_soundly(arguments, *command, stress=""):
    """A broken invariant is told on standard error, and ends the program before its output does."""
    result = execute(SANITIZED, *arguments, "-q", "-o", "it.dowse", "--", *command,
                     env=dict(os.environ, DOWSE_ENGINE_STRESS=stress))
    assert "broken invariant" not in result.stderr
    assert result.returncode == 0, result.stderr[-3000:]
    assert len(result.stdout.splitlines()) == len(check(*command).splitlines()) > 0


@pytest.mark.parametrize("name, condition", [
    ("dowse", "heap_graph_is_valid"), ("dowse", "dominators_are_valid"),
    ("dowse", "copy_is_valid"), ("libdowse-tracker.so", "site_is_for"),
    ("dowse-engine", "site_is_for"),
    ("dowse-engine", "code->loans.in_register | code->loans.in_slot"),
    ("dowse-engine", "to.base >= REGISTER_COUNT"),
    ("dowse-engine", "max_u64(t->code.next - cache.hot")])
def test_only_the_sanitized_build_checks(name, condition):
    def messages(folder):
        texts = (folder / name).read_bytes().split(b"\0")
        return [text for text in texts if b"broken invariant" in text]

    assert any(condition.encode() in message for message in messages(BUILD / "sanitized"))
    assert messages(BUILD) == []


@pytest.mark.parametrize("stress", ["", "spills,verify"])
@pytest.mark.parametrize("probe", ["calls", "check", "usage"])
def test_emitter_on_random_instructions(probe, stress):
    assert_runs_soundly([probe], random_code(), 5, 1500, stress=stress)


@pytest.mark.parametrize("arguments", [
    ["calls"], ["calls", "--collect-in", "main"], ["calls", "--cache-by-site", "--branches"],
    ["calls", "--cache", "--branches", "--collect-in", "main"],
    ["check"], ["usage"], ["run"]], ids=" ".join)
def test_emitter_and_leak_check_on_a_real_program(arguments):
    assert_runs_soundly(arguments, "ls", "-l", "/usr")


def test_graph_and_dominators_of_a_snapshot():
    with ready(build("graph_shapes.c")) as process:
        check(SANITIZED, "snapshot", "-q", "-o", "it.dowse", process.pid)
    assert json.loads(check(SANITIZED, "holders", "it.dowse", "--json"))["holders"]


@pytest.mark.parametrize("mode", ["run", "check", "usage"])
def test_the_tally_that_a_child_inherits(mode):
    assert_runs_soundly([mode], build("run_inherit.c", "-O1"), "busy", 3)
