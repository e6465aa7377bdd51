"""The walk of glibc's malloc, against the program's own list of its blocks; and heaps, processes
and cores that cannot be read, or only in part."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from recorded import child_of, wait_until
from snapshots import census, finish, gcore, kernel_core, paths, ready, snapshot, tell
from support import DOWSE, MIMALLOC, build, dowse, dowse_json, execute

# Folders with other versions of glibc and its loader, to try by hand.
OTHER_LIBCS = os.environ.get("DOWSE_TEST_LIBCS", "").split()


@pytest.fixture(scope="module", params=["", *OTHER_LIBCS])
def shuffler(request, tmp_path_factory):
    flags = [f"-Wl,--dynamic-linker={request.param}/ld-linux-x86-64.so.2,-rpath={request.param}"]
    return build("snapshot_malloc.c", "-O1", "-fno-builtin", *(flags if request.param else []),
                 output=tmp_path_factory.mktemp("malloc") / "shuffler")


def live_blocks():
    return {(address, int(size))
            for address, size in map(str.split, Path("live").read_text().splitlines())}


def found_blocks():
    return {(address, size) for address, (_, size) in census("it.dowse", "address").items()}


def warnings_of(source, *options):
    result = dowse("snapshot", "-q", "-o", "it.dowse", *options, source)
    assert result.returncode == 0
    assert len(dowse_json("census", "it.dowse")["warnings"]) == result.stderr.count("Warning: ")
    return result.stderr


def refusal_of(*arguments, program=(DOWSE,)):
    result = execute(*program, "snapshot", "-o", "/dev/null", *arguments)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize("mode, seed", [("plain", 1), ("plain", 2), ("sbrk", 3), ("blocked", 4),
                                        ("threads", 5), ("fork", 6)])
def test_the_blocks_are_exactly_the_live_ones(shuffler, mode, seed):
    with ready(shuffler, mode, seed) as process:
        snapshot(child_of(process) if mode == "fork" else process.pid)
    assert len(live_blocks()) > 1000 and live_blocks() <= found_blocks()
    # glibc keeps a table for each thread that was started.
    assert len(found_blocks() - live_blocks()) == (4 if mode in ("threads", "fork") else 0)


def test_a_static_and_stripped_program():
    program = build("snapshot_malloc.c", "-fno-builtin", "-static", "-s")
    with ready(program, "blocked", 7) as process:
        snapshot(process.pid)
    assert live_blocks() <= found_blocks() and len(found_blocks() - live_blocks()) < 8


@pytest.mark.parametrize("mode, words", [("overflow", "right after the block of"),
                                         ("top", "right after the block of 83886"),
                                         ("stale", "written to after it was freed")])
def test_a_damaged_heap_is_read_around_the_damage(shuffler, mode, words):
    with ready(shuffler, mode, 8) as process:
        said = warnings_of(process.pid)
    assert "The heap is damaged" in said and words in said
    assert len(live_blocks() - found_blocks()) <= (3 if mode == "overflow" else 0)


@pytest.mark.parametrize("library, name", [("libjemalloc.so.2", "jemalloc"),
                                           (MIMALLOC, "mimalloc")])
def test_another_allocator_is_named(library, name):
    with ready(build("snapshot_server.c"), env={"LD_PRELOAD": library}) as process:
        tell(process, "+")
        said = warnings_of(process.pid)
        assert finish(process) == 0
    assert f"allocator is {name}" in said and "dowse run" in said
    assert dowse_json("report", "it.dowse")["unchecked"]


def test_an_unknown_allocator():
    Path("bare.s").write_text(".globl _start\n_start: mov $34, %eax\nsyscall\n")
    with subprocess.Popen([build(Path("bare.s").resolve(), "-static", "-nostdlib")]) as process:
        said = refusal_of(process.pid)
        process.kill()
    assert "allocator is unknown" in said


def test_no_such_process_or_file():
    assert "there is no process 4194304" in refusal_of(4194304)
    assert "there is no process 99999999999" in refusal_of(99999999999)
    assert "No such file" in refusal_of("nothing")
    assert "not a core file" in refusal_of(DOWSE)
    assert dowse("snapshot").returncode == 2


def test_a_process_that_has_ended():
    with subprocess.Popen(["true"]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in refusal_of(process.pid)


def test_no_permission_says_how_to_get_it():
    # Without privileges, a process that cannot be dumped is closed even to its own user.
    program = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print('ready', flush=True); input()"
    powerless = ("setpriv", "--bounding-set=-all") if os.geteuid() == 0 else ()
    with ready("/usr/bin/python3", "-c", program) as process:
        said = refusal_of(process.pid, program=(*powerless, DOWSE))
        process.kill()
    assert "as root" in said and "CAP_SYS_PTRACE" in said


def test_a_process_in_a_debugger():
    with ready(build("snapshot_server.c")) as process:
        with subprocess.Popen(["gdb", "-q", "-nx", "-p", str(process.pid)], stdin=subprocess.PIPE,
                              stdout=subprocess.DEVNULL) as gdb:
            status = Path(f"/proc/{process.pid}/status")
            wait_until(lambda: "TracerPid:\t0" not in status.read_text())
            assert f"being traced by process {gdb.pid}" in refusal_of(process.pid)


def test_a_place_that_cannot_be_written_is_refused_before_the_process_is_touched():
    result = dowse("snapshot", "-o", "no/such/folder", 4194304)
    assert result.returncode == 1 and "cannot write no/such/folder" in result.stderr


def test_a_core_from_the_kernel_whole_and_cut():
    whole = kernel_core(build("snapshot_server.c"))
    assert paths(snapshot(whole), "size = 1160") == {"g_entries(->next)*": 100}
    data, counts = whole.read_bytes(), set()
    for length in [0, 40, 2000, *range(12000, len(data), len(data) // 12)]:
        Path("cut").write_bytes(data[:length])
        result = dowse("snapshot", "-q", "-o", "it.dowse", "cut")
        assert ("cut short" if length > 40 else "not a core file") in result.stderr
        assert result.returncode in (0, 1)
        if result.returncode == 0:
            counts.add(census("it.dowse", "size")["1160"][0])
    assert max(counts) == 100 and min(counts) < 100


@pytest.mark.parametrize("size", [1 << 44, 0x6262626262626260])
def test_a_core_that_claims_huge_mappings(case, size):
    with ready(case("retained_cache")) as process:
        whole = gcore(process.pid).read_bytes()
    (table,), (count,) = struct.unpack_from("Q", whole, 32), struct.unpack_from("H", whole, 56)
    for number in range(count):
        data = bytearray(whole)
        struct.pack_into("Q", data, table + 56 * number + 40, size)  # p_memsz
        Path("huge").write_bytes(data)
        result = dowse("snapshot", "-q", "-o", "it.dowse", "huge")
        assert result.returncode in (0, 1) and "out of memory" not in result.stderr


def test_a_cut_core_from_gcore_has_its_blocks_but_no_names(case):
    with ready(case("retained_cache")) as process:
        data = gcore(process.pid).read_bytes()
    Path("cut").write_bytes(data[:len(data) * 7 // 8])
    said = warnings_of("cut")
    assert "cut short" in said and "no root has a name" in said
    assert census("it.dowse", "size")["4104"][0] == 253


def test_a_core_whose_executable_differs():
    program = build("snapshot_server.c")
    with ready(program) as process:
        tell(process, "+")
        core = gcore(process.pid)
    kept = Path(f"root{program}")
    kept.parent.mkdir(parents=True)
    shutil.move(program, kept)
    Path("root/usr").symlink_to("/usr")
    build("snapshot_server.c", "-O2")
    assert f"{program} has been replaced" in warnings_of(core)
    text, = paths("it.dowse", "size = 1160")
    assert text.startswith("snapshot_server+0x")
    assert paths(snapshot(core, "--sysroot", "root"), "size = 1160") == {"g_entries(->next)*": 100}


def test_a_running_program_whose_file_was_replaced():
    with ready(build("snapshot_server.c")) as process:
        tell(process, "+")
        build("snapshot_server.c", "-O2")
        assert paths(snapshot(process.pid), "size = 1160") == {"g_entries(->next)*": 100}
