"""`dowse check` finds overflows of locals and globals and uses of dead frames, and nothing in code
that only looks like them."""

import json
import os
from pathlib import Path

import pytest
from bounds_matrix import cases_with, generate
from support import BUILD, DOWSE, PROGRAMS, build, check, dowse, dowse_json, execute, shared

MISTAKES = PROGRAMS / "bounds/mistakes.c"
COMPILERS = ("gcc", "clang")


def errors_of(*command, options=()):
    result = dowse("check", "-q", "-o", "it.dowse", *options, "--", *command)
    return dowse_json("errors", "it.dowse", "--limit", "all")["errors"], result


@shared
def mistakes(compiler, *flags):
    return build(MISTAKES, "-w", *flags, compiler=compiler)


def line_of(words):
    lines = MISTAKES.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("level, share", [("-O0", 0.8), ("-O2", 0.6)])
def test_the_matrix_beside_address_sanitizer(compiler, level, share):
    source, plants = generate(1)
    path = Path("matrix.c").resolve()
    path.write_text(source)
    sanitized = build(path, "-w", "-g0", level, "-fsanitize=address", "-DFORKS", compiler=compiler)
    theirs = cases_with("ERROR: AddressSanitizer", execute(
        sanitized, env={"ASAN_OPTIONS": "symbolize=0:print_legend=0"}).stderr)
    assert len(theirs) > 0.9 * len(plants) and theirs <= {plant.name for plant in plants}

    errors, result = errors_of(build(path, "-w", level, compiler=compiler))
    assert not [name for name in cases_with("dowse: an error", result.stderr) if "good" in name]
    found = set()
    for plant in plants:
        own = [error for error in errors if error["kind"] in ("overflow", "underflow")
               and plant.name in [frame["function"] for frame in error["stack"]]]
        if own:
            found.add(plant.name)
        # A pointer that begins well before its array may lie in another, and be taken for that's.
        if own and plant.kind == "overflow" and plant.storage != "alloca":
            first, thing = own[0], own[0]["object"]
            assert (first["kind"], first["access"], thing["size"], thing["name"]) == (
                "overflow", plant.access, plant.bytes,
                "buffer" if plant.storage == "local" else f"{plant.name}_buffer"), plant
    for storage in "local", "global", "alloca":
        names = {plant.name for plant in plants if plant.storage == storage} & theirs
        print(f"{compiler} {level} {storage}: {len(found & names)} of {len(names)}")
    assert len(found & theirs) >= share * len(theirs)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_error_names_its_variable(compiler):
    for case, kind, access, caller, name, size, offset in [
            ("local", "overflow", "write", "memset", "name", 10, 10),
            ("global", "overflow", "read", None, "counts", 36, 36),
            ("variable_length", "overflow", "write", None, "row", 20, 20),
            ("block", "underflow", "write", None, None, 10 if compiler == "gcc" else 16, -1),
            ("structs", "overflow", "write", None, "points", 120, 124),
            ("wide", "overflow", "write", "wcscpy", "word", 40, 40),
            ("scalar", "overflow", "write", "read", "number", 4, 4),
            ("other_call", "overflow", "write", "readlink", "link", 10, 10),
            ("thread", "overflow", "write", None, "line", 10, 10)]:
        (error,), result = errors_of(mistakes(compiler), case, options=["--error-exitcode=7"])
        thing = error["object"]
        assert (error["kind"], error["access"], error["routine"] or error["system_call"],
                error["offset"], result.returncode) == (kind, access, caller, offset, 7), case
        assert (thing["kind"], thing["name"], thing["size"], thing["line"]) == (
            "global" if case == "global" else "stack", name, size,
            line_of(f"{name or 'the block'} is declared")), case
        assert Path(thing["file"]).name == MISTAKES.name
        assert thing["function"] == {"global": None, "thread": "in_thread"}.get(case, case)


@pytest.mark.parametrize("flags", [("-no-pie",), ("-static",), ("-gdwarf-4", "-gz"),
                                   ("-O2", "-fstack-protector-all"), ("-gsplit-dwarf",)])
def test_other_ways_to_build(flags):
    for case, name in ("local", "name"), ("global", "counts"), ("thread", "line"):
        errors, _ = errors_of(mistakes("gcc", *flags), case, options=["--no-uninitialised"])
        assert [error["object"]["name"] for error in errors] == [name]


def test_a_separate_debug_file_and_a_library():
    check("objcopy", "--only-keep-debug", mistakes("gcc"), "it.debug")
    check("objcopy", "--strip-all", "--add-gnu-debuglink=it.debug", mistakes("gcc"), "stripped")
    library = build(MISTAKES, "-w", "-shared", "-fPIC", output="libit.so")
    check("gcc", library, "-o", "linked")
    for program in "./stripped", "./linked":
        for case, name in ("local", "name"), ("global", "counts"):
            assert [error["object"]["name"] for error in errors_of(program, case)[0]] == [name]


def test_a_heap_error_has_an_object_too():
    (error,), _ = errors_of(mistakes("gcc"), "heap")
    assert [error["object"][key] for key in ("kind", "name", "size")] == ["heap", None, 10]


@pytest.mark.parametrize("compiler, flags, options, first_hit", [
    ("gcc", ("-O0",), (), "saved register"),
    ("gcc", ("-O2", "-fstack-protector-all"), ("--no-uninitialised",), "canary"),
    ("clang", ("-O2",), (), "return address")])
def test_a_smashed_frame_needs_no_debug_information(compiler, flags, options, first_hit):
    for case, caller, what in [("smash_loop", None, first_hit),
                               ("smash_memset", "memset", "return address"),
                               ("smash_read", "read", "return address")]:
        (error,), _ = errors_of(mistakes(compiler, "-g0", *flags), case, options=options)
        assert (error["kind"], error["routine"] or error["system_call"]) == ("overflow", caller)
        assert [error["object"][key] for key in ("kind", "name", "what", "function")] == [
            "stack", None, what, case]
        assert "main" in [frame["function"] for frame in error["stack"]]


@pytest.mark.parametrize("compiler, flags", [("gcc", ()), ("gcc", ("-g0", "-O2")),
                                             ("clang", ("-g0", "-O0"))])
def test_a_frame_that_has_returned(compiler, flags):
    for case, access, routine in [("dead_read", "read", None), ("dead_write", "write", None),
                                  ("dead_strlen", "read", "strlen")]:
        (error,), _ = errors_of(mistakes(compiler, *flags), case)
        assert (error["kind"], error["access"], error["routine"],
                error["stack"][0]["function"]) == ("use-after-return", access, routine, case)


@shared
def lifetimes(compiler, *flags):
    return build("bounds/lifetimes.c", "-w", *flags, compiler=compiler)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_shared_slot_is_named_for_the_variable_in_scope(compiler):
    (error,), result = errors_of(lifetimes(compiler, "-O2"), "slot", "dynamic")
    assert [error["object"][key] for key in ("name", "size", "function")] == [
        "small", 64, "dynamic"]
    assert "`big`" in error["object"]["shared_with"] and "shares its slot with" in result.stderr
    assert errors_of(lifetimes(compiler, "-O2"), "slot", "fixed")[0] == []


def test_a_copy_that_stays_within_a_shared_slot():
    (error,), _ = errors_of(lifetimes("clang", "-O2"), "slot", "copying")
    assert (error["object"]["name"], error["offset"], error["size"], error["whole_size"]) == (
        "path", 16, 7, 23)


@pytest.mark.parametrize("compiler, level, options", [
    ("gcc", "-O0", ()), ("clang", "-O2", ()), ("gcc", "-O2", ("--no-uninitialised",))])
def test_a_pointer_to_a_local_is_returned(compiler, level, options):
    for use in ["strcpy", "strlen", "puts", "printf"] + ["load"] * (not options):
        (error,), _ = errors_of(lifetimes(compiler, level), "returned", use, options=options)
        assert (error["kind"], error["count"], error["routine"] or "load") == (
            "use-after-return", 1, use)
        assert [error["object"][key] for key in ("name", "size", "function")] == [
            "digits", 30, "spell"]


def test_a_call_that_was_long_harmless_is_still_checked():
    (error,), _ = errors_of(lifetimes("gcc", "-O0"), "late")
    assert (error["kind"], error["object"]["name"], error["whole_size"]) == ("overflow", "name", 23)


def test_the_flag_turns_it_all_off():
    for case in "local", "smash_memset", "dead_write":
        assert errors_of(mistakes("gcc"), case, options=["--no-bounds"])[0] == []


def test_every_output_names_the_variable():
    words = f"0 bytes after `name`, a local of 10 bytes in local, declared at mistakes.c:" \
            f"{line_of('name is declared')}"
    _, result = errors_of(mistakes("gcc"), "local")
    assert "Stack buffer overflow: write of 11 bytes by memset, 1 too many" in result.stderr
    assert words in result.stderr
    check(DOWSE, "merge", "-o", "both.dowse", "it.dowse", "it.dowse")
    assert words in check(DOWSE, "errors", "both.dowse")
    check(DOWSE, "export", "--format", "sarif", "-o", "it.sarif", "it.dowse")
    (found,) = json.loads(Path("it.sarif").read_text())["runs"][0]["results"]
    assert found["ruleId"] == "overflow" and words in found["message"]["text"]

    stand_in = BUILD / "dowse-valgrind", "-q", "--error-exitcode=9"
    assert words in execute(*stand_in, mistakes("gcc"), "local").stderr
    result = execute(*stand_in, mistakes("gcc"), "dead_read")
    assert result.returncode == 9
    assert "Invalid read of size 1" in result.stderr
    assert "bytes below stack pointer" in result.stderr
    Path("it.supp").write_text("{\nknown\nMemcheck:Addr1\nfun:dead_read\n}\n")
    assert errors_of(mistakes("gcc"), "dead_read", options=["--suppressions=it.supp"])[0] == []


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", [
    ("-O0",), ("-O2",), ("-O3", "-march=native", "-fno-pie", "-no-pie"),
    ("-Os", "-fstack-protector-strong", "-fstack-clash-protection")])
def test_correct_code_that_looks_wrong(compiler, flags):
    errors, result = errors_of(build("bounds/correct.c", "-w", *flags, compiler=compiler))
    assert (errors, result.stdout) == ([], "done\n")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_temporaries_and_exceptions(compiler, level):
    errors, result = errors_of(build("bounds/temporaries.cpp", level, compiler=compiler))
    assert (errors, result.stdout) == ([], "done\n")


def test_dowse_itself():
    errors_of(mistakes("gcc"), "local")
    os.rename("it.dowse", "other.dowse")
    errors, result = errors_of(DOWSE, "errors", "other.dowse")
    assert errors == [] and "Stack buffer overflow" in result.stdout
