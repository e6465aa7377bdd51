"""No output says that all is well, and no status is 0, when something could not be checked."""

import gzip
import json
import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recorded import record, text
from support import BUILD, ROOT, build, check, dowse, dowse_json, execute, shared

ALL_CLEAR = re.compile("No memory errors|[Nn]othing (was )?lost|nothing changed|No advice"
                       "|No process stands out|no leaks are possible|ERROR SUMMARY: 0 ")
GAP = "dowse could not check "


@shared
def program(*flags):
    return build("verdict.c", "-w", *flags)


@shared
def recording(mode, *steps):
    dowse(mode, "-o", "it.dowse", "--", program(), *steps)
    return Path("it.dowse").resolve()


@shared
def partial(mode):
    """A sum that has every check of the mode and no finding, though one process was killed."""
    text("merge", "-o", "sum.dowse", recording(mode), recording(mode, "kill"))
    return Path("sum.dowse").resolve()


def sentences(path):
    entries = dowse_json("report", path)["unchecked"]
    assert entries
    return [f"{GAP}{entry['what']}: {entry['why']}." for entry in entries]


def stand_in(*arguments):
    return execute(BUILD / "dowse-valgrind", "--error-exitcode=9", *arguments)


def test_a_whole_check_is_called_clean():
    result = dowse("check", "--error-exitcode", 9, "-o", "it.dowse", "--", program(), "fork")
    assert result.returncode == 0 and GAP not in result.stderr
    assert ALL_CLEAR.findall(result.stderr) == ["", "was ", ""]
    assert dowse_json("report", "it.dowse")["unchecked"] == []


def test_an_error_does_not_hide_that_nothing_was_lost():
    assert "Nothing was lost." in dowse("check", "--", program(), "error").stderr


@pytest.mark.parametrize("command", ["report", "leaks", "errors", "top"])
@pytest.mark.parametrize("path", [lambda: recording("check", "kill"), lambda: partial("check")])
def test_each_report_tells_each_gap_once(command, path):
    said, data = text(command, path()), dowse_json(command, path())
    assert not ALL_CLEAR.search(said)
    assert "SIGKILL" in data["unchecked"][0]["why"]
    for sentence in sentences(path()):
        assert said.count(sentence) == data["warnings"].count(sentence) == 1


def test_advice_and_differences():
    assert "No advice" in text("advice", recording("usage", "idle"))
    assert not ALL_CLEAR.search(text("advice", recording("usage", "idle", "kill")))
    whole, killed = recording("run"), recording("run", "kill")
    assert "nothing changed" in text("diff", whole, whole)
    for sides in (whole, killed), (killed, whole):
        said = text("diff", *sides)
        assert sentences(killed)[0] in said and not ALL_CLEAR.search(said)


def test_a_sum_keeps_the_gaps_of_its_parts():
    killed = recording("check", "kill")
    assert sentences(partial("check")) == sentences(killed)
    assert dowse_json("report", partial("check"), "--process", killed)["unchecked"]
    assert not dowse_json("report", partial("check"), "--process", recording("check"))["unchecked"]


def test_a_sum_of_a_run_and_a_check_has_no_verdict_on_errors():
    said = dowse("merge", "-o", "sum.dowse", recording("run"), recording("check")).stderr
    assert f"{GAP}the memory errors of {recording('run')}" in said and not ALL_CLEAR.search(said)


def test_a_first_release_refuses_only_what_it_would_misread():
    versions = [path.read_bytes()[8] for path in (recording("run"), recording("run", "kill"))]
    assert versions == [1, 2]


@pytest.mark.parametrize("name, cause", [
    ("1-static", "statically linked"), ("1-killed", "SIGKILL"),
    *((f"1-{kind}", None) for kind in ("run", "check", "usage", "calls", "snapshot", "merged"))])
def test_gaps_are_found_in_old_recordings(name, cause):
    path = ROOT / f"tests/recordings/{name}.dowse"
    if cause:
        assert cause in sentences(path)[0] and not ALL_CLEAR.search(text("report", path))
    else:
        assert dowse_json("report", path)["unchecked"] == []


@pytest.mark.parametrize("mode", ["run", "check", "usage"])
@pytest.mark.parametrize("quiet", [[], ["-q"]])
def test_a_gap_in_a_child_fails_the_run(mode, quiet):
    for options, status, count in ([], 9, 1), (["--allow-unchecked"], 0, 1), (
            ["--children", "none"], 0, 0):
        result = dowse(mode, *quiet, "--error-exitcode", 9, *options, "--", program(), "fork",
                       "kill")
        assert (result.returncode, result.stderr.count(GAP)) == (status, count)
        assert not count or not ALL_CLEAR.search(result.stderr)


@pytest.mark.parametrize("before", [[], ["exec"], ["fork", "exec"]])
def test_a_stripped_static_program_fails_the_run(before):
    command = [program(), *before] * bool(before) + [program("-static", "-s")]
    result = dowse("run", "-q", "--error-exitcode", 9, "--", *command)
    assert result.returncode == 9 and GAP in result.stderr and "statically" in result.stderr


def test_a_process_that_outlives_the_first_fails_the_run():
    Path("stay").touch()
    try:
        ours = dowse("run", "--error-exitcode", 9, "--", program(), "linger", "stay")
        theirs = stand_in("--leak-check=no", "--log-file=log", program(), "linger", "stay")
    finally:
        Path("stay").unlink()
    assert ours.returncode == theirs.returncode == 9
    assert GAP in ours.stderr and GAP in Path("log").read_text()


def test_what_is_allowed_or_refused():
    allowing = ["run", "--error-exitcode", 9, "--allow-unchecked"]
    assert dowse(*allowing, "--", program(), "leak").returncode == 9
    assert dowse(*allowing, "--sample", 4096, "--", program()).returncode == 2
    assert dowse("run", "--", program(), "fork", "kill").returncode == 0
    assert dowse("run", "--error-exitcode", 9, "--", program(), "kill").returncode == -9
    assert stand_in(program(), "kill").returncode == -signal.SIGKILL
    assert stand_in("--error-exitcode=256", program(), "error").returncode == 1


@pytest.mark.parametrize("fault", ["leak", "error"])
def test_the_first_process_does_not_speak_for_a_faulty_child(fault):
    said = dowse("check", "--", program(), "fork", fault).stderr
    assert not ALL_CLEAR.search(said.split("Other processes")[0]) and "not the whole run" in said


def test_an_error_before_an_exec_fails_the_run():
    steps = program(), "error", "exec", program()
    for result in (dowse("check", "--error-exitcode", 9, "--", *steps), stand_in(*steps),
                   stand_in("--trace-children=yes", *steps)):
        assert result.returncode == 9
        assert not re.search("No memory errors|ERROR SUMMARY: 0", result.stderr)


def test_many_gaps_stay_readable():
    for result in (dowse("run", "-q", "-o", "it", "--", program(), "kill_many"),
                   stand_in("-q", program(), "kill_many")):
        line, = [line for line in result.stderr.splitlines() if "terminating" not in line]
        assert "and 37 more: " in line
    said = dowse("merge", "-o", "sum", *Path().glob("it.*")).stderr
    assert said.count(GAP) == 1 and len(sentences("sum")) == 40


@pytest.mark.parametrize("options", [[], ["-q"], ["--child-silent-after-fork=yes"]])
@pytest.mark.parametrize("fault", ["leak", "error", "kill"])
def test_the_stand_in_answers_for_every_process(options, fault):
    result = stand_in("--leak-check=full", *options, program(), "fork", fault)
    assert result.returncode == 9 and result.stderr.count(GAP) == (fault == "kill")
    first = re.findall(r"(?m)^==\d+==", result.stderr)[-1]
    said = "".join(re.findall(f"{first}.*\n", result.stderr))
    assert "Warning: " in said and not ALL_CLEAR.search(said)
    assert "-q" in options or "ERROR SUMMARY: 1 errors from 1 contexts" in said


@pytest.mark.parametrize("options, steps, is_told", [
    (["--allow-unchecked"], ["fork", "kill"], True),
    (["--leak-check=no"], ["fork", "kill"], False),
    ([], ["fork", "exec", "/bin/sh", "-c", "kill -9 $$"], False),
    ([], ["exec", "/bin/true"], False)])
def test_the_stand_in_passes_what_the_user_left_out(options, steps, is_told):
    result = stand_in("-q", *options, program(), *steps)
    assert (result.returncode, GAP in result.stderr) == (0, is_told)


def test_the_stand_in_with_a_program_that_it_cannot_watch():
    stripped = program("-static", "-s")
    for command in [stripped], ["--trace-children=yes", program(), "exec", stripped]:
        result = stand_in(*command)
        assert result.returncode == 9 and GAP in result.stderr
        assert not ALL_CLEAR.search(result.stderr) and "in use at exit" not in result.stderr
    assert stand_in("--tool=massif", stripped).returncode == 9


def test_xml_has_an_error_for_a_gap():
    assert stand_in("--xml=yes", "--xml-file=it.xml", program(), "fork", "kill").returncode == 9
    exported = text("export", recording("run", "kill"), "--format", "valgrind-xml")
    for document in Path("it.xml").read_text(), exported:
        root = ElementTree.fromstring(document)
        error, = root.findall("error")
        assert error.findtext("what").startswith(GAP) and error.find("stack/frame") is not None
        assert root.findtext("errorcounts/pair/unique") == error.findtext("unique")


def test_sarif_is_successful_only_if_complete():
    def invocation(path):
        return json.loads(text("export", path, "--format", "sarif"))["runs"][0]["invocations"][0]

    assert invocation(recording("run"))["executionSuccessful"]
    for path in partial("check"), record(program("-static", "-s")):
        assert not invocation(path)["executionSuccessful"]
        assert [note["message"]["text"] for note in invocation(path)["toolExecutionNotifications"]
                if note["level"] == "error"] == sentences(path)


@pytest.mark.parametrize("name, read", [
    ("pprof", lambda: gzip.decompress(Path("out").read_bytes()).decode("latin-1")),
    ("massif", lambda: check("ms_print", "out")),
    ("dhat", lambda: json.loads(Path("out").read_text())["cmd"]),
    ("folded", None), ("hp", None)])
def test_other_exports_carry_the_gap(name, read):
    killed = recording("check", "kill")
    sentence, = sentences(killed)
    assert sentence in dowse("export", killed, "--format", name, "-o", "out").stderr
    assert not read or sentence in read()


def test_the_page(chromium):
    def shown(*paths, view):
        text("html", *paths, "-o", "page.html")
        chromium.open("page.html", f"view={view}")
        assert chromium.errors() == []
        return chromium.texts("main")[0]

    clear = re.compile("No memory errors|every access|all was freed|no such blocks")
    for view in "summary", "errors", "leaks":
        assert clear.search(shown(recording("check"), view=view))
        said = shown(partial("check"), view=view)
        assert said.count(sentences(partial("check"))[0]) == 1 and not clear.search(said)
        assert not chromium.all(".good")
    killed = recording("check", "kill")
    assert sentences(killed)[0] in shown(killed, recording("check"), view="compare")
