"""libc's vector routines read past the ends of blocks, so `dowse check` needs its own of each."""

import re

import pytest
from recorded import functions
from support import DOWSE, PROGRAMS, build, check, dowse, dowse_json

# What libc also chooses for the processor, and why that needs no exact version.
HARMLESS = {
    "time": "writes just the time",
    "gettimeofday": "writes just the time",
    "__gettimeofday": "writes just the time",
    "modf": "writes just one number",
    "modff": "writes just one number",
}


def errors_of(*command):
    result = dowse("check", "-q", "-o", "it.dowse", "--", *command)
    assert result.returncode == 0
    return dowse_json("errors", "it.dowse")


def test_each_routine_that_libc_chooses_for_the_processor_has_an_exact_version():
    program = build("check/routine_homes.c")
    libc = re.search(r"libc\.so\.6 => (\S+)", check("ldd", program))[1]
    chosen = re.findall(r" i (\w+)@+(\S+)", check("nm", "-D", "--with-symbol-versions", libc))
    routines = [(name, version) for name, version in chosen if name not in HARMLESS]
    arguments = [word for routine in routines for word in routine]
    assert len(routines) > 40
    assert check(program, *arguments).split() == [name for name, _ in routines]
    assert check(DOWSE, "check", "-q", "--", program, *arguments).split() == []


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_the_copies_of_wide_strings_catch_an_overflow_by_one_character(flags):
    source = PROGRAMS / "check/routine_overflows.c"
    found = set()
    for error in errors_of(build(source, "-fno-builtin", *flags))["errors"]:
        if functions(error)[0] != "unended":
            case = next(name for name in functions(error) if re.match("read_|write_", name))
            found.add((case, error["kind"], error["access"], error["block_size"]))
            assert 16 <= error["offset"] < error["offset"] + error["size"] <= 20, case
    assert found == {(case, "overflow", case.split("_")[0], 16)
                     for case in re.findall(r"^CASE\((\w+)", source.read_text(), re.M)}


def test_a_read_in_an_unknown_routine_is_reported_with_a_doubt():
    program = build("check/routine_unknown.c", "-static")
    unused = errors_of(program)
    assert (unused["errors"], unused["warnings"]) == ([], [])
    used = errors_of(program, "use")
    (warning,) = used["warnings"]
    assert len(used["errors"]) == 1
    assert "may be no error" in warning and warning.endswith(": strfuture.")
