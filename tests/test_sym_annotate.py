"""`dowse sym --annotate` on real logs of stripped programs."""

import os
import re
import shutil
import subprocess

import pytest
from names_support import NEST, SOURCES, build_nest, line_of, symbols
from support import DOWSE, check, dowse, execute

FRAMES = [f"{name} {file}:{line}" for name, file, line in NEST]


def annotate(log, *arguments):
    return check(DOWSE, "sym", "--annotate", *arguments, input=log)


def frames(log):
    """The frames that have lines, as "function file:line"."""
    found = re.findall(r"(\w+) \(?(?:\S*/)?(\w+\.[ch]):(\d+)", log)
    return "\n".join(f"{name} {file}:{line}" for name, file, line in found)


def valgrind(program):
    """Its log, less what it shows beyond main only when it cannot find main."""
    log = execute("valgrind", "-q", program, "overflow").stderr
    return re.sub(r"==\d+==", "==1==", re.sub(r".*\(below main\).*\n", "", log))


@pytest.mark.parametrize("flags", ["-pie", "-no-pie"])
def test_valgrind_log_becomes_that_of_the_unstripped_program(flags):
    whole = build_nest(flags, "-Wl,-Map=link.map", output="whole")
    check("strip", whole, "-o", "nest")
    check("objcopy", "--only-keep-debug", whole, "symbols")
    log, expected = valgrind("./nest"), valgrind(whole)
    assert "???" in log and "\n".join(FRAMES) in frames(expected)
    assert annotate(log, "-e", whole) == expected
    assert annotate(log, "-e", "symbols") == expected
    assert annotate(expected, "-e", whole) == expected
    assert re.search(r"by \w+: outer \(in ", annotate(log, "-e", "nest", "--map", "link.map"))
    crlf = annotate_untranslated(log.replace("\n", "\r\n"), whole)
    assert crlf == expected.replace("\n", "\r\n")
    os.remove("nest")
    assert annotate(log, "-e", whole) == expected
    other = dowse("sym", "--annotate", "-e", build_nest(flags, "-O0", output="other"), input=log)
    assert other.stdout == log and "another build" in other.stderr


def annotate_untranslated(log, program):
    return subprocess.check_output([DOWSE, "sym", "--annotate", "-e", program],
                                   input=log.encode()).decode()


def test_valgrind_log_of_a_library():
    check("gcc", "-O1", "-g", "-D_GNU_SOURCE", "-fPIC", "-shared",
          SOURCES / "main.c", SOURCES / "nest.c", "-o", "whole.so")
    check("strip", "whole.so", "-o", "libnest.so")
    check("gcc", "-L.", "-lnest", "-Wl,-rpath,$ORIGIN", "-o", "program")
    check("objcopy", "--only-keep-debug", "whole.so", "symbols")
    log = valgrind("./program")
    for given in "whole.so", "symbols":
        assert "\n".join(FRAMES) in frames(annotate(log, "-e", given))


def test_unloaded_code_is_placed_by_its_base():
    program = build_nest()
    line = f"==1==    at 0x{0x4A00000 + symbols(program)['outer'][0]:X}: ???\n"
    assert annotate(line, "-e", program) == line
    assert ": outer (nest.c:" in annotate(line, "-e", program, "--base", "0x4a00000")


def test_sanitizer_log():
    whole = build_nest("-fsanitize=address", output="whole")
    check("strip", whole, "-o", "nest")
    log = execute("./nest", "overflow", env={"ASAN_OPTIONS": "symbolize=0"}).stderr
    if "heap-buffer-overflow" not in log:
        pytest.skip(f"AddressSanitizer does not run here: {log[:200]}")
    annotated = annotate(log, "-e", whole)
    overflow = f"mark main.c:{line_of('main.c', 'overflows */')}"
    assert frames(annotated).startswith("\n".join([overflow, *FRAMES]))
    numbers = re.findall(r"#(\d+) ", annotated.split("\n\n")[0])
    assert numbers == [str(number) for number in range(len(numbers))]
    build_nest("-fsanitize=address", "-O0", output="nest")
    rebuilt = dowse("sym", "--annotate", input=log)
    complaint = "its build ID is not the one" if "(BuildId: " in log else "another build"
    assert "nest.c" not in rebuilt.stdout and complaint in rebuilt.stderr


def test_build_id_in_the_log_is_heeded():
    program = build_nest()
    main = re.search(r"(\w+) T main", check("nm", program))[1]
    right = re.search(r"Build ID: (\w+)", check("readelf", "-n", program))[1]
    line = f"    #0 <null> <null> (elsewhere/nest+0x{main}) (BuildId: %s)\n"
    assert re.match(r"    #0 main \S+main.c:\d+ \(", annotate(line % right, "-e", program))
    assert annotate(line % ("ab" * 20), "-e", program) == line % ("ab" * 20)


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-rdynamic"])
def test_glibc_backtrace(flags):
    whole = build_nest(flags, output="whole")
    os.mkdir("my folder")
    check("strip", whole, "-o", "my folder/nest")
    log = execute(os.path.abspath("my folder/nest"), "trace").stderr
    assert "\n".join(FRAMES) in frames(annotate(log, "-e", whole))
    shutil.copy(whole, "my folder/nest.debug")
    prefixed = "".join(f"12:00 [bt] {line}\n" for line in log.splitlines())
    assert "\n".join(FRAMES) in frames(annotate(prefixed))


def test_frame_that_a_signal_interrupted():
    program = build_nest()
    annotated = frames(annotate(execute(program, "fault").stderr))
    assert "\n".join([f"mark main.c:{line_of('main.c', 'faults */')}", *FRAMES]) in annotated


def test_other_text_is_left_alone():
    text = "at 0x12\n#1 is [0x12]x\n\n\0\udcff (a+0x1)\n" + "(" * 2**20 + "\n#2 0x1 (+0x)\nend"
    assert annotate(text) == text
