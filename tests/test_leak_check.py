"""The verdicts of `dowse run`, however the program ends."""

import os
import re
import signal
from pathlib import Path

import pytest
from recorded import amount, child_of, functions, leaks, record, text, waiting
from support import DOWSE, ROOT, build, check, dowse, dowse_json, execute

LEVELS = ["-O0", "-O2"]


def own(records):
    """What the program's own functions allocated."""
    return {(functions(r)[0], r["kind"]): (r["bytes"], r["blocks"])
            for r in records if "/lib" not in r["stack"][0]["module"]}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", LEVELS)
def test_each_kind_of_leak_and_root(compiler, level):
    source = ROOT / "tests/cases/leak_kinds.c"
    recording = record(build(source, level, "-fno-builtin", compiler=compiler))
    result = dowse_json("leaks", recording)
    definite, indirect = result["totals"]["definite"], result["totals"]["indirect"]
    assert definite["bytes"] + indirect["bytes"] == 732
    if level == "-O0":  # An optimiser drops the links between blocks that nobody reads.
        assert (definite, indirect) == (amount(412, 5), amount(320, 6))
    assert result["totals"]["possible"] == amount(256, 1)
    assert sorted(r["bytes"] for r in result["records"] if r["kind"] == "reachable"
                  and "ld-linux" not in r["stack"][0]["module"]) == [1000, 1100, 1200, 1300]


def test_a_lost_list_and_cycle_each_have_one_head(case):
    found = own(leaks(record(case("leak_kinds")), "definite", "indirect"))
    assert found == {
        ("lose_plain", "definite"): (300, 3),
        ("lose_list", "definite"): (48, 1), ("lose_list", "indirect"): (192, 4),
        ("lose_cycle", "definite"): (64, 1), ("lose_cycle", "indirect"): (128, 2)}


def test_functions_of_one_name_stay_apart(case):
    recording = record(case("same_name", "libalpha.so", "libbeta.so"))
    records = dowse_json("leaks", recording, "--by=function", "--kinds=definite")["records"]
    assert [(r["bytes"], functions(r)[0], os.path.basename(r["stack"][0]["file"] or "?"))
            for r in records] == [(4444, "plugin_run", "?"), (3333, "plugin_run", "alpha.c"),
                                  (2222, "prepare", "writer.c"), (1111, "prepare", "reader.c")]


def test_inlined_rust_frames(case):
    recording = record(case("inlined"))
    site = next(s for s in dowse_json("top", recording)["sites"]
                if s["total"] == amount(88000, 1000))
    frames = [(f["function"], f["line"], f["inlined"])
              for f in site["stack"] if (f["file"] or "").endswith("inlined.rs")]
    assert [frame[1:] for frame in frames] == [
        (12, True), (17, True), (22, True), (36, False), (40, True), (50, False)]
    assert frames[3][0] == "<inlined::forest::Forest<u64>>::register"
    assert frames[0][0].startswith("inlined::") and "boxed" in frames[0][0]
    assert leaks(recording) == []


def test_clean_strings(case):
    recording = record(case("clean_strings"))
    assert dowse_json("top", recording)["total"] == amount(90300, 600)
    assert dowse_json("leaks", recording)["records"] == []


@pytest.mark.parametrize("source, flags", [
    ("run_correct.cpp", ["-O0"]), ("run_correct.cpp", ["-O2"]),
    ("run_correct.cpp", ["-O2", "-D_GLIBCXX_USE_CXX11_ABI=0"]),
    ("run_correct.rs", []), ("run_correct.rs", ["-O"])])
def test_a_correct_program_loses_nothing(source, flags):
    recording = record(build(source, *flags))
    assert leaks(recording) == []
    assert len(leaks(recording, "reachable")) > 10


def test_a_block_that_only_resembles_a_hash_table_is_possibly_lost():
    Path("a.c").write_text("""#include <stdlib.h>
        long *zeros, *tuple;
        int main(void) {
            zeros = (long *)calloc(6, 8) + 2;
            tuple = (long *)calloc(6, 8) + 2;
            tuple[0] = tuple[1] = tuple[2] = 1;
        }""")
    recording = record(build(Path("a.c").resolve()))
    assert dowse_json("leaks", recording)["totals"]["possible"] == amount(96, 2)


@pytest.mark.parametrize("level", LEVELS)
def test_every_ending_gets_a_leak_check(level):
    program = build("run_endings.c", level)
    endings = {"return": 3, "exit": 3, "_exit": 3, "quick_exit": 3, "exit_group": 3, "thread": 3,
               "pthread_exit": 0, "abort": -signal.SIGABRT, "abort_after_handler": -signal.SIGABRT,
               "term": -signal.SIGTERM, "term_after_handler": -signal.SIGTERM,
               "crash": -signal.SIGSEGV, "overflow": -signal.SIGSEGV}
    for how, status in endings.items():
        result = dowse("run", "-o", "it.dowse", program, how)
        assert (how, result.returncode) == (how, status)
        assert (how, [(r["kind"], r["bytes"]) for r in leaks("it.dowse")]) == (
            how, [("definite", 100)])
        assert sum(r["bytes"] for r in leaks("it.dowse", "reachable")
                   if functions(r)[0] == "main") == 500


def test_after_sigkill_the_profile_is_whole_and_unchecked():
    with waiting(build("run_endings.c"), "wait") as process:
        os.kill(child_of(process), signal.SIGKILL)
        assert "No leak check was possible: SIGKILL" in process.stderr.read()
    assert process.returncode == -signal.SIGKILL
    assert dowse_json("top", "it.dowse")["end"] == amount(600, 3)
    assert dowse_json("leaks", "it.dowse")["totals"] is None
    assert "Nothing was lost" not in text("report", "it.dowse")


def test_gdb_can_attach():
    with waiting(build("run_endings.c"), "wait") as process:
        shown = execute("gdb", "-nx", "-batch", "-ex", "bt", "-p", child_of(process))
    if "Operation not permitted" in shown.stderr:
        pytest.skip("this kernel lets only an ancestor attach")
    assert re.search(r"in main .* at .*run_endings.c", shown.stdout)
    assert dowse_json("leaks", "it.dowse")["totals"]["definite"] == amount(100, 1)


@pytest.mark.parametrize("kinds, status", [
    (None, 42), ("possible,indirect", 3), ("none", 3), ("reachable", 42), ("all", 42)])
def test_error_exitcode(kinds, status):
    options = [f"--errors-for-leak-kinds={kinds}"] if kinds else []
    result = dowse("run", "-q", "--error-exitcode=42", *options, build("run_endings.c"), "return")
    assert (result.returncode, result.stderr) == (status, "")


def test_a_leak_in_a_descendant_fails_the_run():
    command = f"{build('run_endings.c')} return; exit 0"
    assert dowse("run", "--error-exitcode=42", "sh", "-c", command).returncode == 42


def test_figures_equal_memchecks():
    program = build("run_allocators.cpp", "-O2", "-DPORTABLE")
    recording = record(program)
    log = execute("valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", program).stderr

    def figures(pattern):
        return [int(number.replace(",", "")) for number in re.search(pattern, log).groups()]

    blocks, size = figures(r"usage: (\S+) allocs, \S+ frees, (\S+) bytes")
    assert dowse_json("top", recording)["total"] == amount(size, blocks)
    lost = dowse_json("leaks", recording)["totals"]["definite"]
    assert lost == amount(*figures(r"definitely lost: (\S+) bytes in (\S+) blocks"))
    assert lost["blocks"] == 16


def test_the_verdict_is_the_same_on_one_core_as_on_all():
    Path("a.c").write_text("""#include <stdlib.h>
        void **lists[3];
        int main(void) {
            for (int i = 0; i < 300000; i++) {
                void **node = calloc(3, 8);
                node[2] = lists[i % 3];
                lists[i % 3] = node;
            }
            lists[1] += 1;
            lists[2] = NULL;
        }""")
    program = build(Path("a.c").resolve())
    cores = sorted(os.sched_getaffinity(0))
    for count in {1, len(cores)}:
        check("taskset", "-c", ",".join(map(str, cores[:count])),
              DOWSE, "run", "-o", "it.dowse", program)
        totals = dowse_json("leaks", "it.dowse")["totals"]
        assert {kind: totals[kind]["blocks"] for kind in totals} == {
            "definite": 1, "indirect": 99999, "possible": 100000, "reachable": 100000}
