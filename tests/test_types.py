"""Field names and types in `dowse why`. Each program prints the size of its marked blocks, with
the path and the type that each should get: see programs/types_marks.h."""

import contextlib
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from recorded import child_of
from support import DOWSE, PROGRAMS, build, check, dowse_json, execute

SECRET = PROGRAMS / "types_secret.c"


@contextlib.contextmanager
def waiting(program, tracked, mode="run"):
    """Runs a program up to its "ready", and gives its process ID and its marks."""
    command = [DOWSE, mode, "-q", "-o", "run.dowse", "--", program] if tracked else [program]
    with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        marks = []
        while (line := process.stdout.readline()) != "ready\n":
            size, path, type_name = line.rstrip("\n").split("\t")
            marks.append((int(size), path, type_name))
        yield child_of(process) if tracked else process.pid, marks


def take(program, tracked=True, mode="run"):
    with waiting(program, tracked, mode) as (pid, marks):
        check(DOWSE, "snapshot", "-o", "it.dowse", pid)
    return marks


def assert_marks(marks):
    """Marks with one path are one entry of `why`. A string's block is a little below its size."""
    sizes = f"size = {marks[0][0] - 15}..{marks[-1][0]}"
    why = dowse_json("why", "it.dowse", sizes)
    assert why["matched"]["blocks"] == len(marks)
    typed = {path["text"]: path for path in why["paths"] if path["grade"] == "typed"}
    expected = Counter(text for _, text, _ in marks if text != "?")
    assert {text: path["objects"] for text, path in typed.items()} == expected
    for text, path in typed.items():
        example = path["steps"][-1]
        assert any(size - 16 < example["size"] <= size and type_name in ("", example["type"])
                   for size, own_text, type_name in marks if own_text == text), path


def check_marks(program):
    for tracked in (True, False):
        assert_marks(take(program, tracked))


def census():
    rows = dowse_json("census", "it.dowse", "--by", "type")["rows"]
    return {row["key"]: row["count"] for row in rows}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O0 -gdwarf-5"), ("gcc", "-O2 -gdwarf-4 -gz -no-pie"),
    ("clang", "-O0 -gdwarf-4"), ("clang", "-O2 -gdwarf-5"), ("clang", "-O1 -gsplit-dwarf")])
def test_c(compiler, flags):
    check_marks(build("types_plain.c", SECRET, *flags.split(), compiler=compiler))
    names = {"struct world", "struct item[]", "struct item *[]", "struct job", "struct bird",
             "struct secret", "sentence"}
    assert names <= census().keys()


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-O0 -gdwarf-5"), ("g++", "-O2 -gdwarf-4 -fno-rtti"), ("clang++", "-O2 -gdwarf-5"),
    ("clang++", "-O0 -stdlib=libc++")])
def test_cxx(compiler, flags):
    has_headers = execute(compiler, *flags.split(), "-xc++", "-E", "-", input="#include <new>")
    if has_headers.returncode:
        pytest.skip("libc++-dev is missing; Debian cannot install it beside libunwind-dev")
    check_marks(build("types_standard.cpp", "-std=c++17", *flags.split(), compiler=compiler))
    counts = census()
    assert counts["std::map<int, Tile> node"] == 101
    assert counts["std::unordered_map<std::string, std::shared_ptr<Tile>> node"] == 100
    assert (counts["Circle"], counts["Button"], counts["Diamond"]) == (3, 1, 1)


@pytest.mark.parametrize("level", [0, 3])
def test_rust(level):
    check_marks(build("types_library.rs", "--crate-name=app", f"-Copt-level={level}"))
    counts = census()
    assert counts["LinkedList<app::Tile> node"] == 3
    assert counts["HashMap<String, app::Tile> table"] == 1


def test_types_and_thread_locals_of_a_loaded_library():
    build("types_plugin.c", SECRET, "-shared", "-fPIC", output="plugin.so")
    check_marks(build("types_plugin.c", "-DHOST"))


@pytest.mark.parametrize("mode", ["check", "usage"])
def test_thread_locals_are_not_taken_for_those_of_the_engines_libc(mode):
    build("types_plugin.c", SECRET, "-shared", "-fPIC", output="plugin.so")
    assert_marks(take(build("types_plugin.c", "-DHOST"), mode=mode))
    assert_marks(take(build("types_plain.c", SECRET, "-static-pie"), mode=mode))


def test_separate_debug_file_and_core():
    program = build("types_plain.c", SECRET)
    check("objcopy", "--only-keep-debug", program, "plain.debug")
    check("objcopy", "--strip-all", "--add-gnu-debuglink=plain.debug", program)
    with waiting(program, tracked=False) as (pid, marks):
        check("gcore", "-o", "core", pid)
    check(DOWSE, "snapshot", "-o", "it.dowse", f"core.{pid}")
    assert_marks(marks)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_information(method):
    program = build("types_plain.c", SECRET)
    check("objcopy", f"--compress-debug-sections={method}", program)
    assert_marks(take(program))
    assert dowse_json("census", "it.dowse")["warnings"] == []


def build_with_dwz():
    program, twin = (build("types_plain.c", SECRET, output=name) for name in ("plain", "twin"))
    check("dwz", "-m", Path("common.debug").resolve(), program, twin)
    return program


def test_types_that_dwz_moved_to_another_file():
    assert_marks(take(build_with_dwz()))
    assert dowse_json("census", "it.dowse")["warnings"] == []


def place_of_units(program):
    """The offset and the size of .debug_info."""
    found = re.search(r"\.debug_info +\w+ +\w+ (\w+) (\w+)", check("readelf", "-SW", program))
    return [int(number, 16) for number in found.groups()]


@pytest.mark.parametrize("flags, cause", [
    (["-gz"], "cannot be decompressed"), ([], "libdw cannot read")])
def test_unreadable_debug_information_gets_a_warning(flags, cause):
    program = build("types_plain.c", SECRET, *flags)
    with program.open("r+b") as file:
        file.seek(place_of_units(program)[0])
        file.write(b"\xf5\xff\xff\xff")  # Neither a method of compression nor a unit's length.
    take(program)
    (warning,) = dowse_json("census", "it.dowse")["warnings"]
    assert warning.startswith("Types and field names are missing: ")
    assert cause in warning and str(program) in warning


def test_a_missing_file_of_dwz_gets_a_warning():
    program = build_with_dwz()
    Path("common.debug").unlink()
    take(program)
    (warning,) = dowse_json("census", "it.dowse")["warnings"]
    assert "common.debug, which was not found" in warning


def test_stripped_classes_are_named_by_their_type_info():
    Path("zoo.cpp").write_text("""
        #include "support.h"
        namespace zoo { struct Otter { virtual ~Otter() {} }; }
        void *g_otters[3];
        int main(int argc, char **argv) {
            for (auto &otter : g_otters) otter = new zoo::Otter;
            checkpoint(argc, argv);
        }""")
    take(build(Path("zoo.cpp").resolve(), "-s"))
    assert census()["zoo::Otter"] == 3


def test_a_link_in_the_middle_of_a_block_owns_it():
    def possibly_lost(*flags):
        take(build("types_plain.c", SECRET, *flags))
        records = dowse_json("leaks", "it.dowse")["records"]
        return sum(record["blocks"] for record in records if record["kind"] == "possible"
                   and "fill_embedded" in [frame["function"] for frame in record["stack"]])

    assert (possibly_lost("-g0"), possibly_lost()) == (2, 0)


def test_damaged_debug_information_is_survived():
    program = build("types_plain.c", SECRET)
    start, size = place_of_units(program)
    for seed in range(10):
        generator = random.Random(seed)
        image = bytearray(program.read_bytes())
        for _ in range(20):
            image[start + generator.randrange(size)] = generator.randrange(256)
        damaged = Path(f"damaged{seed}").resolve()
        damaged.write_bytes(image)
        damaged.chmod(0o700)
        marks = take(damaged, tracked=False)
        matched = dowse_json("why", "it.dowse", f"size >= {marks[0][0]}")["matched"]
        assert matched["blocks"] == len(marks)
