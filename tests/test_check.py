"""`dowse check` finds each planted mistake once, and nothing else."""

import re
import signal
from pathlib import Path

import pytest
from error_matrix import generate
from recorded import child_of, functions, leaks, mistakes, text
from snapshots import ready
from support import DOWSE, MIMALLOC, PROGRAMS, build, check, dowse, dowse_json, execute


def errors_of(*command, options=()):
    result = dowse("check", "-q", "-o", "it.dowse", *options, "--", *command)
    return dowse_json("errors", "it.dowse")["errors"], result


def brief(error):
    return tuple(error[key] for key in ("kind", "access", "size", "offset", "block_size"))


def top(stack):
    return stack and stack[0]["function"]


@pytest.mark.parametrize("name, expected, places", [
    ("use_after_realloc", ("use-after-free", "read", 4, 0, 8),
     ["census", "table_new", "table_grow"]),
    ("overflow_by_one", ("overflow", "write", 1, 10, 10), ["copy_word", "copy_word", None]),
    ("double_free", ("double-free", None, None, 0, 72),
     ["request_close", "request_open", "request_fail"]),
    ("mismatched_delete", ("mismatch", None, None, 0, 200),
     ["Samples::~Samples()", "Samples::Samples(int)", None])])
def test_known_answers(case, name, expected, places):
    (error,), result = errors_of(case(name), options=["--error-exitcode=7"])
    assert (brief(error), error["count"], result.returncode) == (expected, 1, 7)
    assert [top(error[key]) for key in ("stack", "allocated", "freed")] == places
    assert result.stderr.count("dowse: an error in") == 1 and places[0] in result.stderr


def test_a_load_that_never_runs_does_not_fill_the_shadow():
    errors, result = errors_of(build("check/untaken_load.c"))
    assert errors == [] and int(result.stdout) < 500


def test_a_clean_program_and_the_leak_check(case):
    errors, result = errors_of(case("clean_strings"), options=["--error-exitcode=7"])
    assert (errors, result.returncode, result.stderr) == ([], 0, "")
    assert dowse_json("top", "it.dowse")["total"] == {"bytes": 90300, "blocks": 600}
    errors_of(case("leak_kinds"))
    totals = dowse_json("leaks", "it.dowse")["totals"]
    assert [totals[kind]["bytes"] for kind in ("definite", "indirect", "possible")] == [
        412, 320, 256]


@pytest.mark.parametrize("seed, level", [(1, "-O0"), (2, "-O2")])
def test_the_matrix_of_planted_errors(seed, level):
    plants, source = generate(seed, 500)
    Path("matrix.c").write_text(source)
    program = build(Path("matrix.c").resolve(), level, "-fno-builtin", "-w")
    found = {}
    for error in errors_of(program)[0]:
        found.setdefault(next(f for f in functions(error) if f.startswith("plant_")),
                         []).append(error)
    for plant in plants:
        errors = found.get(plant.name, [])
        assert {e["kind"] for e in errors} == {plant.kind} - {"clean"}, plant
        assert len(errors) <= 1 or plant.way in ("snprintf", "strncpy"), plant
        if errors:
            assert errors[0]["access"] == ("write" if plant.writes else "read"), plant
            assert errors[0]["block_size"] == plant.block, plant
        if errors and plant.way != "snprintf" and len(errors) == 1 and plant.way != "strncpy":
            assert errors[0]["offset"] + errors[0]["size"] == plant.offset + plant.size, plant
    log = execute("valgrind", "--undef-value-errors=no", "--num-callers=20", program).stderr
    by_memcheck = {re.search(r"plant_\d+", report)[0]
                   for report in re.split(r"== (?=Invalid|Syscall)", log)[1:]}
    assert len(by_memcheck) > 300 and by_memcheck <= set(found)


@pytest.mark.parametrize("name, expected", [
    ("unterminated", [("overflow", "read", 1, 5, 5)]),
    ("other_thread", [("use-after-free", "read", 1, 3, 24)]),
    ("bad_frees", [("invalid-free", None, None, 8, 40), ("invalid-free", None, None, None, None),
                   ("invalid-free", None, None, None, None), ("double-free", None, None, 0, 40)]),
    ("overlap", [("overlap", None, 20, 0, 40)]),
    ("buffers", [("use-after-free", "read", 9, 0, 9), ("wild", "read", 4, None, None)]),
    ("aligned", [("underflow", "write", 1, -1, 100)]),
    ("far_past", [("overflow", "read", 1, 700, 600)]),
    ("long_ago", [("use-after-free", "read", 1, 0, 100)]),
    ("partial_loads", [("overflow", "read", 8, 16, 20)]),
    ("masked", [("overflow", "write", 4, 16, 12)]),
    ("pool", [("overflow", "write", 1, 10, 10), ("use-after-free", "read", 1, 0, 10),
              ("double-free", None, None, 0, 10)]),
    ("own_allocator", [("underflow", "write", 1, -1, 44)]),
    ("no_access", [("no-access", "write", 1, None, None)]),
])
@pytest.mark.parametrize("linking", [(), ("-static",)])
def test_mistakes(name, expected, linking):
    errors, result = errors_of(mistakes(*linking), name)
    assert [brief(error) for error in errors] == expected and result.returncode == 0
    assert all(name in functions(error) for error in errors)


@pytest.mark.parametrize("name, expected", [
    ("null_write", ("wild", "write", 4, None, None)),
    ("impossible_read", ("wild", "read", 8, None, None)),
    ("null_strlen", ("wild", "read", None, None, None)),
    ("null_call", ("wild", "execute", None, None, None)),
    ("huge_freed", ("use-after-free", "read", 1, 0, 100 << 20))])
def test_faults(name, expected):
    (error,), result = errors_of(mistakes(), name)
    assert (brief(error), top(error["stack"])) == (expected, name)
    assert -result.returncode == error["signal"] == signal.SIGSEGV


def test_one_mistake_is_one_report_with_a_count():
    (error,), result = errors_of(mistakes(), "unrolled")
    assert (brief(error), error["count"]) == (("overflow", "write", 1, 10, 10), 12)
    assert result.stderr.count("Heap overflow") == 1
    assert "Heap overflow: write of 1 byte, 12 times" in text("errors", "it.dowse")


def test_errors_survive_sigkill_and_belong_to_their_process():
    (error,), _ = errors_of(mistakes(), "killed")
    assert error["count"] == 3
    errors, result = errors_of(mistakes(), "forked", options=["--error-exitcode=7"])
    (child,) = Path().glob("it.dowse.*")
    assert (errors, result.returncode) == ([], 7)
    check(DOWSE, "merge", "-o", "all.dowse", "it.dowse", child)
    for recording in child, "all.dowse":
        assert [top(e["stack"]) for e in dowse_json("errors", recording)["errors"]] == ["forked"]


def test_options():
    def kinds(name, *options):
        return [error["kind"] for error in errors_of(mistakes(), name, options=options)[0]]

    assert kinds("partial_loads", "--partial-loads-ok") == []
    assert kinds("long_ago", "--quarantine=1m") == ["wild"]
    assert kinds("far_past", "--red-zone=128") == ["overflow"]
    assert "--red-zone takes a size" in dowse("check", "--red-zone=9m", "true").stderr


@pytest.mark.parametrize("name", ["other_thread", "unterminated"])
def test_stop_on_error_leaves_a_core_for_gdb(name):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("core files do not go to ./core here")
    errors, result = errors_of(mistakes(), name, "overlap", options=["--stop-on-error"])
    assert (len(errors), result.returncode) == (1, -signal.SIGABRT)
    output = check("gdb", "-batch", "-ex", "bt", mistakes(), next(Path().glob("core*")))
    assert re.search(rf"#0 .*{name} \(\) at .*mistakes.c:{errors[0]['stack'][0]['line']}\n", output)


@pytest.mark.parametrize("probe", ["check", "usage"])
@pytest.mark.parametrize("flags", [[], ["-static"], ["-D_FORTIFY_SOURCE=2"]])
def test_the_string_routines_and_the_allocator_do_as_libcs_do(probe, flags):
    routines = build("check/routines.c", "-O1", "-fno-builtin", *flags)
    for command in [routines], [mistakes(), "contracts"]:
        result = dowse(probe, "-q", "--", *command)
        has_bad_alignment = probe == "check" and "contracts" in command
        assert re.findall(r"^\w.*?:", result.stderr, re.M) == [
            "dowse:", "Bad argument:"] * has_bad_alignment
        assert (result.returncode, result.stdout) == (0, check(*command))


def test_the_loaders_own_string_routines_make_no_error():
    errors, result = errors_of(build("check/missing_symbols.c"))
    assert (errors, result.returncode) == ([], 0)


def test_operators():
    errors, result = errors_of(build("check/own_new.cpp", "-DPLAIN", "-w"))
    assert [(e["allocator"], e["routine"]) for e in errors] == [
        ("new", "free"), ("malloc", "delete"), ("new", "delete[]")]
    assert result.stdout == "thrown\n"
    program = build("check/own_new.cpp", "-O2")
    errors, result = errors_of(program)
    assert (errors, result.stdout) == ([], check(program))


@pytest.mark.parametrize("library", [
    "libjemalloc.so.2", MIMALLOC, "libtcmalloc_minimal.so.4", "libjemalloc_pic.a"])
def test_other_allocators(library):
    program = mistakes(f"-l:{library}", "-lm")
    errors, _ = errors_of(program, "other_thread", "unrolled", "contracts")
    assert [error["kind"] for error in errors] == ["use-after-free", "overflow", "bad-argument"]


def test_a_stripped_static_program_gets_a_warning():
    errors, result = errors_of(mistakes("-static", "-s"), "unterminated")
    assert errors == [] and "no symbols for malloc" in result.stderr
    assert dowse_json("leaks", "it.dowse")["totals"] is None


def test_a_running_thread_holds_its_block_and_a_pool_leaks():
    errors_of(mistakes(), "own_allocator", "busy_thread")
    assert sorted(record["bytes"] for record in leaks("it.dowse")) == [44, 555]


def test_haskell_callers(case):
    check("ghc", "-v0", "-O", "-g", "-outputdir", ".", PROGRAMS / "check/Stale.hs", "-o", "stale")
    (error,), _ = errors_of("./stale")
    assert (error["kind"], error["routine"]) == ("use-after-free", "strlen")
    assert any("measure" in name for name in functions(error) if name)
    errors_of(case("FfiLeak"))
    assert dowse_json("leaks", "it.dowse")["totals"]["definite"] == {"bytes": 54844, "blocks": 639}


def test_snapshot_and_why(case):
    with ready(DOWSE, "check", "-q", "--", case("retained_cache")) as process:
        check(DOWSE, "snapshot", "-o", "it.dowse", child_of(process))
    path = dowse_json("why", "it.dowse", "size = 4096")["paths"][0]
    assert (path["text"], path["objects"]) == ("g_cache->store->newest(->older)*->body", 250)


@pytest.mark.parametrize("part, is_hidden", [("0", True), ("...", True), ("1", False)])
def test_one_entry_for_a_system_call_serves_every_glibc_and_any_number_of_threads(part, is_hidden):
    Path("it.supp").write_text(
        f"{{\nit\nMemcheck:Param\nwritev(vector[{part}])\nfun:*writev\n...\nfun:buffers\n}}\n")
    for before in [], ["other_thread"]:
        errors, _ = errors_of(mistakes(), *before, "buffers", options=["--suppressions=it.supp"])
        assert [e["system_call"] for e in errors if e["system_call"]] == (
            ["write"] if is_hidden else ["writev", "write"])


def test_generated_suppressions_hide_the_errors_here_and_in_valgrind():
    command = [mistakes(), "other_thread", "unterminated", "bad_frees", "buffers"]
    errors, result = errors_of(*command, options=["--gen-suppressions"])
    Path("all.supp").write_text("".join(re.findall(r"^\{\n.*?^\}\n", result.stderr, re.M | re.S)))
    left, result = errors_of(*command, options=["--suppressions=all.supp", "--stop-on-error"])
    assert (left, result.stderr, result.returncode) == ([], "", 0)
    hidden = dowse_json("errors", "it.dowse")["suppressions"]
    assert sum(entry["errors"] for entry in hidden) == len(errors) == 8
    assert execute("valgrind", "-q", "--undef-value-errors=no", "--suppressions=all.supp",
                   *command).stderr == ""


def test_a_recording_without_a_check_names_the_command():
    dowse("run", "-o", "it.dowse", "true")
    assert "'dowse check" in dowse("errors", "it.dowse").stderr
