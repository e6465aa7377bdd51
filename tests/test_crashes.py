"""Every fatal signal gets a stack and a cause, and the program dies as it would alone."""

import json
import re
import signal
from pathlib import Path

import pytest
from recorded import functions, text
from support import DOWSE, build, check, dowse, dowse_json, execute, shared

# For each function of crashes.c: the cause, the access, and words of the explanation.
CRASHES = {
    "null_read": ("null-pointer", "read", "read from 0x10, through a null pointer"),
    "null_write": ("null-pointer", "write", "wrote to 0x0,"),
    "null_call": ("null-pointer", "execute", "called 0x0, through a null function pointer"),
    "null_string": ("null-pointer", "read", "read from 0x0,"),
    "unmapped": ("wild-address", "read", "0x7000dead0000, where nothing is mapped"),
    "impossible": ("wild-address", "write", "0x4141414141414141, which cannot be an address"),
    "impossible_call": ("wild-address", "execute", "called 0x4141414141414141"),
    "literal": ("read-only", "write", "the string literals and other constants of crashes"),
    "constant": ("read-only", "write", "`table`"),
    "guarded": ("protected", "read", "an anonymous mapping"),
    "data_call": ("executed-data", "execute", "`not_code`"),
    "beyond_file": ("beyond-file", "read", "byte 0 of /memfd:empty"),
    "misaligned": ("misaligned", "write", "needs a multiple of 16"),
    "divide": ("division-by-zero", None, "divided an integer by zero"),
    "divide_least": ("arithmetic", None, "does not fit"),
    "divide_float": ("division-by-zero", None, "Floating-point"),
    "trap": ("illegal-instruction", None, "ud2"),
    "privileged": ("illegal-instruction", None, "hlt"),
    "breakpoint": ("breakpoint", None, "breakpoint"),
    "aborts": ("abort", None, "It called abort."),
    "asserts": ("assertion", None, "assertion"),
    "smash": ("canary", None, "canary"),
    "fortified": ("fortify", None, "_FORTIFY_SOURCE"),
    "raises": ("signal", None, "It sent itself"),
    "alarmed": ("signal", None, "timer"),
    "broken_pipe": ("signal", None, "nobody reads"),
    "killed": ("signal", None, "assassin (pid"),
    "large_frame": ("stack-exhausted", "write", "That of large_frame alone takes 64.0 MiB"),
}
FEW = ["null_write", "null_call", "asserts", "killed"]
EIGHT_MEGABYTES = ["prlimit", "--stack=8388608", "--core=0"]


@shared
def crashes(*flags):
    return build("crashes/crashes.c", "-w", "-fstack-protector-strong", "-lm", *flags)


@shared
def terminates(compiler="g++", *flags):
    return build("crashes/terminates.cpp", *flags, compiler=compiler)


@shared
def rust():
    return build("crashes/rust.rs")


def die(mode, *command, limits=EIGHT_MEGABYTES):
    """The report of a command that must end as it does alone, and what dowse printed."""
    alone = execute(*limits, *command)
    result = execute(*limits, DOWSE, mode, "--children=none" if mode != "calls" else "--wait",
                     "-o", "it.dowse", "--", *command)
    assert (result.returncode, result.stdout) == (alone.returncode, alone.stdout)
    return dowse_json("report", "it.dowse"), result.stderr


def marked(summary):
    return re.search(r"^  > (\S+)", summary.split("was killed by")[1], re.M)[1]


def assert_explained(name, report, summary):
    (crash,) = report["crashes"]
    cause, access, words = CRASHES[name]
    assert (crash["cause"], crash["access"]) == (cause, access)
    assert words in crash["explanation"] and words in summary
    assert marked(summary) == name
    assert name in [frame["function"] for frame in report["ending_stack"]]
    assert crash["signal"] == report["process"]["signal"]
    assert cause == "signal" or "No memory errors" not in summary
    return crash


@pytest.mark.parametrize("mode, name", [
    *((mode, name) for mode in ("run", "check") for name in CRASHES),
    *((mode, name) for mode in ("usage", "calls") for name in FEW)])
def test_the_cause_and_the_stack(mode, name):
    crash = assert_explained(name, *die(mode, crashes(), name))
    assert crash["thread"] == 1
    assert name == "smash" or ("main" in functions(crash) and crash["stack_end"] == "complete")


@pytest.mark.parametrize("mode, flags", [("run", ["-O2"]), ("check", ["-O2", "-static"])])
@pytest.mark.parametrize("name", ["null_call", "literal", "aborts", "asserts", "smash"])
def test_optimised_and_static_programs(mode, flags, name):
    assert_explained(name, *die(mode, crashes(*flags), name))


@pytest.mark.parametrize("mode", ["run", "check"])
@pytest.mark.parametrize("handler", ["reraises", "aborts", "resets"])
@pytest.mark.parametrize("name", ["null_write", "beyond_file", "divide"])
def test_a_crash_handler_does_not_hide_the_cause(mode, handler, name):
    crash = assert_explained(name, *die(mode, crashes(), name, handler))
    assert functions(crash)[0] == name
    assert ("Its handler" in crash["explanation"]) == (handler != "resets")


@pytest.mark.parametrize("mode", ["run", "check"])
@pytest.mark.parametrize("where, entry", [([], "main"), (["thread"], "in_thread"),
                                          (["aborts"], "main")])
def test_a_recursion_is_folded(mode, where, entry):
    report, summary = die(mode, crashes(), "recurse", *where)
    (crash,) = report["crashes"]
    recursion = crash["recursion"]
    assert crash["cause"] == "stack-exhausted" and recursion["function"] in ("ping", "pong")
    assert 8 << 20 > recursion["calls"] * 240 > 6 << 20
    assert [frame["function"] for frame in recursion["callers"]].count(entry) == 1
    assert crash["thread_name"] == ("worker" if "thread" in where else "crashes")
    explained = summary.split("was killed by")[1]
    assert f"is on the stack {recursion['calls']:,} times" in explained
    assert len(re.findall(r"^  [> ] p[io]ng  ", explained, re.M)) <= 3
    if mode == "check":
        (error,) = dowse_json("errors", "it.dowse")["errors"]
        assert error["kind"] == "stack-exhausted"


@pytest.mark.parametrize("name, detail", [("smash", "canary"), ("fortified", "fortify")])
@pytest.mark.parametrize("sees_overflow", [True, False])
def test_an_abort_that_is_caught_is_still_an_error(name, detail, sees_overflow):
    options = [] if sees_overflow else ["--no-bounds"]
    result = dowse("check", "--error-exitcode=9", "-o", "it.dowse", *options, crashes(), name,
                   "exits")
    assert "detected ***" in result.stderr and "No memory errors" not in result.stderr
    (error,) = dowse_json("errors", "it.dowse")["errors"]
    assert (result.returncode, error["kind"]) == (9, "overflow") and name in functions(error)
    assert error["detail"] == (None if sees_overflow else detail)


def test_a_fault_whose_signal_is_blocked():
    assert_explained("null_write", *die("check", crashes(), "null_write", "blocked"))
    report, summary = die("run", crashes(), "null_write", "blocked")
    assert report["ending_stack"] is None and "did not see the signal arrive" in summary


def test_glibc_finds_its_heap_damaged():
    report, summary = die("run", crashes(), "frees_twice")
    (crash,) = report["crashes"]
    assert (crash["cause"], marked(summary)) == ("heap-corrupted", "frees_twice")
    assert "double free" in crash["message"]


def test_a_write_to_a_literal_is_not_called_a_dangling_pointer():
    _, summary = die("check", crashes(), "literal")
    assert "is in read-only memory" in summary and "lately freed" not in summary


@pytest.mark.parametrize("mode, way, function, cause, words, message", [
    *((mode, "sell", "sell()", "uncaught-exception", "type shop::SoldOut ", "no more tea")
      for mode in ("run", "check", "calls")),
    ("run", "in_thread", "sell()", "uncaught-exception", "type shop::SoldOut ", "no more tea"),
    ("run", "promise", "promise()", "uncaught-exception", "type shop::SoldOut ", "no more tea"),
    ("run", "throw_again", "throw_again()", "uncaught-exception", "SoldOut", "no more tea"),
    ("run", "throw_number", "throw_number()", "uncaught-exception", "type int ", ""),
    ("run", "look_up", "look_up()", "uncaught-exception", "std::out_of_range", "which is 3"),
    ("run", "forget_thread", "forget_thread()", "terminate", "std::terminate", ""),
    ("check", "call_pure", "Shape::measure()", "terminate", "pure virtual", "")])
def test_the_ways_to_terminate(mode, way, function, cause, words, message):
    (crash,) = die(mode, terminates(), way)[0]["crashes"]
    assert crash["cause"] == cause and words in crash["explanation"]
    assert function in functions(crash)
    assert message in crash["message"] if message else crash["message"] is None


@pytest.mark.parametrize("mode", ["run", "check"])
def test_destructors_that_recurse(mode):
    report, summary = die(mode, terminates(), "drop_list", limits=["prlimit", "--stack=1000000"])
    (crash,) = report["crashes"]
    assert "drop_list()" in [frame["function"] for frame in crash["recursion"]["callers"]]
    assert "drop_list()" in summary.split("recursion: ")[-1]


@pytest.mark.parametrize("mode", ["run", "check"])
@pytest.mark.parametrize("way, thread", [("descend", "rust"), ("in_thread", "digger")])
def test_rust_runs_out_of_stack(mode, way, thread):
    report, summary = die(mode, rust(), way)
    (crash,) = report["crashes"]
    assert (crash["cause"], crash["signal"], crash["thread_name"], marked(summary)) == (
        "stack-exhausted", signal.SIGABRT, thread, "rust::descend")
    assert crash["recursion"]["function"] == "rust::descend"
    assert "has overflowed its stack" in summary
    assert report["error_count"] == (1 if mode == "check" else None)


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_rust_panic_that_aborts(mode):
    report, summary = die(mode, rust(), "cannot_unwind")
    assert (report["crashes"][0]["cause"], marked(summary)) == ("panic", "rust::cannot_unwind")


def test_rust_layouts():
    dowse("check", "-q", "-o", "it.dowse", rust(), "wrong_layouts")
    errors = dowse_json("errors", "it.dowse")["errors"]
    assert [(e["kind"], e["routine"], e["detail"], e["argument"], e["block_size"])
            for e in errors] == [("mismatch", "dealloc", "size", 16, 64),
                                 ("mismatch", "dealloc", "alignment", 8, 256),
                                 ("mismatch", "realloc", "size", 24, 40),
                                 ("mismatch", "realloc", "size", 32, 64)]
    check(DOWSE, "check", "-q", "--error-exitcode=9", rust(), "right_layouts")


def test_the_stack_is_that_of_gdb():
    command = [crashes("-O2"), "null_read", "thread"]
    trace = execute("gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "--args", *command).stdout
    expected = re.findall(r"^#\d+ .*?(\w+) \(.* at \S*crashes\.c:(\d+)$", trace, re.M)
    stack = die("run", *command)[0]["ending_stack"]
    assert len(expected) == 2
    assert [(frame["function"], str(frame["line"])) for frame in stack[:2]] == expected


def test_a_program_that_exits_has_no_crash():
    report, _ = die("run", "true")
    assert (report["ending_stack"], report["crashes"]) == (None, [])
    assert dowse("errors", "it.dowse").returncode != 0


def test_every_output_has_the_crash():
    die("run", crashes(), "null_write")
    Path("it.dowse").rename("other.dowse")
    report, _ = die("run", crashes(), "asserts")
    assert re.search(r"Assertion `zero == 1 && .*' failed.$", report["crashes"][0]["message"])
    assert "Failed assertion" in text("errors", "it.dowse")
    listed = dowse_json("errors", "it.dowse")
    assert (listed["errors"], listed["crashes"]) == (None, report["crashes"])
    text("export", "it.dowse", "--format", "sarif", "-o", "it.sarif")
    (result,) = json.loads(Path("it.sarif").read_text())["runs"][0]["results"]
    (place,) = result["locations"][0]["logicalLocations"]
    assert (result["ruleId"], place["fullyQualifiedName"]) == ("crash", "asserts")
    text("merge", "it.dowse", "other.dowse", "-o", "both.dowse")
    merged = dowse_json("report", "both.dowse")
    assert [crash["cause"] for crash in merged["crashes"]] == ["assertion", "null-pointer"]
    assert dowse_json("report", "both.dowse", "--process", "other.dowse")["ending_stack"][0][
        "function"] == "null_write"


def test_the_crash_of_a_child_is_in_its_line():
    result = dowse("run", "-o", "it.dowse", "sh", "-c", f"{crashes()} divide; true")
    assert result.returncode == 0 and "crashed: Division by zero" in result.stderr


def test_the_page_shows_the_crash(chromium):
    die("check", crashes(), "asserts")
    text("html", "it.dowse", "-o", "page.html")
    chromium.open("page.html")
    record = chromium.texts("article.record")[0]
    assert "Failed assertion" in record and "<b>" in record and "asserts" in record
    assert "none was seen before the crash" in "".join(chromium.texts(".card"))
    assert chromium.errors() == []
