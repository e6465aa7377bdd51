"""What passes between dowse-valgrind and Valgrind: suppressions, summaries and profiles' names."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from both_valgrinds import STAND_IN, both, under
from support import NEW_VALGRIND, PROGRAMS, VALGRIND, build, check, needs_new_valgrind, shared

pytestmark = needs_new_valgrind


@shared
def routines():
    return build("valgrind/routines.c", "-w", "-fno-builtin")


@shared
def mutual():
    return build("valgrind/mutual.c", "-O2")


def suppressing(*entries):
    Path("it.supp").write_text("".join(f"{{\nknown\nMemcheck:{entry}\n}}\n" for entry in entries))
    return "--suppressions=../it.supp"


@pytest.mark.parametrize("writer, reader", [(STAND_IN, VALGRIND), (VALGRIND, STAND_IN)],
                         ids=["ours", "theirs"])
def test_entries_for_a_routines_overflow_serve_the_other_tool(writer, reader):
    flags = "-q", "--error-exitcode=9", "--redzone-size=64", "--partial-loads-ok=no"
    first = under(writer, *flags, "--gen-suppressions=all", routines(), "overflow")
    Path("it.supp").write_text(re.sub(r"(?m)^==.*\n", "", first.stderr))
    second = under(reader, *flags, "--suppressions=../it.supp", routines(), "overflow")
    assert (first.status, second.status, second.stderr) == (9, 0, "")


def test_a_hidden_comparison_has_an_undefined_result():
    ours, theirs = both("-q", "--error-exitcode=9", "--track-origins=yes",
                        suppressing("Cond\nfun:*cmp*"), routines(), "compare")
    assert ours.stdout == theirs.stdout and ours.stdout.count("undefined") == 3
    assert ours.status == theirs.status == 9
    assert ours.lines("Cond|Uninit|.*compare") == theirs.lines("Cond|Uninit|.*compare") != []


@pytest.mark.parametrize("flag, count", [("--leak-check=full", 2), ("--leak-check=summary", 0)])
def test_the_summary_counts_hidden_loss_records(flag, count):
    ours, theirs = both(flag, suppressing("Leak\n...\nfun:leak"), routines(), "leak")
    assert ours.lines("ERROR SUMMARY") == theirs.lines("ERROR SUMMARY") == [
        f"ERROR SUMMARY: 0 errors from 0 contexts (suppressed: {count} from {count})"]


def test_the_summaries_of_the_xml():
    def essence(tool, *flags):
        run = under(tool, *flags, "--xml=yes", "--xml-file=out.xml", "--leak-check=full",
                    suppressing("Leak\nfun:calloc"), routines(), "leak")
        root = ElementTree.fromstring(run.read("out.xml"))
        return [part.tag for part in root], [
            (element.tag, element.text.strip()) for part in root for element in part.iter()
            if re.search("summary|freed|version", part.tag)]

    assert essence(STAND_IN, "--xml-summaries=yes") == essence(VALGRIND)
    assert essence(STAND_IN)[1] == [("protocolversion", "4")]


@pytest.mark.parametrize("tool", ["cachegrind", "callgrind"])
def test_profiles_have_valgrinds_names(tool):
    ours, theirs = (
        set(re.findall(r"(?m)^c?fn=(?:\(\d+\) )?((?:spin|malloc\b(?!@)|leaf).*)", run.read("out")))
        for run in both(f"--tool={tool}", f"--{tool}-out-file=out", mutual()))
    assert ours == theirs and {"malloc", "spin.constprop.0"} <= ours


def test_callgrind_annotate_counts_a_recursion_once():
    run = under(STAND_IN, "--tool=callgrind", "--separate-recs=2", "--callgrind-out-file=out",
                mutual())
    listing = check(NEW_VALGRIND / "bin/callgrind_annotate", "--inclusive=yes", "--auto=no",
                    run.folder / "out", cwd=PROGRAMS)
    (share,) = re.findall(r"\(([\d.]+)%\).*:array\b", listing)
    assert 50 < float(share) < 100
