"""Suppression files, with Valgrind and LeakSanitizer as the judges of what an entry hides."""

import os
import re
from pathlib import Path

import pytest
from recorded import record, text
from support import build, dowse, dowse_json, execute, shared

INLINED, ARRAY, COPY, OBJECT, GROWN, ALIGNED, KEPT = 1, 2, 4, 8, 16, 256, 512
LOST = INLINED + ARRAY + COPY + OBJECT + GROWN + ALIGNED
SHIPPED = [
    "/usr/libexec/valgrind/default.supp", "/usr/lib/valgrind/debian.supp",
    "/usr/lib/valgrind/ncurses.supp", "/usr/lib/valgrind/python3.supp",
    "/usr/share/glib-2.0/valgrind/glib.supp", "/usr/share/openmpi/openmpi-valgrind.supp",
]


@shared
def program():
    return build("suppress_leaks.cpp", "-O1")


@shared
def recording():
    return record(program(), name="leaks.dowse")


def entry(*lines, name="it", kind="Memcheck:Leak"):
    return "\n".join(["{", name, kind, *lines, "}", ""])


def apply(content):
    Path("it.supp").write_bytes(content.encode())
    return dowse_json("leaks", recording(), "--suppressions", "it.supp")


def valgrind(*options):
    return execute("valgrind", "--undef-value-errors=no", "--leak-check=full",
                   "--show-leak-kinds=all", *options, program()).stderr


# No two of these hide the same block, so that one run of Valgrind judges them all.
ENTRIES = {
    "inlined": (["fun:malloc", "fun:make", "fun:_ZN3app12lose_inlinedEi"], INLINED),
    "inlined frame left out": (["fun:malloc", "fun:_ZN3app12lose_inlinedEi"], 0),
    "not from the allocator": (["fun:strdup", "fun:lose_copy"], 0),
    "too long": (["fun:malloc", "fun:strdup", "fun:lose_copy", "fun:outer", "fun:absent"], 0),
    "part of a name": (["...", "fun:lose"], 0),
    "brackets are plain": (["...", "fun:lose_[a-z]*"], 0),
    "gaps": (["...", "obj:*/libc.so*", "...", "fun:ou?er", "...", "fun:main"], COPY),
    "nothrow": (["fun:_ZnamRKSt9nothrow_t", "fun:*lose_array*"], ARRAY),
    "another allocator": (["fun:malloc", "fun:*lose_object*"], 0),
    "another line": (["fun:_Znwm", "src:suppress_leaks.cpp:1"], 0),
    "source": (["obj:*/vgpreload_memcheck*", "src:suppress_leaks.cpp:28"], OBJECT),
    "first realloc": (["fun:malloc", "fun:lose_grown"], GROWN),
    "two frames": (["fun:memalign", "fun:posix_memalign", "fun:lose_aligned"], ALIGNED),
    "another kind": (["match-leak-kinds: definite,possible", "fun:calloc", "fun:keep"], 0),
    "no kind": (["match-leak-kinds: none", "...", "fun:main"], 0),
    "kind": (["match-leak-kinds: indirect,reachable", "fun:calloc", "fun:keep"], KEPT),
}
ALL_ENTRIES = "".join(entry(*lines, name=name) for name, (lines, _) in ENTRIES.items())
# Two of those stacks as Valgrind 3.24 has them. Each version heeds only its own spelling.
LATER_ENTRIES = (entry("fun:realloc", "fun:lose_grown", name="first realloc")
                 + entry("fun:posix_memalign", "fun:lose_aligned", name="two frames"))


def hidden_by_name(result):
    return {row["name"]: row["leaks"]["bytes"] for row in result["suppressions"]}


def test_entries_hide_what_they_do_in_valgrind():
    expected = {name: size for name, (_, size) in ENTRIES.items()}
    result = apply(ALL_ENTRIES)
    assert hidden_by_name(result) == expected
    assert result["totals"]["definite"]["blocks"] == 0
    assert result["suppressed"] == {"bytes": LOST + KEPT, "blocks": 7}
    assert hidden_by_name(apply(LATER_ENTRIES)) == {"first realloc": GROWN, "two frames": ALIGNED}
    Path("it.supp").write_text(ALL_ENTRIES + LATER_ENTRIES)
    used = re.findall(r"used_suppression: +\d+ (.*) it.supp:\d+ suppressed: (\d+) bytes",
                      valgrind("-s", "--suppressions=it.supp"))
    assert {name: int(size) for name, size in used} == {n: s for n, s in expected.items() if s}


def test_what_valgrind_generates_hides_every_leak():
    log = valgrind("-q", "--gen-suppressions=all")
    result = apply("".join(line for line in log.splitlines(True) if not line.startswith("==")))
    assert result["suppressed"]["bytes"] == LOST + KEPT


def test_generated_entries_work_in_both_tools():
    entries = text("leaks", recording(), "--gen-suppressions")
    assert sorted(row["leaks"]["bytes"] for row in apply(entries)["suppressions"]) == [
        0, INLINED, ARRAY, COPY, OBJECT, GROWN, ALIGNED]
    summary = valgrind("--suppressions=it.supp")
    assert "definitely lost: 0 bytes" in summary and f"suppressed: {LOST} bytes" in summary
    live = dowse("run", "-q", "-o", "it.dowse", "--gen-suppressions=all", "--", program()).stderr
    assert sorted(live.splitlines()) == sorted(entries.splitlines())


def test_a_generated_entry_hides_only_its_own_stack():
    entries = text("leaks", recording(), "--gen-suppressions", "--where", "site = lose_grown")
    assert "..." not in entries and apply(entries)["suppressed"]["bytes"] == GROWN


def test_an_inlined_function_that_valgrind_could_not_name():
    hidden = apply(entry("fun:malloc", "fun:UnknownInlinedFun", "fun:_ZN3app*"))["suppressed"]
    assert hidden["bytes"] == INLINED


@pytest.mark.parametrize("pattern, size", [
    ("lose_copy", COPY), ("^outer$", COPY), ("^oute$", 0), ("app::lose_*(int)", INLINED + ARRAY),
    ("Box<int>::make", INLINED), ("operator new[]", ARRAY), ("absent", 0),
])
def test_leak_sanitizer_lines(pattern, size):
    assert apply(f"# why\n\nleak:{pattern}\n")["suppressed"]["bytes"] == size


def test_a_line_hides_what_it_does_in_leak_sanitizer():
    result = apply("leak:^outer$\nleak:app::lose_*(int)\nleak:lose_aligned\nleak:absent\n")
    log = execute(build("suppress_leaks.cpp", "-O1", "-fsanitize=leak"), env={
        **os.environ, "LSAN_OPTIONS": "suppressions=it.supp:fast_unwind_on_malloc=0"}).stderr
    if "Suppressions used" not in log:
        pytest.skip(f"LeakSanitizer cannot run here: {log[:200]}")
    used = {f"leak:{name}": int(size)
            for size, name in re.findall(r"^ +\d+ +(\d+) (.+)", log, re.M)}
    assert used == {name: size for name, size in hidden_by_name(result).items() if size}


def test_a_line_matches_files_and_modules():
    assert apply("leak:/suppress_leaks.cpp")["suppressed"]["bytes"] == LOST + KEPT
    assert apply("leak:libstdc++.so")["suppressed"]["bytes"] > 70000


def test_a_run_stores_them_and_its_status_honours_them():
    def run(*files):
        options = [word for file in files for word in ("--suppressions", file)]
        return dowse("run", "-o", "it.dowse", "--error-exitcode", "9", *options, "--", program())

    Path("some.supp").write_text("leak:app::\n")
    Path("rest.supp").write_text(entry("...", "fun:lose_*"))
    assert run("some.supp").returncode == 9
    result = run("some.supp", "rest.supp")
    assert result.returncode == 0
    assert "11 bytes in 3 blocks  leak:app::  some.supp:1" in result.stderr
    os.remove("some.supp")
    stored = dowse_json("report", "it.dowse")
    assert stored["leaks"]["definite"]["bytes"] == 0 and stored["suppressed"]["bytes"] == LOST
    again = dowse_json("leaks", "it.dowse", "--suppressions", "rest.supp")
    assert again["suppressions"] == stored["suppressions"]
    restored = dowse_json("leaks", "it.dowse", "--no-suppressions")
    assert restored["totals"]["definite"]["bytes"] == LOST and not restored["suppressions"]
    text("merge", "-q", "-o", "twice.dowse", "it.dowse", "it.dowse")
    assert hidden_by_name(dowse_json("leaks", "twice.dowse")) == {"leak:app::": 22, "it": 552}


def test_they_apply_to_a_snapshot():
    text("run", "-q", "-o", "it.dowse", "--snapshot", "exit", "--", program())
    Path("it.supp").write_text("leak:app::\n")
    result = dowse_json("leaks", "it.dowse@exit", "--suppressions", "it.supp")
    listed = sum(row["bytes"] for row in result["records"] if row["kind"] == "definite")
    assert result["totals"]["definite"]["bytes"] == listed == LOST - 11


@pytest.mark.parametrize("respell", [
    lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    lambda s: s.replace("\n", " \t\n\n  # a comment\n\t"),
    lambda s: s.replace("Memcheck:Leak", "drd, memcheck: LEAK").replace("fun:", "Fun: ").rstrip(),
    lambda s: s.replace("fun:main", "fun:main@@VERSION_1"),
    lambda s: entry("anything", kind="Helgrind:Race", name="kind") + "race:x\n" + s,
])
def test_other_spellings_hide_the_same(respell):
    hidden = hidden_by_name(apply(respell(ALL_ENTRIES)))
    assert {name: hidden[name] for name in ENTRIES} == {n: s for n, (_, s) in ENTRIES.items()}


def test_an_entry_for_an_error_hides_no_leak():
    errors = entry("...", kind="Memcheck:Addr4") + entry("write(buf)", "...", kind="Memcheck:Param")
    assert apply(errors)["suppressed"]["bytes"] == 0


@pytest.mark.parametrize("path", SHIPPED)
def test_files_that_debian_ships_load(path):
    if not Path(path).exists():
        pytest.skip(f"{path} is not installed")
    entries = dowse_json("leaks", recording(), "--suppressions", path)["suppressions"]
    lines = Path(path).read_text().splitlines()
    assert [row["line"] for row in entries] == [
        number for number, line in enumerate(lines, 1) if line.strip() == "{"]


@pytest.mark.parametrize("content, line, cause", [
    ("\n{\nname\nMemcheck:Leak\nfun:malloc\n", 2, "no closing '}'"),
    ("{\nname\nMemcheck:Leak\nfun:malloc\n" + entry("..."), 1, "no closing '}'"),
    ("{\nMemcheck:Leak\nfun:malloc\n}\n", 3, "a tool and a kind"),
    (entry("match-leak-kinds: certain", "fun:malloc"), 4, "definite, indirect"),
    (entry("fun:malloc", "func:main"), 5, "'func:main'"),
    (entry("src:a.c:x"), 4, "src:FILE[:LINE]"),
    (entry(), 4, "at least one frame"),
    (entry("fun:write", kind="Memcheck:Param"), 4, "write(buf)"),
    ("leak:a\nleaks:b\n", 2, "leak:PATTERN"),
    ("leak:\n", 1, "leak:PATTERN"),
])
def test_a_malformed_entry_stops_the_run_before_it_starts(content, line, cause):
    Path("bad.supp").write_text(content)
    result = dowse("run", "--suppressions", "bad.supp", "--", "echo", "ran")
    assert result.returncode == 2 and not result.stdout
    assert f"bad.supp:{line}: " in result.stderr and cause in result.stderr
