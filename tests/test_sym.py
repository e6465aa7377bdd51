"""`dowse sym`: addresses as they are pasted, processes, cores, link maps and --name."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from names_support import (NEST, SOURCES, build_nest, function, llvm_agreement, running, stack,
                           sweep, sym, symbols)
from support import DOWSE, ROOT, check, dowse


@pytest.fixture(scope="module")
def nest(tmp_path_factory):
    return build_nest(output=tmp_path_factory.mktemp("nest") / "nest")


def test_addresses_as_people_paste_them(nest):
    start = symbols(nest)["outer"][0]
    at = start + 1
    forms = [f"\ufeff{at:#x}", f"{at:x}", f"0X{at:X}", f"  {at:016x}\t", f"[{at:#x}]", f"{at:x}:",
             f"nest+{at:#x}", f"({nest}+{at:#x})", f"./nest(+{at:#x})", f"nest + {at:x}",
             "outer+0x1", "<outer+1>"]
    answers = sym("-e", nest, input="\r\n\r\n".join(forms) + f"\n{at:x}, {at:x}")
    assert [(a["address"], function(a)) for a in answers] == [(hex(at), "outer")] * (len(forms) + 2)
    assert function(sym(f"{nest}+{at:#x}")[0]) == "outer"


@pytest.mark.parametrize("line", ["Addresses:", "0x", "-1", "1" * 17, "0x12g", "what+0x1", "\0\1",
                                  "f" * 2**20, "(" * 10000, "\x1b[2J"], ids=range(10))
def test_a_line_that_is_no_address_leaves_the_others_served(nest, line):
    lines = f"{line}\n{symbols(nest)['main'][0]:x}\n"
    refusal, answer = sym("-e", nest, input=lines)
    assert refusal["address"] is None and refusal["error"] and function(answer) == "main"
    text = check(DOWSE, "sym", "-e", nest, input=lines)
    assert len(text) < 1000 and "\x1b" not in text and "main at " in text


def test_each_answer_comes_before_the_next_question(nest):
    with subprocess.Popen([DOWSE, "sym", "-e", nest], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        print("main+0", file=process.stdin, flush=True)
        assert process.stdout.readline() == f"{symbols(nest)['main'][0]:#x} in {nest}\n"


def test_variables(nest):
    tally = symbols(nest)["tally"]
    inside, past = sym("-e", nest, hex(tally[9]), hex(tally.stop))
    assert inside["variable"] == {"name": "tally", "start": hex(tally[0]), "size": 64}
    assert past.get("variable", {}).get("name") != "tally"
    assert "tally+0x9  [variable of 64 bytes in .bss]" in check(DOWSE, "sym", "-e", nest, "tally+9")


def test_never_the_nearest_earlier_symbol():
    program = build_nest("-O2", debug="-g0")
    code = symbols(program)
    check("objcopy", "--strip-symbol=mark", program)
    assert {function(answer) for answer in sweep(code["mark"], "-e", program)} == {None}
    gap = next(place.stop for place in code.values()
               if place.stop in llvm_agreement.text_section(program) and place.stop % 16)
    answer, = sym("-e", program, hex(gap))
    assert function(answer) is None and "outside every symbol" in answer["note"]


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-fuse-ld=lld", "-fcf-protection -Wl,-z,ibtplt"])
def test_plt_entries(flags):
    program = build_nest("-s", *flags.split())
    entries = re.findall(r"(?m)^(\w+) <(\w+@plt)>:", check("objdump", "-d", program))
    answers = sym("-e", program, *(address for address, _ in entries))
    assert len(entries) > 5 and list(map(function, answers)) == [name for _, name in entries]


def assert_resolves(at, *source):
    call, table, strdup, time, heap, nothing = sym(
        *source, at["call"], at["table"], at["strdup"], at["time"], at["heap"], "0x10")
    assert stack(call) == NEST and call["bias"] == at["base"]
    assert int(call["frames"][0]["offset"], 16) == int(at["call"], 16) - int(at["base"], 16)
    assert table["variable"]["name"] == "table"
    assert function(strdup) == "strdup" and "libc.so" in strdup["frames"][0]["module"]
    assert function(time).endswith("time") and time["frames"][0]["module"] == "[vdso]"
    assert "part of no module" in heap["note"] and "not mapped" in nothing["note"]


def test_process_whose_program_was_deleted(nest):
    with running(shutil.copy(nest, "./copy")) as (process, at):
        os.remove("copy")
        assert_resolves(at, "--pid", process.pid)
        assert f"{at['call']} - {at['base']} (load bias" in check(
            DOWSE, "sym", "--pid", process.pid, at["call"])
    assert str(process.pid) in dowse("sym", "--pid", process.pid, "0x1").stderr


def test_core(nest):
    with running(shutil.copy(nest, "./copy")) as (process, at):
        check("gcore", "-o", "core", process.pid)
    core = f"core.{process.pid}"
    assert_resolves(at, "--core", core)
    build_nest("-O2", output="copy")
    answer, = sym("--core", core, at["call"])
    assert function(answer) is None and "has been replaced" in answer["note"]
    assert_resolves(at, "--core", core, "-e", nest)
    assert_resolves(at, "-e", core, "-e", nest)
    os.truncate(core, 3000)
    assert "cut short" in dowse("sym", "--core", core, at["call"]).stderr
    assert "not a core file" in dowse("sym", "--core", nest, at["call"]).stderr


def test_jit_code(nest):
    with running(nest) as (process, at):
        start = int(at["jit"], 16)
        assert "perf map" in sym("--pid", process.pid, at["jit"])[0]["note"]
        perf_map = Path(f"/tmp/perf-{process.pid}.map")
        perf_map.write_text(f"{start + 8:x} 10 old\n{start:x} 20 JS:*new f.js:1\r\n{start:x}")
        try:
            answers = sweep([start + 9, start + 32], "--pid", process.pid)
            assert sweep([start + 9], "--perf-map", perf_map)[0]["function_start"] == at["jit"]
        finally:
            perf_map.unlink()
    assert list(map(function, answers)) == ["JS:*new f.js:1", None]


def link_with_map(*flags):
    """Leaves the stripped program in bin/ and its map apart. Returns the symbols."""
    os.mkdir("bin")
    code = symbols(build_nest("-Wl,-Map=link.map", *flags))
    check("strip", "nest", "-o", "bin/nest")
    os.remove("nest")
    return code


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_runtime_address_through_a_link_map(linker):
    link_with_map(f"-fuse-ld={linker}")
    with running("bin/nest") as (_, at):
        pass
    Path("saved.map").write_bytes(Path("link.map").read_bytes().replace(b"\n", b"\r\n"))
    for arguments in (["--map", "link.map", "--base", at["base"]],
                      ["--map", "saved.map", "--base", f"main={at['main']}"],
                      ["--map", "link.map", "--base", at["base"], "-e", "bin/nest"]):
        call, table = sym(*arguments, at["call"], at["table"])
        assert (function(call), table["variable"]["name"]) == ("outer", "table")
        assert ("uncertain" in call) == (linker != "lld" and "-e" not in arguments)
    base = int(at["base"], 16)
    for wrong in [], *([f"--base={value:x}"] for value in (base + 16, base + 2**24, 2**64 - 4096)):
        result = dowse("sym", "--map", "link.map", *wrong, at["call"])
        assert re.search("warning: .*(base|loaded)", result.stderr) and "    ??" in result.stdout


@pytest.mark.parametrize("flags, name", [
    ("-fuse-ld=bfd", None), ("-ffunction-sections", "private_step"),
    ("-fuse-ld=lld", "private_step")])
def test_static_function_in_a_link_map(flags, name):
    code = link_with_map("-fno-toplevel-reorder", flags)
    assert code["outer"].stop <= code["private_step"][0]
    address = hex(code["private_step"][2])
    assert function(sym("--map", "link.map", "-e", "bin/nest", address)[0]) == name
    alone, = sym("--map", "link.map", address)
    assert function(alone) == name or alone["uncertain"]
    shutil.move("bin/nest", "link")
    assert function(sym("--map", "link.map", address)[0]) == name


def test_names_from_a_map_are_those_from_the_file():
    check("rustc", "-O", ROOT / "tests/cases/inlined.rs", "-Clink-arg=-Wl,-Map=link.map")
    addresses = [code[0] for name, code in symbols("inlined").items() if "7inlined4main" in name]
    os.remove("inlined")
    assert "inlined::main" in map(function, sweep(addresses, "--map", "link.map"))


def test_padding_after_a_function_in_a_link_map():
    code = link_with_map("-O2", "-fuse-ld=bfd")
    gap = next(code[name].stop for name in ("mark", "_start") if code[name].stop % 16)
    assert function(sym("--map", "link.map", "-e", "bin/nest", hex(gap))[0]) is None


def test_map_of_a_program_with_fixed_addresses(nest):
    address = hex(link_with_map("-no-pie")["main"][0])
    for base in [], ["--base", "0x400000"]:
        assert function(sym("--map", "link.map", *base, address)[0]) == "main"
    result = dowse("sym", "--map", "link.map", "--base", "0x3ff000", address)
    assert "not position-independent" in result.stderr and "main" not in result.stdout
    assert "another build" in dowse("sym", "--map", "link.map", "-e", nest, address).stderr
    assert "not a link map" in dowse("sym", "--map", SOURCES / "nest.c", address).stderr


def test_definitions_of_a_name(nest):
    source = SOURCES / "profiler.c"
    check("gcc", "-g", "-fPIC", "-DSTATIC", "-c", source, "-o", "static.o")
    check("gcc", "-g", "-fPIC", "-shared", source, "static.o", "-o", "libmpi.so")
    check("gcc", "-s", "-fPIC", "-shared", source, "-o", "libprofiler.so")
    with running(nest, env={"LD_PRELOAD": "./libmpi.so ./libprofiler.so"}) as (process, _):
        found = sym("--pid", process.pid, "--name", "PMPI_Recv")[0]["definitions"]
        for definition in found:
            answer, = sym("--pid", process.pid, definition["address"])
            assert answer["function_start"] == definition["offset"]
    assert sorted((Path(d["module"]).name, d["binding"], d["aliases"], d["reasons"][0][:6])
                  for d in found) == [("libmpi.so", "global", ["MPI_Recv"], "anothe"),
                                      ("libmpi.so", "local", [], "static"),
                                      ("libprofiler.so", "global", ["MPI_Recv"], "anothe")]
    text = check(DOWSE, "sym", "-e", "libmpi.so", "--name", "MPI_Recv")
    assert "weak function" in text and "an alias of PMPI_Recv" in text
    result = dowse("sym", "-e", "libmpi.so", "--name", "Recv")
    assert result.returncode == 1 and "no symbol is called Recv" in result.stderr


@pytest.mark.parametrize("name", ["geometry::measure", "measure"])
def test_definitions_of_an_overloaded_name(name):
    check("g++", SOURCES / "shapes.cpp", "-o", "shapes")
    found = sym("-e", "shapes", "--name", name)[0]["definitions"]
    assert sorted(d["name"] for d in found) == ["geometry::measure(char const*)",
                                                "geometry::measure(int)"]
    assert all("overload" in d["reasons"][-1] for d in found)


@pytest.mark.parametrize("arguments", ["--pid 1 --core x", "--base 0x1000 1", "--name x",
                                       "--annotate --json", "--pid x"])
def test_usage_errors(arguments):
    assert dowse("sym", *arguments.split()).returncode == 2
