"""`dowse sym -e` on each way in which debug information is made and shipped."""

import http.server
import os
import random
import re
import shutil
import threading
from pathlib import Path

import pytest
from names_support import (NEST, SOURCES, assert_agrees_with_llvm, build_nest, function, line_of,
                           llvm_agreement, stack, stacks, sweep, sym, symbols)
from support import check, dowse


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return build_nest(output=tmp_path_factory.mktemp("whole") / "nest")


@pytest.fixture
def stripped(whole):
    check("strip", whole, "-o", "nest")
    return Path("nest").resolve()


def split_off(program, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    check("objcopy", "--only-keep-debug", program, path)


def build_id(path):
    return re.search(r"Build ID: (\w+)", check("readelf", "-n", path))[1]


def by_build_id(folder, program):
    return Path(folder, ".build-id", build_id(program)[:2], build_id(program)[2:] + ".debug")


def sections(path):
    return check("readelf", "-SW", path)


def advice(path, whole, *arguments, **options):
    return dowse("sym", "-e", path, *arguments, hex(symbols(whole)["outer"][0]), **options).stderr


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf64"),
    ("gcc", "-O2 -flto"), ("gcc", "-no-pie"), ("gcc", "-ffunction-sections -Wl,--gc-sections"),
    ("gcc", "-gdwarf-4 -gsplit-dwarf"), ("gcc", "-gdwarf-5 -gsplit-dwarf"),
    ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5"), ("clang", "-flto=thin -fuse-ld=lld"),
])
def test_compilers(compiler, flags):
    program = build_nest(*flags.split(), compiler=compiler)
    assert NEST in stacks(program)
    assert_agrees_with_llvm(program)


def test_32_bits():
    check("gcc", "-m32", "-O1", "-g", "-fPIC", "-shared", "-nostdlib", SOURCES / "nest.c",
          "-o", "nest.so")
    assert NEST in stacks("nest.so")
    assert_agrees_with_llvm("nest.so")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_inlined_cxx_frames_have_their_paths(compiler):
    check(compiler, "-O1", "-g", SOURCES / "shapes.cpp", "-o", "shapes")
    area, twice, measure = next(frames for frames in stacks("shapes") if len(frames) == 3)
    assert area == ("geometry::box<int>::area() const", "shapes.cpp",
                    line_of("shapes.cpp", "in area"))
    assert re.match(r"geometry::measure.*::operator\(\)", twice[0])
    assert measure == ("geometry::measure(int)", "shapes.cpp", line_of("shapes.cpp", "in measure"))


def test_rust(case):
    program = case("inlined")
    code = next(place for name, place in symbols(program).items() if "8register" in name)
    found = [[(name, line) for name, _, line in stack(answer)[-4:]]
             for answer in sweep(code, "-e", program)]
    names, lines = zip(*next(frames for frames in found if frames[0][1] == 12))
    assert lines == (12, 17, 22, 36)
    assert re.fullmatch(r"inlined::\S*boxed::<u64>", names[0])
    assert names[3] == "<inlined::forest::Forest<u64>>::register"
    assert_agrees_with_llvm(program, addresses=llvm_agreement.random_addresses(program, 3000))


def test_haskell_thunks_get_a_line_and_no_false_name(case):
    program = case("SpaceLeak-g")
    named = symbols(program)
    start = named["frame_dummy"][0] if "frame_dummy" in named else named["_start"][0]
    answers = sweep(range(start, named["ZCMain_main_info"].stop), "-e", program)
    thunk = [answer for answer in answers if stack(answer)[0][1:] == ("SpaceLeak.hs", 20)]
    assert thunk and all(function(answer) != "frame_dummy" for answer in thunk)
    assert function(sym("-e", program, hex(named["Main_main_info"][0]))[0]) == "Main.main"


def test_unit_without_addresses(whole):
    assembly = check("gcc", "-O1", "-g", "-S", "-dA", SOURCES / "nest.c", "-o", "-")
    # Two attributes of the unit become a vendor's, which nobody knows.
    unit = r"(?s)(TAG: DW_TAG_compile_unit\).*?)0x11(\s+# \(DW_AT_low_pc\).*?)0x12\b"
    assembly, count = re.subn(unit, r"\g<1>0x2ff1\g<2>0x2ff2", assembly, 1)
    assert count == 1
    Path("nest.s").write_text(assembly)
    check("gcc", "-shared", "-nostdlib", "-Wl,-Bsymbolic", "nest.s", "-o", "nest.so")
    check("objcopy", "--remove-section=.debug_aranges", "nest.so")
    root = check("readelf", "--debug-dump=info", "--dwarf-depth=1", "nest.so")
    assert "DW_TAG_compile_unit" in root and not re.search("DW_AT_(low_pc|ranges)", root)
    assert NEST in stacks("nest.so")


@pytest.mark.parametrize("change, sign", [
    ("objcopy --remove-section=.debug_aranges", r"(?s)\A(?!.*aranges)"),
    ("objcopy --compress-debug-sections=zlib", r"\.debug_info .* C "),
    ("objcopy --compress-debug-sections=zlib-gnu", r"\.zdebug_info"),
    ("llvm-objcopy-19 --compress-debug-sections=zstd", r"\.debug_info .* C "),
])
def test_changed_sections(whole, change, sign):
    check(*change.split(), whole, "changed")
    assert re.search(sign, sections("changed"))
    assert stacks("changed") == stacks(whole)


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp-19")])
def test_dwp_package(compiler, version, packer):
    for name in "main", "nest":
        check(compiler, "-O1", f"-gdwarf-{version}", "-gsplit-dwarf", "-D_GNU_SOURCE", "-c",
              SOURCES / f"{name}.c")
    check(compiler, "main.o", "nest.o", "-o", "nest")
    expected = stacks("nest")
    check(packer, "main.dwo", "nest.dwo", "-o", "package")
    for name in "main.dwo", "nest.dwo":
        os.remove(name)
    assert NEST in expected and NEST not in stacks("nest")
    assert "nest.dwo or .dwp" in advice("nest", "nest")
    os.rename("package", "nest.dwp")
    assert stacks("nest") == expected


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]])
def test_dwz(whole, flags):
    for name in "one", "two":
        shutil.copy(whole, name)
    check("dwz", *flags, "-m", "common.debug", "one", "two")
    assert re.search("debugaltlink|debug_sup", sections("one"))
    assert stacks("one") == stacks(whole)
    os.remove("common.debug")
    assert "dwz moved to common.debug" in advice("one", whole)


def test_mini_debug_info(whole, stripped):
    split_off(whole, "mini")
    check("strip", "--strip-debug", "mini")
    check("xz", "mini")
    check("objcopy", "--add-section", ".gnu_debugdata=mini.xz", stripped)
    address = symbols(whole)["private_step"][1]
    assert stack(sym("-e", stripped, hex(address))[0]) == [("private_step", None, None)]


@pytest.mark.parametrize("place", ["linked", ".debug/linked"])
@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_debuglink(place, identity):
    program = build_nest(f"-Wl,--build-id={identity}")
    split_off(program, place)
    check("objcopy", "--strip-all", f"--add-gnu-debuglink={place}", program, "stripped")
    assert NEST in stacks("stripped")
    split_off(build_nest("-O2", output="other"), place)
    assert not any(frames[0][1] for frames in stacks("stripped"))
    assert re.search("refused .*linked, which is of another build", advice("stripped", program))


def test_build_id_folder(whole, stripped):
    split_off(whole, by_build_id("symbols", whole))
    assert NEST in stacks(stripped, "--debug-dir", "symbols")
    split_off(build_nest("-O2", output="other"), by_build_id("symbols", whole))
    assert not any(frames[0][0] for frames in stacks(stripped, "--debug-dir", "symbols"))
    assert build_id("other") in advice(stripped, whole, "--debug-dir", "symbols")


def test_sysroot(whole, stripped):
    split_off(whole, by_build_id("root/usr/lib/debug", whole))
    assert NEST in stacks(stripped, "--sysroot", "root")
    os.makedirs("root/opt")
    shutil.move(stripped, "root/opt/nest")
    answers = sweep(symbols(whole)["outer"], "--sysroot", "root", "-e", "/opt/nest")
    assert NEST in map(stack, answers)


def test_debuginfod(whole, stripped):
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}
    try:
        missing = advice(stripped, whole, env={**env, "DEBUGINFOD_CACHE_PATH": "first"})
        split_off(whole, f"buildid/{build_id(whole)}/debuginfo")
        found = stacks(stripped, env={**env, "DEBUGINFOD_CACHE_PATH": "second"})
    finally:
        server.shutdown()
        server.server_close()
    assert "the debuginfod servers do not have it" in missing
    assert NEST in found


def test_stripped_functions_are_told_apart(whole, stripped):
    for name in "outer", "private_step", "main":
        code = symbols(whole)[name]
        answers = sweep(code, "-e", stripped)
        assert {(function(a), a["function_start"]) for a in answers} == {(None, hex(code[0]))}
    assert re.search(f"is stripped.*{build_id(whole)}.*--debug-dir", advice(stripped, whole))


def test_libc():
    libc = Path(check("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    debug = by_build_id("/usr/lib/debug", libc)
    if not debug.exists():
        pytest.skip("libc6-dbg is not installed")
    assert_agrees_with_llvm(libc, debug, llvm_agreement.random_addresses(debug, 3000))
    trampoline = re.search(r"(\w+) t __restore_rt", check("nm", debug))[1]
    assert function(sym("-e", libc, f"{int(trampoline, 16) + 3:x}")[0]) == "__restore_rt"


def test_cut_and_damaged_files_get_an_answer(whole):
    image = whole.read_bytes()
    addresses = [hex(address) for address in llvm_agreement.text_section(whole)[::7]]
    for length in 0, 3, 40, 100, 5000, len(image) // 2, len(image) - 1:
        Path("cut").write_bytes(image[:length])
        result = dowse("sym", "-e", "cut", *addresses)
        assert result.returncode in (0, 1)
        assert re.search("cut.* (empty|not an ELF|cut|damaged)", result.stderr), length
    generator = random.Random(3)
    for _ in range(100):
        damaged = bytearray(image)
        for _ in range(40):
            damaged[generator.randrange(len(image))] = generator.choice([0, 1, 0x7f, 0x80, 0xff])
        Path("damaged").write_bytes(damaged)
        result = dowse("sym", "--json", "-e", "damaged", *addresses, timeout=10)
        if result.returncode == 0:
            assert result.stdout.count("\n") == len(addresses)
        else:
            assert result.returncode == 1 and "damaged" in result.stderr
