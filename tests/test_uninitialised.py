"""`dowse check` finds uses of uninitialised values, with their origins, and nothing else."""

import os
import re
from collections import Counter
from pathlib import Path

import haskell
import pytest
import uninitialised_matrix
from support import PROGRAMS, VALGRIND, build, check, dowse, dowse_json, execute, shared

STRESS = ["", "single", "tiny", "spills,verify"]


def errors_of(*command, options=(), stress=""):
    result = dowse("check", "-q", "-o", "it.dowse", *options, "--", *command,
                   env=dict(os.environ, DOWSE_ENGINE_STRESS=stress))
    assert result.returncode == 0, result.stderr[-3000:]
    assert dowse_json("report", "it.dowse")["unchecked"] == []
    return dowse_json("errors", "it.dowse")["errors"], result.stdout


def function_in(stack, prefix):
    return next((frame["function"] for frame in stack
                 if (frame["function"] or "").startswith(prefix)), None)


def matrix(compiler, flags, seed):
    text, plants = uninitialised_matrix.generate(seed)
    Path("matrix.c").write_text(text)
    return build(Path("matrix.c").resolve(), "-w", "-gdwarf-4", *flags, compiler=compiler), plants


def assert_as_planted(errors, plants):
    found = {function_in(error["stack"], "plant_"): error for error in errors}
    expected = {plant.name: plant for plant in plants if plant.reported_use}
    assert [plant for name, plant in expected.items() if name not in found] == []
    assert [error for name, error in found.items() if name not in expected] == []
    assert len(errors) == len(expected)
    for name, plant in expected.items():
        error, (kind, variable) = found[name], plant.origin
        assert (error["kind"], error["count"]) == ("uninitialised", 1), plant
        assert plant.reported_use in error["use"] and error["origin"]["kind"] == kind, plant
        maker = function_in(error["origin"]["stack"], ("plant_", "from_leaf"))
        assert maker == (f"from_leaf_uint{plant.bits}_t" if plant.source == "leaf" else name), plant
        assert not variable or variable in (error["origin"]["name"] or ""), plant


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("seed, flags", enumerate(["-O0", "-O2", "-O3 -march=native"]))
def test_every_source_and_way_of_copying(compiler, seed, flags):
    program, plants = matrix(compiler, flags.split(), seed + 10 * len(compiler))
    errors, _ = errors_of(program)
    assert_as_planted(errors, plants)
    if "native" in flags:  # Valgrind runs no AVX-512.
        program, plants = matrix(compiler, ["-O3", "-march=x86-64-v3"], seed)
        errors, _ = errors_of(program)
        assert_as_planted(errors, plants)
    reports = re.split(r"==\d+== \n", execute(VALGRIND, "-q", program).stderr)
    theirs = {re.search(r"plant_\d+", report)[0] for report in reports if report}
    # From glibc 2.41 on, Memcheck takes the calls of write or close for one place.
    assert len(theirs) > len(errors) / 3
    assert theirs <= {function_in(error["stack"], "plant_") for error in errors}


@pytest.mark.parametrize("stress", STRESS[1:])
def test_the_matrix_under_stress(stress):
    program, plants = matrix("gcc", ["-O1"], 99)
    assert_as_planted(errors_of(program, stress=stress)[0], plants)


@shared
def harmless(compiler, flags):
    return build("uninitialised_harmless.c", "-w", *flags.split(), compiler=compiler)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O0"), ("gcc", "-O2 -static"), ("clang", "-O3 -march=native")])
@pytest.mark.parametrize("part", re.findall(
    r"^    PART\((\w+)\);", (PROGRAMS / "uninitialised_harmless.c").read_text(), re.M))
def test_what_is_no_mistake(compiler, flags, part):
    errors, _ = errors_of(harmless(compiler, flags), part)
    assert [(error["kind"], function_in(error["stack"], "mistake"), error["count"])
            for error in errors] == [("uninitialised", "mistake", 1)], errors


def test_the_reordered_tests_can_be_reported():
    errors, _ = errors_of(harmless("gcc", "-O0"), "reordered", options=["--every-branch"])
    assert {error["stack"][0]["function"] for error in errors} >= {"reordered"}


def test_one_report_for_each_mistake():
    errors, _ = errors_of(build("uninitialised_once.c", "-w", "-fno-builtin"))
    assert [(function_in(error["stack"], "bad_"), error["origin"]["name"]) for error in errors] == [
        ("bad_print", "real"), ("bad_fields", "box.width"), ("bad_fields", "box.height"),
        ("bad_text", None)]
    declaration = errors[0]["origin"]["stack"][0]
    assert "double real;" in Path(declaration["file"]).read_text().splitlines()[
        declaration["line"] - 1]


def test_memcheck_objects_to_the_reordered_tests():
    report = execute(VALGRIND, "-q", harmless("gcc", "-O0"), "reordered").stderr
    assert re.search(r"Conditional jump.*\n.*: reordered ", report)


@pytest.mark.parametrize("stress", STRESS)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_routines_requests_and_corners(level, stress):
    errors, output = errors_of(build("uninitialised_uses.c", "-w", "-fno-builtin", level),
                               stress=stress)
    assert output == "checked 1\nbits 10 ff, results 3, forbidden 3\n"
    names = re.findall(r"void (bad_\w+)", (PROGRAMS / "uninitialised_uses.c").read_text())
    assert Counter(function_in(error["stack"], "bad_") for error in errors) == Counter(names)
    assert {error["kind"] for error in errors} == {"uninitialised"}
    assert {(error["routine"], error["parameter"]) for error in errors} == {
        (None, None), ("strlen", None), ("strcpy", None), ("memcmp", None), ("memcpy", "size"),
        ("malloc", "size")}


def test_it_can_be_turned_off():
    errors, output = errors_of(build("uninitialised_uses.c", "-w"), options=["--no-uninitialised"])
    assert (errors, output) == ([], "checked 0\nbits 0 0, results 3, forbidden 3\n")


@pytest.mark.parametrize("level", [0, 3])
def test_rust(level):
    program = build("uninitialised.rs", f"-Copt-level={level}")
    (error,), output = errors_of(program)
    assert output == check(program)
    assert function_in(error["stack"], "uninitialised::mistake")
    assert error["origin"]["name"].startswith("never_set")


@pytest.mark.parametrize("flags", [(), ("-threaded",)])
def test_haskell(flags):
    program = haskell.compiled("Unset", *flags)
    assert errors_of(program, "set") == ([], "20000\n")
    (error,), _ = errors_of(program, "unset")
    assert (error["use"], error["origin"]["kind"], error["origin"]["offset"]) == (
        "branch", "heap", 8)
    assert function_in(error["stack"], "Main")


def test_gcc_uses_nothing_unset_but_its_sparse_sets():
    compiler = check("gcc", "-print-prog-name=cc1").strip()
    Path("it.i").write_text(check("gcc", "-E", "-D_GNU_SOURCE", PROGRAMS / "uninitialised_uses.c"))
    errors, _ = errors_of(compiler, "-quiet", "-O2", "-w", "-fpreprocessed", "it.i",
                          "-o", "it.s")
    assert [error for error in errors
            if not function_in(error["origin"]["stack"], "sparseset_alloc")] == []
    assert Path("it.s").exists()
