"""What the engine does for any probe, under the probes of tests/probes, which check its answers."""

import os
import re

import pytest
from support import BUILD, build, execute, shared

ALL_STRESS = "single,tiny,spills,verify"
stressed = pytest.mark.parametrize("stress", ["", "tiny", ALL_STRESS])


@shared
def program(source, *flags):
    return build(f"engine/{source}", "-O2", "-w", *flags)


def under(probe, stress, path, *arguments):
    result = execute(BUILD / "tests/probes/test-engine", probe, "", "-", path, 0, path, *arguments,
                     env=dict(os.environ, DOWSE_ENGINE_STRESS=stress))
    assert "The engine failed" not in result.stderr, result.stderr
    assert max(map(int, re.findall(r"(\d+) checks", result.stderr))) > 100
    return result


@pytest.mark.parametrize("stress", ["", ALL_STRESS])
@pytest.mark.parametrize("source, flags, arguments", [
    ("flows.cpp", [], []), ("signals.c", ["-lm"], []), ("processes.c", [], []),
    ("random_code.c", ["-lZydis"], [1, 600])])
def test_every_move_of_rsp_and_every_written_register_is_told(source, flags, arguments, stress):
    path = program(source, *flags)
    alone, watched = execute(path, *arguments), under("writes", stress, path, *arguments)
    assert (watched.stdout, watched.returncode) == (alone.stdout, alone.returncode)


@pytest.mark.parametrize("stress", ["", ALL_STRESS])
def test_exactly_the_written_bytes_are_told(stress):
    output = under("writes", stress, program("written.c")).stdout
    assert output.startswith("first stack: 1 1 1 1 0\n")
    cases = re.findall(r"(.*): (\d+) told, (\d+) untold", output)
    assert [name for name, _, untold in cases if untold != "0"] == []
    told = {name: int(count) for name, count, _ in cases}
    assert 1024 < told.pop("signal") < 16384  # The frame's size depends on the processor.
    assert told == {
        "readv": 7, "poll": 2, "select": 8, "short read": 13, "failed read": 0, "fstat": 144,
        "own link": 5, "cut name": 3 + 4, "recvmsg": 5 + 3 + 4 + 8 + 4, "whole sleep": 0,
        "broken sleep": 16, "clone": 4, "no child yet": 0, "child": 4, "mask": 8, "gs": 8,
        "mmap": 4096, "madvise": 8192, "moved": 12288, "grown": 4096, "brk": 4096}


@stressed
def test_a_wrapped_call_is_told_once_if_it_returns_and_else_never(stress):
    assert under("returns", stress, program("wrapped.cpp")).stdout.splitlines() == [
        f"recursion: 10000 returns, sum {sum(range(10000))}",
        f"in a thread: 10000 returns, sum {sum(range(10000))}",
        "result 12",
        "tail call: 1 returns, sum 10",
        "its caller: 1 returns, sum 11",
        "answered: 1 returns, sum 70",
        "longjmp: 25000 returns, sum 25000",
        "same site: 0 returns, sum 0",
        "exception: 10 returns, sum 10",
        "backtrace: 1 returns, sum 1",
        "suspended: 0 returns, sum 0",
        "resumed in a thread: 1 returns, sum 5"]


@stressed
def test_all_threads_stop_and_none_notices(stress):
    assert under("stops", stress, program("stopped.c")).stdout == (
        "0 stops missed a thread\nepoll_wait gave 1\n0 failures\n")


@pytest.mark.parametrize("stress", ["", "tiny,spills,verify"])
def test_the_shadow_stack_is_the_real_one(stress):
    """With an argument, the program also goes deeper than the shadow stack has room for."""
    path = program("shadowed.cpp", "-fno-optimize-sibling-calls")
    places = ["longjmp", "exception", "signals", "suspended", "resumed", "finished"]
    deep = [] if stress else ["deep", "afterwards"]
    assert under("frames", stress, path, *deep).stdout.splitlines() == [
        f"{place}: 20" for place in places + deep]
