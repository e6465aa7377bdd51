"""What `run`, `check` and `usage` share gives the same answers under each of them."""

import os
import re
import shutil
from pathlib import Path

import pytest
from recorded import MODES, functions, leaks
from support import BUILD, MIMALLOC, ROOT, build, check, dowse, dowse_json, execute, shared

LIBRARIES = ["libc.so.6", "libstdc++.so.6", "libjemalloc.so.2", MIMALLOC,
             "libtcmalloc_minimal.so.4"]
PREFIXES = {"BARE": ["", "__libc_"], "ALIAS": ["", "__libc_"], "JE": ["je_", "_rjem_"],
            "MI": ["mi_"], "HEAP": ["mi_heap_"], "TC": ["tc_"], "CXX": [""]}
PREFIXES["ALL"] = [prefix for key in ("BARE", "JE", "MI", "TC") for prefix in PREFIXES[key]]
# They have the sound of one, but are no way for a program to allocate or free.
NOT_ALLOCATING = re.compile(
    "nallocx|good_size|stats|mallopt|new_mode|deferred_free|heap_new|subproc|wdupenv"
    "|^__posix_memalign|try_new")
PATH_BYTES = 200


def table():
    """The action, the arguments and the traits of each function in dowse's one table."""
    folder = ROOT / "src/functions"
    operators = check("gcc", "-E", "-P", f"-I{ROOT}/src", f"-include{folder}/allocators.h", "-",
                      input="#define N(n, k, a) MAKES(n, CXX, a, k, 0)\nEACH_OPERATOR_NEW(N)\n"
                      "#define D(n, k, a) FREES(n, CXX, a, k, 0)\nEACH_OPERATOR_DELETE(D)\n")
    rows = {}
    source = (folder / "allocators.c").read_text().split("rows[] = {")[1]
    for macro, fields in re.findall(r"\b(MAKES|FREES|DOES)\((.*?)\)", source + operators):
        name, classes, *rest = (field.strip(' "') for field in fields.split(","))
        action = rest[1] if macro == "DOES" else macro
        letters = rest[0]
        for prefix in (p for key in classes.split("|") for p in PREFIXES[key.strip()]):
            rows[prefix + name] = (action, "h" * (prefix == "mi_heap_") + letters, rest[-1])
    return rows


def exports(library):
    path = check("gcc", f"-print-file-name={library}").strip()
    symbols = check("nm", "-D", "--defined-only", path)
    return set(re.findall(r" [TW] (\w+)(?:@@.*)?$", symbols, re.M))


@pytest.mark.parametrize("library", LIBRARIES[2:])
def test_the_table_has_every_entry_point(library):
    suspects = {name for name in exports(library)
                if re.search("^_Z[nd][wal]|^(?!_Z|Malloc|TCM).*(alloc|free|new|delete|dup)", name)}
    assert len(suspects) > 25
    assert [n for n in suspects - set(table()) if not NOT_ALLOCATING.search(n)] == []


@shared
def entry_points(library):
    return build("entry_points.c", "-O1", "-fno-builtin", "-Wl,--no-as-needed", f"-l:{library}")


@pytest.mark.parametrize("library, mode, is_renamed", [
    *((library, mode, False) for library in LIBRARIES for mode in MODES),
    *((library, "run", True) for library in LIBRARIES[2:])])
def test_each_function_of_the_table(library, mode, is_renamed):
    """The run alone shows that the table has the arguments right. Under another name, an allocator
    counts as linked into a library, and gets detours."""
    folder = Path.cwd() / ("d" * (PATH_BYTES - 2 - len(str(Path.cwd()))))
    folder.mkdir()
    words, expected, freed = [], [], 0
    for name, (action, letters, traits) in sorted(table().items()):
        if name not in exports_of(library):
            continue
        size = (4096 if "pvalloc" in name else PATH_BYTES if re.search("realpath|dupenv", name)
                else 604 + len(words) % 50 * 8)
        words.append(f"{name}:{action}:{letters}:{traits}:{size}")
        expected += [size] * (action == "MAKES")
        freed += action != "MAKES"
    assert len(words) >= 10
    command = [entry_points(library), *words]
    environment = os.environ | {"LONG_PATH": str(folder)}
    if is_renamed:
        environment["LD_PRELOAD"] = shutil.copy(
            check("gcc", f"-print-file-name={library}").strip(), "./libown.so")
    assert check(*command, env=environment) == "done\n"
    result = dowse(mode, "-q", "-o", "it.dowse", *command, env=environment)
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
    live = [site["end"] for site in dowse_json("top", "it.dowse")["sites"]
            if "try_one" in functions(site) and "own_heap" not in functions(site)]
    assert (sum(part["blocks"] for part in live), sum(part["bytes"] for part in live)) == (
        len(expected), sum(expected))
    if mode == "check":
        dowse(mode, "-q", "-o", "it.dowse", *command, env=environment | {"OVERFLOW": "1"})
        counts = {"overflow": 0, "use-after-free": 0}
        for error in dowse_json("errors", "it.dowse")["errors"]:
            counts[error["kind"]] += error["count"]
        assert counts == {"overflow": len(expected), "use-after-free": freed}


@shared
def exports_of(library):
    """glibc's own aliases are for a program that defines malloc, and `run` leaves them alone."""
    names = exports(library)
    return {n for n in names if not n.startswith("__libc_")} if library == "libc.so.6" else names


@shared
def fork_sites():
    return build("fork_sites.c")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("threads", [0, 2])
def test_a_child_and_its_parent_meet_new_stacks_at_once(mode, threads):
    """The sanitized build also checks each site against its stack."""
    execute(BUILD / "sanitized/dowse", mode, "-q", "-o", "it.dowse", fork_sites(), 25, threads)
    children = list(Path().glob("it.dowse.*"))
    assert len(children) == 25
    for child in children:
        lost = [(functions(row)[0], row["bytes"]) for row in leaks(child, "definite")
                if "in_both" in functions(row)]
        assert lost == [("lose_222", 222), ("lose_111", 111)]


@pytest.mark.parametrize("mode", MODES)
def test_garbage_that_is_copied_or_reused_hides_no_leak(mode):
    program = build("stale_copies.c", "-O1", "-fno-builtin")
    dowse(mode, "-o", "it.dowse", program)
    assert [row["bytes"] for row in leaks("it.dowse", "definite")] == [222, 111]
    if mode == "run":
        dowse(mode, "-o", "it.dowse", "--keep-leftovers", program)
        assert leaks("it.dowse", "definite") == []
