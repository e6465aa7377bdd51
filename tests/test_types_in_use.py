"""The types of real programs: structs that share a header, tokio's tasks, and --cast."""

import os
import re
import shutil
from pathlib import Path

import pytest
from recorded import child_of
from snapshots import census, paths, ready, snapshot
from support import DOWSE, PROGRAMS, build, check, dowse, dowse_json, execute, shared
from test_types import assert_marks, waiting

CASTS = ["timer.arg=session", "struct timer.data.pointer=request", "timer.slots=struct session *",
         "timer.items=session", "timer.handle=session"]
REGISTRY = Path("/usr/share/cargo/registry")


@shared
def kin_program(compiler, level):
    return build("types_kin.c", level, compiler=compiler)


def counts(*options):
    return {name: count for name, (count, _) in census("it.dowse", "type", *options).items()}


@pytest.mark.parametrize("compiler, level, tracked", [
    ("gcc", "-O0", False), ("gcc", "-O0", True), ("clang", "-O2", False)])
def test_structs_that_share_a_header(compiler, level, tracked):
    with waiting(kin_program(compiler, level), tracked) as (pid, _):
        snapshot(pid)
    found = counts()
    for name in ("text", "table", "native", "number", "truth", "call", "name", "dot", "line"):
        assert found.get(f"struct {name}") == 20, (name, found)
    assert found["begins with struct animal"] == 1
    assert [name for name in found if re.fullmatch(r"(struct|union) \w+\[\]", name)] == [
        "struct value[]"]
    assert paths("it.dowse", "size = 3000") == {"g_shapes[i]->style": 20}
    assert all(text.endswith("->spelling") for text in paths("it.dowse", "size = 2000"))
    why = dowse_json("why", "it.dowse", "size = 1000", "--ignore-edge", "header.next",
                     "--from", "g_values")
    assert [(path["text"], path["objects"]) for path in why["paths"]] == [
        ("g_values[i].as.object->slots", 20)]


def test_casts():
    with waiting(kin_program("gcc", "-O0"), False) as (pid, marks):
        snapshot(pid)
        assert "struct session" not in counts()
        snapshot(pid, *(f"--cast={cast}" for cast in CASTS))
    assert_marks(marks)
    assert (counts()["struct session"], counts()["request"]) == (4, 1)


def test_casts_of_names_that_are_not_there():
    with waiting(kin_program("gcc", "-O0"), False) as (pid, _):
        for cast, status, words in [
                ("timmer.arg=session", 1, "has no type 'timmer'"),
                ("timer.args=session", 1, "timer has no field 'args'; it has due, arg, data"),
                ("timer.arg=sesion", 1, "has no type 'sesion'"),
                ("timer.flags=session", 1, "timer.flags is no pointer"),
                ("timer=session", 2, "takes TYPE.FIELD=TYPE"), ("timer.arg=", 2, "takes TYPE")]:
            result = dowse("snapshot", "-o", "it.dowse", "--cast", cast, pid)
            assert (result.returncode, words in result.stderr) == (status, True), result.stderr
            assert not Path("it.dowse").exists()


def test_cast_for_a_run():
    program = kin_program("gcc", "-O0")
    assert "--cast needs --snapshot" in dowse("run", "--cast", CASTS[0], program).stderr
    dowse("run", "-o", "it.dowse", "--snapshot", "exit", "--cast", CASTS[0], program, input="")
    assert counts()["struct session"] == 1
    result = dowse("run", "--snapshot", "exit", "--cast", "timer.arg=sesion", program, input="")
    assert "has no type 'sesion'" in result.stderr


@shared
def tasks_program():
    shutil.copytree(PROGRAMS / "tasks", "tasks")
    check("cargo", "build", "--offline", "--config", "source.crates-io.replace-with='debian'",
          "--config", f"source.debian.directory='{REGISTRY}'", cwd="tasks")
    return Path("tasks/target/debug/app").resolve()


@pytest.mark.skipif(not any(REGISTRY.glob("tokio-1*")) or not shutil.which("cargo"),
                    reason="needs cargo and librust-tokio-dev")
@pytest.mark.parametrize("tracked", [False, True])
def test_tokio(tracked):
    with ready(*[DOWSE, "run", "-q", "--"] * tracked, tasks_program()) as process:
        snapshot(child_of(process) if tracked else process.pid)
    lines = (PROGRAMS / "tasks/src/main.rs").read_text().splitlines()
    at = {line.split("; // ")[1]: f"at main.rs:{number}"
          for number, line in enumerate(lines, 1) if "; // " in line}
    assert counts("--where", "type ~ ^task") == {
        f"task app::serve {at['serve waits']}": 20,
        f"task app::serve {at['serve calls']} > app::read_body {at['read_body']}": 10,
        f"task app::main::{{async}} {at['consumer']}": 1,
        "task app::serve, not started": 1}
    for size, count, ending in [
            (3000, 20, ".<task app::serve>.backlog"), (5000, 10, ".<task app::serve>.await.body"),
            (7000, 49, ".receiver[i]"), (9000, 30, ".tokens[key]")]:
        found = dowse_json("why", "it.dowse", f"size = {size} and leak = reachable")["paths"]
        assert sum(path["objects"] for path in found) == count
        assert all(path["text"].endswith(ending) and path["grade"] == "typed" for path in found)


def test_lua():
    script = """all = {}
        for i = 1, 3000 do all[i] = {name = "item " .. i, get = function() return i end} end
        collectgarbage() print("ready") io.stdout:flush() io.read()"""
    if execute("dpkg", "-s", "lua5.4", "liblua5.4-0-dbg").returncode:
        pytest.skip("needs lua5.4 and its debug information")
    with ready("lua5.4", "-e", script) as process:
        snapshot(process.pid)
    found = counts()
    assert not [name for name in found if "GCObject[]" in name]
    for name, others in [("Table", 50), ("TString", 400), ("LClosure", 5), ("UpVal", 5)]:
        assert 3000 <= found[f"struct {name}"] <= 3000 + others, found


@pytest.mark.skipif(not shutil.which("python3-dbg"), reason="needs python3-dbg")
@pytest.mark.parametrize("allocator", ["default", "malloc"])
def test_cpython(allocator):
    script = ("cache = {f'key {i}': [i + 0.5] for i in range(20000)}\n"
              "print('ready', flush=True); input()")
    with ready("python3-dbg", "-S", "-c", script,
               env={**os.environ, "PYTHONMALLOC": allocator}) as process:
        snapshot(process.pid)
        process.stdin.write("\n")
    found = counts()
    assert "struct _object[]" not in found
    for name, others in [("PyListObject", 200), ("PyFloatObject", 50), ("PyASCIIObject", 9000)]:
        assert 20000 <= found[name] <= 20000 + others, found
