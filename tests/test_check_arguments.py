"""`dowse check` on wrong sizes, alignments and overlaps, and what it says of fields and threads."""

import re
from pathlib import Path

import pytest
from recorded import functions, text
from support import (BUILD, DOWSE, VALGRIND, build, check, dowse, dowse_json, execute,
                     needs_new_valgrind, shared)

EXPECTED = {
    "base_class": ("mismatch", "size", "delete", 4),
    "array_size": ("mismatch", "size", "delete[]", 10),
    "aligned_size": ("mismatch", "size", "delete", 32),
    "no_alignment": ("mismatch", "alignment", "delete", 0),
    "other_alignment": ("mismatch", "alignment", "delete[]", 32),
    "needless_alignment": ("mismatch", "alignment", "delete", 8),
    "negative_malloc": ("bad-argument", "negative-size", "malloc", -3),
    "negative_realloc": ("bad-argument", "negative-size", "realloc", -3),
    "negative_new": ("bad-argument", "negative-size", "new", -3),
    "odd_memalign": ("bad-argument", "bad-alignment", "memalign", 24),
    "small_posix_memalign": ("bad-argument", "bad-alignment", "posix_memalign", 4),
    "overlap_strncat": ("overlap", None, "strncat", None),
    "overlap_strncpy": ("overlap", None, "strncpy", None),
    "overlap_strcpy": ("overlap", None, "strcpy", None),
    "negative_calloc": ("bad-argument", "negative-size", "calloc", -3),
    "overlap_wcsncat": ("overlap", None, "wcsncat", None),
    "overlap_fortified": ("overlap", None, "__strncat_chk", None),
}
SEEN_BY_MEMCHECK = 14


@shared
def arguments(*flags):
    return build("check/arguments.cpp", "-std=c++17", "-w", "-fno-builtin", *flags)


def errors_of(*command):
    result = dowse("check", "-q", "-o", "it.dowse", "--", *command)
    return dowse_json("errors", "it.dowse")["errors"], result


def brief(error):
    """Up to glibc 2.37, memalign and aligned_alloc are one function."""
    routine = error["routine"].replace("aligned_alloc", "memalign")
    return error["kind"], error["detail"], routine, error["argument"]


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_each_wrong_argument_is_reported_once(flags):
    errors, result = errors_of(arguments(*flags))
    assert result.returncode == 0
    assert [(functions(e)[0], brief(e), e["count"]) for e in errors] == [
        (name, expected, 1) for name, expected in EXPECTED.items()]
    assert "delete is given a size of 4 for a block of 104 bytes" in result.stderr
    assert "no virtual destructor" in result.stderr


@needs_new_valgrind
def test_memcheck_has_the_same_words_and_suppressions():
    def headlines(log):
        found = re.findall(r"^==\d+== ((?:Mismatched|Argument|Invalid|Source).*)", log, re.M)
        return [re.sub(r"\(0x.*", "", line).replace("new[][/", "new[]/") for line in found]

    theirs = execute(VALGRIND, "-q", "--gen-suppressions=all", arguments()).stderr
    ours = execute(BUILD / "dowse-valgrind", "-q", arguments()).stderr
    assert len(headlines(theirs)) >= SEEN_BY_MEMCHECK
    assert headlines(ours)[:SEEN_BY_MEMCHECK] == headlines(theirs)[:SEEN_BY_MEMCHECK]
    Path("theirs.supp").write_text("".join(re.findall(r"^\{.*?^\}\n", theirs, re.M | re.S)))
    dowse("check", "-q", "--suppressions=theirs.supp", "-o", "it.dowse", arguments())
    left = {functions(error)[0] for error in dowse_json("errors", "it.dowse")["errors"]}
    assert left <= set(list(EXPECTED)[SEEN_BY_MEMCHECK:])


def test_generated_suppressions_hide_them_all():
    log = dowse("check", "-q", "--gen-suppressions", arguments()).stderr
    Path("own.supp").write_text("".join(re.findall(r"^\{.*?^\}\n", log, re.M | re.S)))
    check(DOWSE, "check", "-q", "--suppressions=own.supp", "--error-exitcode=9", arguments())


def test_the_releases_of_c23_and_a_routine_with_a_negative_size():
    program = build("check/sized_free.c", "-w", "-fno-builtin")
    assert [brief(error) for error in errors_of(program)[0]] == [
        ("mismatch", "size", "free_sized", 8), ("mismatch", "alignment", "free_aligned_sized", 32)]
    first = errors_of(program, "memset")[0][0]
    assert (brief(first), first["count"]) == (("bad-argument", "negative-size", "memset", -2), 1)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_fields_threads_and_the_users_frame(compiler):
    program = build("check/fields_and_threads.c", "-O1", "-D_FORTIFY_SOURCE=2", compiler=compiler)
    (stale, beyond, filled, stored), result = errors_of(program)
    assert (stale["field"], stale["object"]["name"]) == ("account.loans.limit",) * 2
    assert [stale[f"{who}thread_name"] for who in ("allocated_", "freed_", "")] == [
        "opener", "closer", "audit\033[2J"]
    assert (beyond["field"], beyond["element"], filled["field"]) == ("account.loans.count", 3, None)
    assert functions(stored)[0] == ("_mm_storeu_si128" if compiler == "gcc" else "overrun")
    for report in result.stderr, text("errors", "it.dowse"):
        assert "\033" not in report and "That is the field `account.loans.limit`." in report
        assert re.search(r'in thread \d "audit.*Freed by free in thread \d "closer".*'
                         r'Allocated in thread \d "opener"', report, re.S)
        assert set(re.findall(r"^  > (\w+)", report, re.M)) == {
            "audit", "close_account", "open_account", "overrun"}
    assert len(re.findall(r"Heap overflow +overrun ", text("report", "it.dowse"))) == 3
