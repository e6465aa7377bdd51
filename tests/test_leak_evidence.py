"""No false leak and no hidden one, however the process is looked at.

In the programs of tests/programs/evidence a lost block has 1,000 bytes, and one that is kept more.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from recorded import child_of, waiting
from snapshots import finish, ready, snapshot
from support import BUILD, DOWSE, build, dowse, dowse_json, execute, shared

LOST = 1000
UNSUPPORTED = 77
RUNS = ["run", "check", "usage"]
SNAPSHOTS = ["tracked", "untouched"]
MODES = RUNS + SNAPSHOTS


@shared
def program(source, *flags):
    compiler = "clang" if "clang" in flags else None
    return build(f"evidence/{source}", *(flag for flag in flags if flag != "clang"),
                 compiler=compiler)


def needs_header(path):
    return pytest.mark.skipif(not Path("/usr/include", path).exists(), reason=f"needs <{path}>")


def whole_core(pid):
    result = execute("gcore", "-o", "dumped", pid)
    assert result.returncode == 0, result.stderr
    # Of the failures that gdb reports, that on the kernel's page of system calls does no harm.
    if re.search(r"Memory read failed .* at 0x(?!ffff)", result.stderr):
        pytest.skip("this gdb leaves out a mapping that has a guard page within it")
    return f"dumped.{pid}"


def look(mode, *command):
    """Makes it.dowse of the program, at its end or while it waits."""
    if mode in RUNS:
        result = dowse(mode, "-q", "-o", "it.dowse", "--", *command)
        assert (result.returncode, result.stdout) == (0, "ready\n"), result.stderr
    elif mode == "tracked":
        with waiting(*command, options=("-q", "-o", "whole.dowse")) as process:
            snapshot(child_of(process))
    else:
        with ready(*command) as process:
            snapshot(whole_core(process.pid) if mode == "core" else process.pid)
            assert finish(process) == 0


def verdict(recording="it.dowse"):
    """The bytes that are lost, and those that are possibly lost."""
    totals = dowse_json("leaks", recording)["totals"]
    return totals["definite"]["bytes"] + totals["indirect"]["bytes"], totals["possible"]["bytes"]


def judge(mode, *command):
    look(mode, *command)
    return verdict()


@pytest.mark.parametrize("mode", MODES + ["core"])
@pytest.mark.parametrize("ending", ["outside", "inside", "finished"])
@pytest.mark.parametrize("stack", ["malloc", "mmap", "guarded", "global", "local"])
def test_a_coroutine_keeps_only_what_its_live_frames_hold(stack, ending, mode):
    coroutines = program("coroutines.c", "-O1")
    assert judge(mode, coroutines, "swapcontext", stack, ending) == (3 * LOST, 0)


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-s"], ["-O2", "clang"], ["-O2", "-no-pie"]],
                         ids=" ".join)
@pytest.mark.parametrize("stack", ["malloc", "local"])
def test_coroutines_are_known_however_they_were_compiled(stack, flags):
    assert judge("run", program("coroutines.c", *flags), "swapcontext", stack, "inside") == (
        3 * LOST, 0)


@pytest.mark.parametrize("mode", ["run", "check", "untouched"])
@pytest.mark.parametrize("ending", ["outside", "inside"])
@pytest.mark.parametrize("switch, stack", [
    ("setjmp", "malloc"), ("setjmp", "mmap"), ("setjmp", "global"), ("setjmp", "local"),
    ("bare", "malloc"), ("bare", "guarded")])
def test_a_coroutine_may_be_left_in_other_ways(switch, stack, ending, mode):
    assert judge(mode, program("coroutines.c", "-O1"), switch, stack, ending) == (3 * LOST, 0)


@pytest.mark.parametrize("mode", ["run", "check", "untouched"])
@pytest.mark.parametrize("stack", ["mmap", "global", "local"])
def test_a_stack_that_is_not_recognised_loses_nothing_falsely(stack, mode):
    lost, _ = judge(mode, program("coroutines.c", "-O1"), "bare", stack, "inside")
    assert lost <= 3 * LOST


@pytest.mark.parametrize("stack", ["malloc", "mmap", "global", "local"])
def test_the_stack_of_a_finished_coroutine_may_be_put_to_another_use(stack):
    lost, _ = judge("run", program("coroutines.c", "-O1"), "swapcontext", stack, "reused")
    assert lost == 3 * LOST


@needs_header("boost/context/fiber.hpp")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("arguments", [[], ["guarded"]], ids=["block", "guarded"])
def test_boost_fibers(arguments, mode):
    assert judge(mode, program("fibers.cpp", "-O2", "-lboost_context"), *arguments) == (2 * LOST, 0)


@pytest.mark.parametrize("mode", MODES + ["core"])
@pytest.mark.parametrize("state, lost", [
    ("parked", 4), ("handling", 4), ("unjoined", 4), ("joined", 8), ("detached", 8)])
@pytest.mark.parametrize("stack", ["glibc", "unguarded"])
def test_a_thread_keeps_only_what_its_live_frames_hold(stack, state, lost, mode):
    assert judge(mode, program("thread_stacks.c", "-O1"), stack, state) == (lost * LOST, 0)


@pytest.mark.parametrize("mode", ["run", "check", "untouched"])
@pytest.mark.parametrize("state, lost", [("parked", 4), ("unjoined", 4), ("joined", 8)])
@pytest.mark.parametrize("stack", ["malloc", "mmap", "global"])
def test_a_thread_on_a_stack_of_the_programs_own(stack, state, lost, mode):
    assert judge(mode, program("thread_stacks.c", "-O1"), stack, state) == (lost * LOST, 0)


@pytest.mark.parametrize("state, lost", [("parked", 4), ("detached", 8)])
def test_wherever_the_threads_are_stopped(state, lost):
    for _ in range(200 if os.environ.get("DOWSE_LONG_TESTS") else 30):
        assert judge("run", program("thread_stacks.c", "-O1"), "glibc", state) == (lost * LOST, 0)


def holder(place):
    command = [program("holders.c", "-O1"), place]
    alone = execute(*command)
    if alone.returncode == UNSUPPORTED:
        pytest.skip(f"this kernel refuses it: {alone.stderr}")
    return command


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("place", [
    "shared-anonymous", "shared-anonymous-readonly", "shared-anonymous-dropped",
    "shared-huge-anonymous", "shared-huge-memfd-dropped", "shared-huge-file-dropped",
    "protected-block", "protected-large-block", "protected-global", "protected-mapping",
    "protected-huge-mapping", "guard-block", "guard-mapping",
    "tagged-global", "tagged-block", "tagged-nan-block"])
def test_a_block_is_held_from_any_memory(place, mode):
    assert judge(mode, *holder(place)) == (LOST, 0)


@pytest.fixture(params=["own user", "nobody"])
def run_as(request):
    """Runs dowse in a folder of its own. Only root can open the file behind anonymous memory."""
    as_nobody = request.param == "nobody"
    if as_nobody and os.getuid() != 0:
        pytest.skip("the other case is already without privileges")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for file in (DOWSE, BUILD / "libdowse-tracker.so", program("holders.c", "-O1")):
            shutil.copy(file, folder)

        def run(place):
            holder(place)
            result = execute("./dowse", "run", "-q", "-o", "it.dowse", "./holders", place,
                             cwd=folder, user=65534 if as_nobody else None)
            assert result.returncode == 0, result.stderr
            return max(Path(folder).glob("it.dowse*"), key=lambda path: len(path.name))

        yield run


@pytest.mark.parametrize("place", [
    "shared-anonymous-forked", "shared-huge-anonymous", "shared-huge-anonymous-forked",
    "shared-huge-memfd-forked", "shared-huge-file-forked", "shared-huge-sysv-forked"])
def test_a_shared_page_counts_though_the_process_never_touched_it(place, run_as):
    assert verdict(run_as(place)) == (LOST, 0)


@pytest.mark.parametrize("mode", ["run", "untouched"])
def test_the_holes_of_a_sparse_mapping_are_not_filled(mode):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path("holder.data").symlink_to(f"{folder}/data")
        assert judge(mode, *holder("shared-huge-file")) == (LOST, 0)
        assert Path("holder.data").stat().st_blocks * 512 <= 2 << 20


@pytest.mark.parametrize("mode", ["run", "check", "untouched"])
def test_memory_that_cannot_be_read_is_named_if_something_seems_lost(mode):
    for place, count in (("shared-secret", 1), ("shared-secret-clean", 0)):
        if mode == "untouched":
            with ready(*holder(place)) as process:
                result = dowse("snapshot", "-q", "-o", "it.dowse", process.pid)
        else:
            result = dowse(mode, "-q", "-o", "it.dowse", *holder(place))
        assert result.returncode == 0, result.stderr
        unchecked = dowse_json("report", "it.dowse")["unchecked"]
        assert ["secret memory" in entry["why"] for entry in unchecked] == [True] * count


@needs_header("boost/lockfree/queue.hpp")
@pytest.mark.parametrize("mode", MODES)
def test_lock_free_containers(mode):
    assert judge(mode, program("lockfree.cpp", "-O1")) == (LOST, 0)


@pytest.mark.parametrize("mode", ["run", "untouched", "core"])
@pytest.mark.parametrize("flags", [["-O", "-Cdebuginfo=0"], ["-O"], []], ids=" ".join)
def test_rusts_hash_tables_own_their_blocks(flags, mode):
    source = Path(__file__).parent / "programs/evidence/hash_maps.rs"
    debug = [] if "-Cdebuginfo=0" in flags else ["-g"]
    subprocess.run(["rustc", "--edition=2021", *debug, *flags, source], check=True)
    assert judge(mode, "./hash_maps") == (0, 0)


@pytest.mark.parametrize("mode", ["run", "untouched"])
def test_owners_that_point_past_a_header(mode):
    owners = program("owners.cpp", "-O1", "-s", "-D_GLIBCXX_USE_CXX11_ABI=0")
    assert judge(mode, owners) == (LOST, 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", [
    ["-O0"], ["-O0", "-s"], ["-O2"], ["-O2", "-s"], ["-O2", "clang"]], ids=" ".join)
@pytest.mark.parametrize("place", ["frame-buffer", "frame-top"])
def test_a_word_left_in_a_frames_buffer_hides_no_leak(place, flags, mode):
    assert judge(mode, program("leftovers.c", *flags), place) == (
        (LOST, 0) if mode == "check" else (0, LOST))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("place, flags", [
    ("frame-padding", ["-O1", "-s"]), ("frame-scope", ["-O0"]), ("frame-scope", ["-O2"])])
def test_nor_does_one_that_no_live_variable_covers(place, flags, mode):
    is_undefined = (mode, place) == ("check", "frame-padding")
    assert judge(mode, program("leftovers.c", *flags), place) == (
        (LOST, 0) if is_undefined else (0, LOST))


@pytest.mark.parametrize("mode", SNAPSHOTS + ["core"])
@pytest.mark.parametrize("compiler", [[], ["clang"]], ids=["gcc", "clang"])
@pytest.mark.parametrize("place", ["global", "global-member", "block", "block-member"])
def test_nor_does_one_in_an_array_of_characters(place, compiler, mode):
    assert judge(mode, program("leftovers.c", "-O0", *compiler), place) == (0, LOST)
    assert dowse_json("why", "it.dowse", f"size = {LOST}")["paths"][0]["grade"] == "interior"


@pytest.mark.parametrize("mode", ["run", "check", "untouched"])
@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-s"], ["-O0", "clang"]], ids=" ".join)
@pytest.mark.parametrize("place", ["arena", "filled"])
def test_arenas_and_arrays_of_pointers_hold_their_blocks(place, flags, mode):
    assert judge(mode, program("leftovers.c", *flags), place) == (0, 0)
