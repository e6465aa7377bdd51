"""The program has the address space and its limits on memory as it would alone, and is checked all
the same."""

import re
import resource

import pytest
from recorded import MODES, leaks
from support import build, dowse, dowse_json, execute, shared

each_mode = pytest.mark.parametrize("mode", [*MODES, "calls"])
MB = 1 << 20


@shared
def program(*flags):
    return build("engine/address_space.c", "-O1", "-w", *flags)


def watch(mode, *command, **options):
    result = dowse(mode, "-q", "-o", "it.dowse", "--", *command, **options)
    assert result.returncode == 0, result.stderr
    return result


def assert_is_checked(mode, recording="it.dowse", takes_mirror=False):
    assert [entry["what"] for entry in dowse_json("report", recording)["unchecked"]] == (
        ["uses of uninitialised values"] * (takes_mirror and mode == "check"))
    if mode == "calls":
        assert "err_twice" in dowse("costs", recording, "--limit", "1000").stdout
        return
    assert [record["bytes"] for record in leaks(recording, "definite")] == [111]
    if mode == "check":
        error, = dowse_json("errors", recording)["errors"]
        assert error["stack"][0]["function"] == "err_twice"


def run_as_alone(mode, *command, **options):
    alone = execute(*command, **options)
    assert (alone.returncode, alone.stderr) in [(0, ""), (0, "tried 0\n")]
    result = watch(mode, *command, **options)
    assert result.stdout == alone.stdout
    return result


@each_mode
def test_addresses_of_its_choice(mode):
    result = run_as_alone(mode, program(), "ahead_of_heap", "round_addresses", "over_shadow",
                          "in_own_block", "sealed")
    assert "not given" not in result.stdout
    assert_is_checked(mode, takes_mirror=True)


@each_mode
def test_calls_over_dowses_memory_find_a_gap(mode):
    result = run_as_alone(mode, program(), "fill_heap", "wide_calls", "each_mapping", "fill_heap")
    assert int(re.search(r"tried (\d+)", result.stderr)[1]) >= 3
    assert_is_checked(mode)


@each_mode
def test_a_clash_is_refused_and_named(mode):
    result = watch(mode, program(), "fill_heap", "clash", "fill_heap")
    assert "wide: Cannot allocate memory" in result.stdout
    assert re.search(r"cannot map 0x100000 to 0x555500000000: dowse's .* is at 0x", result.stderr)
    assert_is_checked(mode)


@each_mode
@pytest.mark.parametrize("before", [["setarch", "-L"], ["prlimit", "--stack=unlimited"]])
def test_other_layouts(mode, before):
    run_as_alone(mode, *before, program("-no-pie"), "threads", "low_gigabyte", "fill_heap")
    assert_is_checked(mode)


@each_mode
@pytest.mark.parametrize("first", ["show", "on_data"])
def test_a_limit_that_it_sets(mode, first):
    result = run_as_alone(mode, program(), first, "cap_in_vfork", "show", "cap", "threads",
                          "failed_exec", "try_sizes", "cap_to_nothing", "exec", first, "try_sizes",
                          "exhaust_all")
    assert {"malloc: done", "malloc: Cannot allocate memory"} <= {*result.stdout.splitlines()}
    assert_is_checked(mode)


@each_mode
def test_threads_that_start_under_a_limit_find_it_neither_higher_nor_lower(mode):
    run_as_alone(mode, program(), "cap", *["threads"] * 25, "try_sizes")


@each_mode
def test_dowses_room_under_a_limit_outlasts_wide_calls(mode):
    run_as_alone(mode, program(), "cap", "wide_calls", "threads", "try_sizes")
    assert_is_checked(mode)


@each_mode
def test_children_inherit_a_limit(mode):
    run_as_alone(mode, program(), "cap", "in_child", "try_sizes")
    run_as_alone(mode, "sh", "-c", f"ulimit -v 65536; {program('-static')} try_sizes")


@pytest.mark.parametrize("mode", MODES)
def test_a_child_that_is_not_watched_inherits_a_limit(mode):
    command = ["sh", "-c", f"ulimit -v 65536; {program()} try_sizes"]
    assert dowse(mode, "-q", "--children", "none", *command).stdout == execute(*command).stdout


def limited(limit, soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(limit, (soft, hard))}


@each_mode
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_under_a_hard_limit_that_memcheck_needs_more_than(mode, limit):
    options = limited(limit, 90 * MB, 90 * MB)
    first = "on_data" if limit == resource.RLIMIT_DATA else "show"
    run_as_alone(mode, program(), first, "show", "exec", "threads", **options)
    assert_is_checked(mode)
    run_as_alone(mode, program(), "threads", "in_child", "threads", **options)


@each_mode
def test_malloc_fails_before_dowse_does(mode):
    options = limited(resource.RLIMIT_AS, 200 * MB, 200 * MB)
    result = watch(mode, program(), "exhaust_all", **options)
    given = [int(size) for size in re.findall(r"(\d+) MB, Cannot allocate", result.stdout)]
    assert len(given) == 3 and min(given) >= 50
    assert_is_checked(mode, takes_mirror=True)
    if mode in ("check", "usage"):
        warnings = dowse_json("report", "it.dowse")["warnings"]
        assert sum("might have succeeded without dowse" in warning for warning in warnings) == 1


@each_mode
def test_a_soft_limit_at_the_start_is_the_programs_alone(mode):
    run_as_alone(mode, program(), "try_sizes", **limited(resource.RLIMIT_AS, 64 * MB, -1))
    assert_is_checked(mode)
