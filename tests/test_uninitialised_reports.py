"""A use of an uninitialised value is told in every format, with its origin and that one's name."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recorded import child_of, functions, leaks, text
from snapshots import finish, ready, snapshot
from support import BUILD, DOWSE, ROOT, build, dowse, dowse_json, execute, shared

STAND_IN = BUILD / "dowse-valgrind"
LEFT_OUT = "Uninitialised values were not looked for."
WAYS = ["branch", "address", "jump", "argument", "buffer", "size", "check", "local", "marked"]


@shared
def program(*flags):
    return build("origins/uses.c", "-w", "-fno-builtin", *flags)


@shared
def recording(*words):
    """Words that begin with a dash are options, and the others are ways of use."""
    options = [word for word in words if word.startswith("-")]
    dowse("check", "-q", "-o", "it.dowse", *options, "--", program(),
          *(word for word in words if word not in options))
    return Path("it.dowse").resolve()


def errors(path):
    return dowse_json("errors", path)["errors"]


def checked(*command, options=()):
    dowse("check", "-q", "-o", "it.dowse", *options, "--", *command)
    return errors("it.dowse")


def test_the_report_as_it_is_found_and_later():
    result = dowse("check", "--error-exitcode=7", "-o", "it.dowse", "--", program(), "branch")
    report = re.compile(
        r"Uninitialised value decides a branch\n  > should_retry .*uses.c:\d+\n(    .*\n)+"
        r"  It comes from `timeout` of a struct limits, which was never written\. "
        r"Allocated, from malloc:\n  > limits_new .*uses.c:\d+\n")
    assert result.returncode == 7 and len(report.findall(result.stderr)) == 1
    assert report.search(text("errors", "it.dowse"))
    assert re.search(r"Uninitialised value +should_retry", text("report", "it.dowse"))


@pytest.mark.parametrize("way, headline, use, size, called", [
    ("branch", "decides a branch", "branch", None, (None, None, None)),
    ("address", "is used as an address", "address", 8, (None, None, None)),
    ("jump", "is the target of a jump or a call", "jump", 8, (None, None, None)),
    ("argument", "is passed to the system call write, as its count", "argument", 8,
     (None, "write", "count")),
    ("buffer", "is read by the system call write, through its buf", "buffer", 8,
     (None, "write", "buf")),
    ("size", "is passed to malloc, as its size", "argument", 8, ("malloc", None, "size")),
    ("check", "fails a check that the program has asked for", "request", 8, (None, None, None))])
def test_each_use(way, headline, use, size, called):
    error, = errors(recording(way))
    assert f"Uninitialised value {headline}\n" in text("errors", recording(way))
    assert [error[key] for key in ("kind", "use", "access", "size")] == [
        "uninitialised", use, None, size]
    assert (error["routine"], error["system_call"], error["parameter"]) == called
    assert (error["address"] is not None) == (use in ("buffer", "request"))
    origin = error["origin"]
    assert (origin["kind"], origin["type"], origin["allocator"], functions(origin)[0]) == (
        "heap", "struct limits", "malloc", "limits_new")
    assert (origin["name"], origin["offset"]) in (("limits.timeout", 12), ("limits.size", 0))


def test_the_other_origins():
    local, marked = (error["origin"] for error in errors(recording("local", "marked")))
    assert (local["kind"], local["name"], functions(local)) == ("stack", "count", ["use_local"])
    source = (ROOT / "tests/programs/origins/uses.c").read_text().splitlines()
    assert source[local["line"] - 1].strip() == "int count;"
    assert (marked["kind"], marked["name"], functions(marked)[0]) == ("request", None, "use")
    said = text("errors", recording("local", "marked"))
    declared = f"(uses.c:{local['line']})"
    assert f"`count`, a local of use_local {declared}, which was never written" in said
    assert "memory that the program has marked as undefined. Marked:\n  > use " in said


def test_other_errors_have_no_use_and_no_origin():
    error, = errors(ROOT / "tests/recordings/1-check.dowse")
    assert (error["use"], error["origin"]) == (None, None)


def test_without_types_the_origin_is_a_byte_or_a_function():
    heap, stack = (error["origin"] for error in checked(program("-g0"), "branch", "local"))
    assert [(o["name"], functions(o)[0]) for o in (heap, stack)] == [
        (None, "limits_new"), (None, "use_local")]
    said = text("errors", "it.dowse")
    assert "from byte 12 of a block, which" in said and "from a local of use_local, which" in said


def test_a_recording_needs_no_binary():
    path = build("origins/uses.c", "-w")
    checked(path, "branch")
    path.unlink()
    assert errors("it.dowse")[0]["origin"]["name"] == "limits.timeout"


def origins_by_case(path):
    found = {}
    for error in checked(path):
        names = [name.split("::")[-1] for name in functions(error) if name]
        case = next(name for name in names if name.startswith(("heap_", "stack_")))
        assert found.setdefault(case, error["origin"]) is error["origin"]
        assert error["origin"]["kind"] == case.split("_")[0]
    return found


def names(origins):
    return {case: origin["name"] for case, origin in origins.items()}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2"),
    ("gcc", "-O2 -gdwarf-4 -static"), ("clang", "-O2 -fno-omit-frame-pointer")])
def test_names_in_c(compiler, flags):
    found = origins_by_case(build("origins/names.c", "-w", *flags.split(), compiler=compiler))
    assert names(found) == {
        "heap_plain": "limits.timeout", "heap_through_wrapper": "limits.retries",
        "heap_returned": "limits.size", "heap_after_header": "limits.timeout",
        "heap_in_field": "limits.timeout", "heap_in_global": "limits.timeout",
        "heap_nested": "shape.corners[2].y", "heap_padding": None, "heap_union": "shape.extra",
        "heap_bits": "shape.is_filled|is_hidden", "heap_element": "point.y",
        "heap_flexible": "signal_t.samples[5]", "heap_bytes": None, "heap_payload": None,
        "heap_second_argument": None,
        "stack_scalar": "count", "stack_field": "shape.corners[1].x", "stack_padding": "shape",
        "stack_inlined": "ends[1].y", "stack_lent": "lent[1]", "stack_scopes": "second[12]",
        "stack_pushing": "numbers[20]"}
    assert {case for case in found if found[case]["is_padding"]} == {
        "heap_padding", "stack_padding"}
    assert [found[case]["type"] for case in ("heap_padding", "heap_bytes", "heap_payload")] == [
        "struct shape", None, None]
    assert functions(found["stack_inlined"]) == ["measure", "stack_inlined"]
    assert functions(found["stack_lent"]) == ["stack_lent"]
    said = text("errors", "it.dowse", "--limit", "all")
    assert "byte 3 of a struct shape, which is padding" in said
    assert "`y` of a struct point (element 7 of its block)" in said


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_names_in_cxx(compiler, level):
    found = origins_by_case(build("origins/names.cpp", "-w", level, compiler=compiler))
    assert names(found) == {
        "heap_constructed": "app::Job.finished", "heap_inherited": "app::Job.level",
        "heap_in_tail": "app::Job.priority", "heap_new_array": "app::Cell.value",
        "heap_unique": "app::Job.finished", "heap_shared": "app::Job.finished",
        "heap_vector": "app::Cell.value", "heap_map": "app::Cell.value",
        "stack_array": "cells[1].value"}
    assert [found[case]["element"] for case in ("heap_new_array", "heap_vector", "heap_map")] == [
        3, 2, None]


@pytest.mark.parametrize("level", [0, 2])
def test_names_in_rust(level):
    found = origins_by_case(build("origins/names.rs", f"-Copt-level={level}"))
    assert names(found) == {
        "heap_box": "names::Limits.timeout", "heap_rc": "names::Limits.timeout",
        "heap_vec": "names::Limits.timeout", "stack_local": "limits.timeout"}
    assert found["heap_vec"]["element"] == 2


def test_leaving_them_out_is_said_and_is_no_gap():
    result = dowse("check", "--no-uninitialised", "--error-exitcode=7", "-o", "it.dowse", "--",
                   program(), *WAYS)
    assert result.returncode == 0 and f"No memory errors were found.\n{LEFT_OUT}" in result.stderr
    report = dowse_json("report", "it.dowse")
    assert [report[key] for key in ("unchecked", "uninitialised_checked", "full_blocks")] == [
        [], False, None]
    for words in ["errors"], ["export", "--format=sarif"], ["export", "--format=valgrind-xml"]:
        assert LEFT_OUT in text(*words, "it.dowse") and LEFT_OUT not in text(*words, recording())


def test_the_counts_of_blocks():
    report = dowse_json("report", recording("branch"))
    assert report["uninitialised_checked"]
    assert 0 < report["full_blocks"] < report["translated_blocks"]


def test_only_such_an_error_needs_the_new_format():
    text("merge", "-o", "clean.dowse", recording(), recording("--no-uninitialised"))
    text("merge", "-o", "sum.dowse", recording(), recording("branch"))
    paths = recording(), recording("branch"), Path("clean.dowse"), Path("sum.dowse")
    assert [path.read_bytes()[8] for path in paths] == [1, 3, 2, 3]
    assert [dowse_json("report", path)["uninitialised_checked"] for path in paths] == [
        True, True, False, True]


def test_merging():
    text("merge", "-o", "sum.dowse", recording("branch"), recording("local", "branch"))
    assert [(e["origin"]["name"], functions(e["origin"])[0], e["count"])
            for e in errors("sum.dowse")] == [
        ("limits.timeout", "limits_new", 2), ("count", "use_local", 1)]


def test_sarif():
    run, = json.loads(text("export", recording("branch"), "--format", "sarif"))["runs"]
    result, = run["results"]
    assert result["ruleId"] == "uninitialised" and result["message"]["text"] == (
        "Uninitialised value decides a branch. "
        "It comes from `timeout` of a struct limits, which was never written.")
    assert "uninitialised" in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert [stack["message"]["text"] for stack in result["stacks"]] == ["The error", "Allocated"]


def test_the_page(chromium):
    def shown(path):
        text("html", path, "-o", "page.html")
        chromium.open("page.html", "view=errors")
        assert chromium.errors() == []
        return chromium.texts("main")[0]

    said = shown(recording("branch"))
    assert all(part in said for part in ("decides a branch", "`timeout` of a struct", "limits_new"))
    assert LEFT_OUT in shown(recording("--no-uninitialised"))


def test_the_xml_says_what_memchecks_does():
    def brief(root):
        return [(error.findtext("kind"), error.findtext("what"), error.findall("auxwhat")[-1].text,
                 error.findall("stack")[-1].findtext("frame/fn"))
                for error in root.findall("error")]

    def reported(tool):
        execute(tool, "--xml=yes", "--xml-file=out.xml", "--track-origins=yes", program(), *WAYS)
        return brief(ElementTree.parse("out.xml").getroot())

    ours = reported(STAND_IN)
    assert len(ours) == len(WAYS) and set(ours) == set(reported("valgrind"))
    exported = text("export", recording(*WAYS), "--format", "valgrind-xml")
    assert brief(ElementTree.fromstring(exported)) == ours


def test_the_flags_of_the_stand_in():
    def said(*options):
        result = execute(STAND_IN, "--error-exitcode=9", *options, program(), "branch")
        return result.returncode, re.findall("Conditional jump|was created by a heap allocation"
                                             "|Use --track-origins", result.stderr)

    assert said("--expensive-definedness-checks=yes") == said("--track-origins=no") == (
        9, ["Conditional jump", "Use --track-origins"])
    assert said("--track-origins=yes") == (
        9, ["Conditional jump", "was created by a heap allocation"])
    assert said("--undef-value-errors=no") == (0, [])


@pytest.mark.parametrize("maker, reader", [
    ([DOWSE, "check", "-q"], [DOWSE, "check", "-q"]), ([DOWSE, "check", "-q"], ["valgrind", "-q"]),
    (["valgrind", "-q"], [STAND_IN, "-q"])])
def test_generated_suppressions(maker, reader):
    printed = execute(*maker, "--gen-suppressions=all", program(), *WAYS).stderr
    entries = re.findall(r"(?ms)^\{$.*?^\}\n", printed)
    assert {re.search("Memcheck:(.*)", entry)[1] for entry in entries} == {
        "Cond", "Value8", "Param", "User"}
    Path("all.supp").write_text("".join(entries))
    result = execute(*reader, "--error-exitcode=9", "--suppressions=all.supp", program(), *WAYS)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("kind, hidden", [
    ("Cond", {"branch"}), ("Value0", {"branch"}), ("Value8", {"address", "jump"}),
    ("Value4", set()), ("Addr8", set()), ("Param\nwrite(buf)", {"buffer"}),
    ("Param\nwrite(count)", {"argument"}), ("User", {"request"})])
def test_an_entry_hides_only_its_kind(kind, hidden):
    Path("one.supp").write_text(f"{{\nname\nMemcheck:{kind}\n...\nfun:use\n}}\n")
    left = checked(program(), "branch", "address", "jump", "argument", "buffer", "check",
                   options=["--suppressions=one.supp"])
    assert {error["use"] for error in left} == {
        "branch", "address", "jump", "argument", "buffer", "request"} - hidden


def lost(path):
    return sorted(record["bytes"] for record in leaks(path, "definite"))


def test_undefined_words_hold_nothing():
    path = build("origins/stale.c", "-w")
    assert checked(path, options=["--snapshot=exit"]) == []
    assert lost("it.dowse") == lost("it.dowse@1") == [444, 555, 666]
    checked(path, options=["--no-uninitialised"])
    assert not {444, 555} & set(lost("it.dowse"))


def test_nor_in_a_snapshot_of_the_running_process():
    with ready(DOWSE, "check", "-q", "-o", "run.dowse", "--", build("origins/stale.c", "-w"),
               "wait") as process:
        assert lost(snapshot(child_of(process))) == [444, 555, 666]
        assert finish(process) == 0
