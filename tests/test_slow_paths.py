"""Under `check` and `usage`, no job grows faster than it does alone. Pages stand in for time."""

import signal

import pytest
from recorded import functions
from support import build, dowse, dowse_json


def run(command, *arguments, options=()):
    result = dowse(command, "-q", "-o", "it.dowse", *options, "--", build("check/slow_paths.c"),
                   *arguments)
    faults, resident_pages = map(int, result.stdout.split())
    return result.returncode, faults, resident_pages


def errors():
    return dowse_json("errors", "it.dowse")["errors"]


@pytest.mark.parametrize("job", ["repeat", "repeat_copy"])
def test_a_repeated_error_is_counted_for_each_of_its_stacks(job):
    run("check", job)
    assert {tuple(functions(error)[:3]): error["count"] for error in errors()} == {
        ("peek", "left", "repeat"): 200000, ("peek", "right", "repeat"): 100000}


@pytest.mark.parametrize("command", ["check", "usage"])
@pytest.mark.parametrize("job", ["shrink", "split", "huge"])
def test_realloc_keeps_the_contents_without_touching_them(command, job):
    """The program reads bytes that it has not set, to see that they are zeros."""
    status, faults, resident_pages = run(command, job,
                                         options=["--no-uninitialised"] * (command == "check"))
    # To copy at each step would take two million faults, and the huge block has 131,072 pages.
    assert (status, faults < 200000, resident_pages < 30000) == (0, True, True)
    assert command == "usage" or errors() == []


@pytest.mark.parametrize("job", ["grow", "huge"])
def test_realloc_moves_undefined_bits_without_touching_them_all(job):
    status, faults, resident_pages = run("check", job)
    assert (status, faults < 400000, resident_pages < 60000) == (0, True, True)
    assert {error["kind"] for error in errors()} <= {"uninitialised"}


@pytest.mark.parametrize("command", ["check", "usage"])
def test_a_large_block_is_cleared_and_used_again_without_faults(command):
    status, faults, _ = run(command, "reuse")
    assert (status, faults < 40000) == (0, True)  # It touches 200,000 pages.


@pytest.mark.parametrize("offset, expected", [(0, 0), (4000000, -signal.SIGSEGV)])
def test_a_stale_pointer_to_a_block_whose_pages_have_moved(offset, expected):
    status, _, _ = run("check", "grow", offset)
    (error,) = errors()
    assert (status, error["kind"], error["offset"], error["releaser"], error["block_size"]) == (
        expected, "use-after-free", offset, "realloc", 1999 * 4096 - 1)
