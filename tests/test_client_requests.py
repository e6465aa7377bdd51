"""Valgrind's client requests, each beside Valgrind itself; and the pools of dowse.h."""

import os
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from both_valgrinds import STAND_IN, both, log_lines, under
from support import (DOWSE, NEW_VALGRIND, PROGRAMS, ROOT, build, check, dowse, dowse_json, execute,
                     needs_new_valgrind, shared)

MODES = ["run", "check", "usage"]
EVERY_LEAK = ["-q", "--num-callers=3", "--leak-check=full", "--show-leak-kinds=all",
              "--error-exitcode=9"]


@shared
def program(name, *flags):
    return build(f"requests/{name}.c", "-O1", "-w", f"-I{NEW_VALGRIND}/include",
                 f"-I{ROOT}/include", *flags)


def cases_of(name, *left_out):
    cases = re.findall(r"(?m)^CASE\((\w+)\)", (PROGRAMS / f"requests/{name}.c").read_text())
    return [case for case in cases if case not in left_out]


def findings(run):
    """What a log says, less what only words an address outside every block or an allocator's file.
    Valgrind gives a wrapper the name of what it wraps.
    Loss records are numbered alike only if both tools group the frames above main alike."""
    lines = [re.sub(r" \((in dowse|vg_replace_malloc.*|in .*vgpreload.*)\)| \d+ of \d+$"
                    r"|_vgw00000ZU_NONE_", "", line) for line in run.lines()]
    return [line for line in lines if not re.match(
        r"Address 0x is (on|not|in a r)|in frame #|\d+ bytes below|Warning: This report", line)]


def assert_same(*arguments, **options):
    ours, theirs = both(*arguments, **options)
    assert (ours.stdout, findings(ours), ours.status) == (
        theirs.stdout, findings(theirs), theirs.status)
    return ours


def totals(text):
    """The last leak summary."""
    return dict(re.findall(r"(\w+ lost|still reachable): (.*)", text))


@needs_new_valgrind
def test_every_request_of_the_headers_is_known():
    """The compiler works out both sets of numbers, from the headers and from dowse's source."""
    headers = [NEW_VALGRIND / "include/valgrind" / name for name in ("valgrind.h", "memcheck.h")]
    names = {name for header in headers
             for name in re.findall(r"\bVG_USERREQ__(\w+)", header.read_text())}
    probes = ROOT / "src/inside/probes"
    source = (probes / "requests/core.h").read_text() + (
        probes / "check/check_requests.c").read_text()
    known = re.findall(r"#define TOOL_REQUESTS.*|(?s:enum \w+_request \{.*?\};)", source)
    Path("numbers.c").write_text(f'#include "{headers[1]}"\n' + "\n".join(known) + "".join(
        f'\n_Static_assert((int)VG_USERREQ__{name} == (int)REQUEST_{name}, "");' for name in names))
    assert len(names) >= 49
    check("gcc", "-fsyntax-only", "numbers.c")


def test_a_request_that_is_not_served_is_unchecked():
    assert dowse("check", "-o", "it.dowse", program("leaks"), "unknown").stdout == "7\n8\n9\n"
    assert [re.search(r"0x\w+", entry["what"])[0]
            for entry in dowse_json("report", "it.dowse")["unchecked"]] == ["0x4d430063", "0x1999"]


@needs_new_valgrind
@pytest.mark.parametrize("tool", ["memcheck", "callgrind", "cachegrind", "dhat", "massif"])
def test_the_core_serves_every_tool(tool):
    ours = assert_same("-q", f"--tool={tool}", program("core"), "stacks", "identity",
                       "direct_calls", "printing", "new_code", "source_place")
    assert "running 1" in ours.stdout and "one line in two parts" in ours.lines()


@pytest.mark.parametrize("mode, answer", [("check", 1), ("calls", 0), ("usage", 0)])
def test_of_the_commands_only_check_says_that_it_is_valgrind(mode, answer):
    result = dowse(mode, "-q", "-o", "it.dowse", program("core"), "identity", "printing")
    assert f"running {answer}" in result.stdout
    assert bool(re.search(r"(?s)\*\* from here\n.*printing .*core.c", result.stderr)) == answer


def test_a_message_stays_text():
    Path("says.c").write_text("#include <valgrind/valgrind.h>\n"
                              'int main(void) { VALGRIND_PRINTF("<a>\\33[2J\\tb %s\\n", 8); }\n')
    says = build(Path("says.c").resolve(), "-w")
    log = execute(STAND_IN, "-q", says).stderr
    assert "<a>" in log and "\tb" in log and "\33" not in log
    execute(STAND_IN, "--xml=yes", "--xml-file=out.xml", says)
    assert ElementTree.parse("out.xml").findtext("clientmsg/text").startswith("<a>")


@needs_new_valgrind
@pytest.mark.parametrize("tool, stress", [("memcheck", ""), ("memcheck", "single,verify,tiny"),
                                          ("callgrind", ""), ("dhat", "")])
def test_wrapping(tool, stress):
    plugin = program("wrapping", "-DPLUGIN", "-shared", "-fPIC", "-Wl,-soname,libplugin.so")
    ours = assert_same("-q", f"--tool={tool}", program("wrapping", "-lm"), plugin,
                       env=dict(os.environ, DOWSE_ENGINE_STRESS=stress))
    assert ours.stdout.startswith("11 -10 20 20") and "plugin 11 77 1" in ours.stdout


@needs_new_valgrind
@pytest.mark.parametrize("case", cases_of("memory"))
def test_memory(case):
    assert assert_same("-q", "--num-callers=2", program("memory", "-O0"), case).stdout


@needs_new_valgrind
@pytest.mark.parametrize("case", cases_of(
    "pools", "pieces_of_a_mapping", "pool_in_a_global", "trim_through"))
def test_pools(case):
    """Memcheck looks at no pool unless some block of malloc's is live too."""
    assert_same(*EVERY_LEAK, program("pools"), "hold_a_block", case)


@pytest.mark.parametrize("case", ["pieces_of_a_mapping", "pool_in_a_global"])
def test_a_lost_piece_holds_nothing_wherever_it_lies(case):
    """Outside malloc's blocks, Memcheck takes even a lost piece for a root."""
    assert totals(execute(STAND_IN, program("pools"), case).stderr) == {
        "definitely lost": "41 bytes in 2 blocks", "indirectly lost": "119 bytes in 2 blocks",
        "possibly lost": "50 bytes in 1 blocks", "still reachable": "127 bytes in 3 blocks"}


def test_a_piece_is_trimmed_to_the_range():
    dowse("check", "-o", "it.dowse", program("pools"), "trim_through")
    assert [(error["kind"], error["offset"], error["block_size"])
            for error in dowse_json("errors", "it.dowse")["errors"]] == [
        ("underflow", -1, 28), ("overflow", 76, 76)]


def test_forbidden_memory_holds_nothing_without_the_mirror():
    dowse("check", "--no-uninitialised", "-o", "it.dowse", program("pools"),
          "freed_piece_holds_nothing")
    assert dowse_json("leaks", "it.dowse")["totals"]["definite"] == {"bytes": 103, "blocks": 1}


def test_a_piece_is_the_origin_of_its_undefined_bytes():
    dowse("check", "-o", "it.dowse", program("pools"), "zeroed_or_not")
    assert [(error["origin"]["kind"], error["origin"]["stack"][0]["function"])
            for error in dowse_json("errors", "it.dowse")["errors"]] == [
        ("heap", "chunk"), ("heap", "zeroed_or_not")]


def test_errors_of_requests_reach_the_recording_and_suppressions():
    dowse("check", "-o", "names.dowse", program("memory"), "names")
    assert dowse_json("errors", "names.dowse")["errors"][0]["block_name"] == "ring <buffer>"
    assert "which the program calls ring <buffer>" in check(DOWSE, "errors", "names.dowse")
    for name, case, kind in ("pools", "no_such_pool", "Mempool"), ("memory", "heap_ranges", "User"):
        entries = execute(STAND_IN, "-q", "--gen-suppressions=all", program(name), case).stderr
        Path("all.supp").write_text("\n".join(re.findall(r"(?ms)^\{.*?^\}", entries)))
        assert f"Memcheck:{kind}" in entries
        assert not execute(STAND_IN, "-q", "--suppressions=all.supp", program(name), case).stderr


@needs_new_valgrind
@pytest.mark.parametrize("case", cases_of("leaks", "options", "unknown", "forked",
                                          "memory_by_monitor"))
def test_leak_checks(case):
    assert assert_same("-q", "--num-callers=3", "--error-exitcode=9", program("leaks"), case).stdout


@needs_new_valgrind
@pytest.mark.parametrize("case", ["deltas", "forked", "options"])
def test_summaries_of_leak_checks(case):
    Path("large.supp").write_text("{\nlarge\nMemcheck:Leak\nfun:calloc\nfun:lose_large\n}\n")
    environment = dict(os.environ, SUPPRESSIONS=f"--suppressions={Path('large.supp').resolve()}")
    ours, theirs = both("--leak-check=full", program("leaks"), case, env=environment)
    figures = [[line for line in findings(run) if re.search("bytes in .* blocks|^VALGRIND_", line)]
               for run in (ours, theirs)]
    assert (ours.stdout, figures[0]) == (theirs.stdout, figures[1])


@needs_new_valgrind
def test_monitor_commands():
    ours, theirs = both("-q", program("leaks"), "memory_by_monitor")
    assert ours.stdout == theirs.stdout
    assert "00ffff00 000000__\n" in ours.stderr and "00ffff00 000000__\n" in theirs.stderr
    for part in ("is not defined", "inside the variable held", "in the stack of thread",
                 "VALGRIND_MONITOR_COMMAND"):
        assert part in ours.stderr
    assert "lose_large" in ours.stderr and "lose_small" not in ours.stderr


def test_leak_checks_in_xml_and_under_check():
    execute(STAND_IN, "--xml=yes", "--xml-file=out.xml", program("leaks"), "found_again")
    assert [(error.findtext("kind"), error.findtext("xwhat/leakedbytes")) for error in
            ElementTree.parse("out.xml").iter("error")] == [("Leak_DefinitelyLost", "10")]
    result = dowse("check", "--error-exitcode=9", "-o", "it.dowse", program("leaks"), "found_again")
    assert result.returncode == 9 and "10 bytes in 1 block definitely lost" in result.stderr
    assert result.stdout == "bytes 10 0 0 0, blocks 1 0 0 0, errors 1\n"


def test_a_change_of_options_is_the_process_own():
    """The child turns its own leak check off, and the parent must still fail."""
    for command in [STAND_IN, "--leak-check=full"], [DOWSE, "check", "-o", "it.dowse"]:
        result = execute(*command, "-q", "--error-exitcode=9", program("leaks"), "quiet_child")
        assert result.returncode == 9


@needs_new_valgrind
def test_glib():
    flags = check("pkg-config", "--cflags", "--libs", "gobject-2.0").split()
    ours, theirs = both(program("glib", *flags))
    assert (ours.stdout, totals(ours.stderr)) == (theirs.stdout, totals(theirs.stderr))
    assert totals(ours.stderr)["definitely lost"].endswith(" in 20 blocks")


@pytest.mark.parametrize("case", ["small", "large"])
@pytest.mark.parametrize("mode", MODES)
def test_the_pools_of_the_header(mode, case):
    dowse(mode, "--snapshot=exit", "-o", "it.dowse", program("told"), case)
    assert {kind: tuple(amount.values())
            for kind, amount in dowse_json("leaks", "it.dowse")["totals"].items()} == {
        "definite": (48, 1), "indirect": (216, 2), "possible": (0, 0), "reachable": (407, 7)}
    assert "items(->next)*->label: 3 blocks" in check(DOWSE, "why", "it.dowse", "size = 100")
    holders = dowse("holders", "it.dowse")
    assert re.search(r"396 .* items\(->next\)\*", holders.stdout)
    assert ("3 MiB that pools have not" in holders.stdout + holders.stderr) == (case == "large")
    assert "carve" not in check(DOWSE, "top", "it.dowse", "--sort=total")


@pytest.mark.parametrize("mode", MODES)
def test_a_pool_ends_with_its_memory(mode):
    dowse(mode, "-o", "it.dowse", program("told"), "freed_whole")
    assert [amount["bytes"] for amount in dowse_json("leaks", "it.dowse")["totals"].values()] == [
        0, 0, 0, 4096]


def test_pieces_in_a_snapshot():
    dowse("check", "--snapshot=exit", "-o", "it.dowse", program("pools"), "pool_in_malloc")
    path = check(DOWSE, "why", "it.dowse", "size = 101")
    assert "held" in path and "24 B" in path


def test_the_log_of_a_harness_is_empty():
    harness = build(ROOT / "bench/workloads/requests.c", "-O2")
    run = under(STAND_IN, "-q", harness, "harness", "250")
    assert (run.stdout, log_lines(run.stderr)) == ("48 bytes lost\n", [])
