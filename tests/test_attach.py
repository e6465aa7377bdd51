"""`dowse attach`: what it records, and what it refuses."""

import ctypes
import ctypes.util
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from attaching import attached, link_plugin, program, started, tell, traces_of_dowse
from recorded import amount, child_of, functions, leaks, site_total, text, wait_until, waiting
from support import DOWSE, check, dowse, dowse_json, execute

EARLIER = "(before attach)"
PTRACE_SEIZE = 0x4206
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may read a seccomp filter")


def lost(recording):
    return {functions(row)[0]: amount(row["bytes"], row["blocks"]) for row in leaks(recording)}


def gaps(recording="it.dowse"):
    return " ".join(f"{gap['what']}: {gap['why']}"
                    for gap in dowse_json("report", recording)["unchecked"])


def code_of_libc(pid):
    """Without the end of its last page, where the few instructions for errands stay."""
    line = next(x for x in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if "r-xp" in x and "libc.so" in x)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        return memory.read(end - start - 64)


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",)])
def test_new_blocks_have_stacks_and_earlier_ones_join_the_leak_check(flags):
    with started(program("subject.c", *flags)) as process:
        with attached(process.pid):
            tell(process, "gle")
        tell(process, "g")
    assert site_total("it.dowse", "grow", "end") == amount(200_000, 1000)
    report = dowse_json("report", "it.dowse")
    assert report["total"] == amount(200_000 + 1500 + 1024, 1014)
    assert report["end"] == amount(201_500, 1005)
    assert (report["process"]["ending"], report["unchecked"]) == ("running", [])
    assert lost("it.dowse") == {"lose": amount(1500, 5), EARLIER: amount(10_000, 10)}
    assert functions(dowse_json("top", "it.dowse")["sites"][0])[:3] == ["grow", "obey", "main"]


def test_it_leaves_nothing_behind_and_attaches_again():
    link_plugin()
    with started(program("subject.c"), "waiting") as process:
        before = traces_of_dowse(process.pid), code_of_libc(process.pid)
        for orders in "g", "ttt", "p":
            with attached(process.pid, output=f"{orders}.dowse"):
                assert code_of_libc(process.pid) != before[1]
                tell(process, orders)
            assert (traces_of_dowse(process.pid), code_of_libc(process.pid)) == before
    threads = dowse_json("top", "ttt.dowse", "--where", "site ~ ^grow$")["sites"]
    assert sum(site["total"]["blocks"] for site in threads) == 30
    assert len(dowse_json("report", "ttt.dowse")["threads"]) == 5  # with main, and the earlier
    assert site_total("p.dowse", "plugin_work") == amount(777, 1)


def test_other_commands_read_it_meanwhile():
    with started(program("subject.c")) as process, attached(process.pid) as tracker:
        tell(process, "g")
        check(DOWSE, "snapshot", "-o", "first.dowse", process.pid)
        tell(process, "gl")
        check(DOWSE, "snapshot", "-o", "second.dowse", tracker.pid)
        for pid in process.pid, tracker.pid:
            assert site_total(pid, "grow", "end") == amount(400_000, 2000)
            assert lost(pid) == {"lose": amount(1500, 5), EARLIER: amount(10_000, 10)}
        assert "Warning" not in text("top", process.pid)
        assert "still running" in dowse_json("top", process.pid)["unchecked"][0]["why"]
        assert f"snapshot -o FILE {process.pid}" in dowse("why", process.pid, "size = 1").stderr
        assert f"{EARLIER}\n" in text("leaks", process.pid)
        with subprocess.Popen([DOWSE, "watch", "-q", "-i", "0.05", "-o", "watch.dowse",
                               str(process.pid)]) as watch:
            wait_until(Path("watch.dowse").exists)
            watch.send_signal(signal.SIGINT)
    assert "grow" in text("census", "watch.dowse", "--by", "site")
    rows = dowse_json("census", "second.dowse", "--by", "era", "--where", "site ~ ^grow$")["rows"]
    assert [row["bytes"] for row in rows] == [200_000, 200_000]
    path = text("why", "first.dowse", "site ~ ^grow$")
    assert "shelf" in path
    assert EARLIER in text("census", "first.dowse", "--by", "site")


def test_sampling_exports_and_the_time_limit():
    with started(program("subject.c")) as process:
        with attached(process.pid, "--sample", "4k", "--export-every", "0.05"):
            tell(process, "g" * 20)
            wait_until(Path("it.000002.pprof").exists)
        assert dowse("attach", "--for", "0.01", "--error-exitcode", "9", "-o", "brief.dowse",
                     process.pid).returncode == 9
    assert 3_600_000 < site_total("it.dowse", "grow", "end")["bytes"] < 4_400_000
    assert "only a sample" in gaps()


@pytest.mark.parametrize("order, ending, why", [
    ("q", "exit", ""), ("x", "exec", "another program"), (None, "unknown", "without calling exit")])
def test_the_end_of_the_process(order, ending, why):
    with started(program("subject.c")) as process, attached(process.pid) as tracker:
        tell(process, "gl")
        if order:
            print(order, file=process.stdin, end="", flush=True)
        else:
            process.terminate()
        assert tracker.wait(60) == 0
        assert order != "q" or process.wait() == 7
    report = dowse_json("report", "it.dowse")
    assert report["process"]["ending"] == ending and report["end"] == amount(201_500, 1005)
    assert why in gaps() and bool(why) == bool(gaps())
    if ending == "exit":
        assert report["process"]["exit_status"] == 7
        assert lost("it.dowse") == {"lose": amount(1500, 5), EARLIER: amount(10_000, 10)}


def test_a_child_is_left_out_and_can_be_attached_to():
    with started(program("subject.c")) as process, attached(process.pid):
        tell(process, "fg")
        child = child_of(process)
        assert "not running under" in dowse("top", child).stderr
        with attached(child, output="child.dowse"):
            tell(process, "g")
        assert not any("dowse." in line for line in traces_of_dowse(child)[2])
    assert dowse_json("report", "it.dowse")["total"]["blocks"] == 0
    assert site_total("child.dowse", "grow") == amount(200_000, 1000)
    assert "child processes" in text("report", "it.dowse")


def test_in_a_container():
    isolate = ["unshare", "-Urpfmn", "--kill-child", "--mount-proc"]
    if execute(*isolate, "true").returncode:
        pytest.skip("needs user namespaces")
    Path("inner").mkdir()
    script = (f"mount -t tmpfs none /dev/shm && mount -t tmpfs none inner && "
              f"cp {program('subject.c')} inner/only-here && exec inner/only-here")
    with started(*isolate, "sh", "-c", script) as process, attached(child_of(process)) as tracker:
        tell(process, "gtl")
        assert site_total(child_of(process), "grow") == amount(202_000, 1010)
        assert lost(tracker.pid)["lose"] == amount(1500, 5)
        print("q", file=process.stdin, end="", flush=True)
        assert tracker.wait(60) == 0
    assert lost("it.dowse") == {"lose": amount(1500, 5), EARLIER: amount(10_000, 10)}
    assert gaps() == ""


@pytest.mark.parametrize("library", ["jemalloc", "mimalloc", "tcmalloc_minimal", "musl", "linked"])
def test_other_allocators(library):
    flags, preload = (), {}
    if library == "musl":
        if not shutil.which("musl-gcc"):
            pytest.skip("needs musl-tools")
        flags = ("musl", "-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu")
    elif library == "linked":
        flags = ("-l:libjemalloc_pic.a", "-lm")
    else:
        preload = {"LD_PRELOAD": ctypes.util.find_library(library)}
    with started(program("subject.c", *flags), env=os.environ | preload) as process:
        with attached(process.pid) as tracker:
            tell(process, "ge")
    report = dowse_json("report", "it.dowse")
    assert (report["total"], report["end"]) == (amount(201_024, 1009), amount(200_000, 1000))
    assert site_total("it.dowse", "grow") == amount(200_000, 1000)
    # Only a block from before holds the list.
    assert {row["kind"] for row in leaks("it.dowse")} <= {"possible"}
    assert "before dowse came" in gaps() and "glibc" not in tracker.said


@pytest.mark.parametrize("flags", [("-ljemalloc",), ("-l:libjemalloc_pic.a", "-lm"),
                                   ("-static", "-ljemalloc", "-lm")])
def test_the_records_of_jemalloc_hide_no_leak(flags):
    expected = {("lose", "definite"): 1500, ("lose_large", "definite"): 3_000_000,
                ("grow", "possible"): 200_000}
    with started(program("subject.c", "-Wl,--no-as-needed", *flags)) as process:
        with attached(process.pid) as tracker:
            tell(process, "glL")
            meanwhile = leaks(process.pid)
            print("q", file=process.stdin, end="", flush=True)
            assert tracker.wait(60) == 0
    for rows in meanwhile, leaks("it.dowse"):
        found = Counter()
        for row in rows:
            found[functions(row)[0], row["kind"]] += row["bytes"]
        assert found == expected
    assert "leaks of up to 200000 bytes may hide" in gaps()


def test_a_static_program_that_never_frees():
    if not shutil.which("musl-gcc"):
        pytest.skip("needs musl-tools")
    never_frees = program("never_frees.c", "musl", "-static")
    with started(never_frees) as process:
        assert "malloc but no free" in refusal(process.pid)
    check(DOWSE, "run", "-qo", "it.dowse", never_frees, stdin=subprocess.DEVNULL)
    assert lost("it.dowse") == {"lose": amount(20_000, 100)}


@pytest.mark.parametrize("library", [None, "jemalloc", "tcmalloc_minimal"])
def test_operator_new_can_throw(library):
    preload = {"LD_PRELOAD": ctypes.util.find_library(library)} if library else {}
    with started(program("throws.cpp"), env=os.environ | preload,
                 stderr=subprocess.DEVNULL) as process, attached(process.pid):
        tell(process, "a")
    site = dowse_json("top", "it.dowse", "--sort", "end")["sites"][0]
    assert "make_arrays" in functions(site)[0] and site["end"] == amount(50_000, 100)


def test_an_allocator_that_comes_later_is_a_gap():
    Path("plugin.so").symlink_to(program("plugin.c", "-shared", "-fPIC", "-DOWN_ALLOCATOR"))
    with started(program("subject.c")) as process, attached(process.pid):
        tell(process, "p")
    assert "the heap of plugin: it has an allocator, and was loaded after" in gaps()


def refusal(pid, *before, **options):
    result = execute(*before, DOWSE, "attach", "--for", "0.01", "-o", "/dev/null", pid, **options)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1, result.stderr
    assert "attached" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("how, words", [
    ("strict", "strict mode"),
    pytest.param("deadly", "could kill it for the system call socketpair", marks=needs_root),
    pytest.param("one-thread", "could kill it for the system call tkill", marks=needs_root),
    pytest.param("refusing", "could not start in it: Operation not permitted", marks=needs_root)])
def test_a_seccomp_filter_in_the_way(how, words):
    with started(program("subject.c"), how) as process:
        before = traces_of_dowse(process.pid), code_of_libc(process.pid)
        assert words in refusal(process.pid)
        tell(process, "  ")
        assert (traces_of_dowse(process.pid), code_of_libc(process.pid)) == before


@needs_root
def test_a_harmless_filter():
    unprivileged = ["setpriv", "--bounding-set=-sys_admin"]
    with started(program("subject.c"), "harmless") as process:
        assert "--trust-seccomp" in refusal(process.pid, *unprivileged)
        check(*unprivileged, DOWSE, "attach", "--trust-seccomp", "--sample=1k", "--for=0.01",
              process.pid)
        with attached(process.pid, "--sample=1"):
            tell(process, "g")
        tell(process, "g")
    assert site_total("it.dowse", "grow") == amount(200_000, 1000)


def test_the_other_refusals():
    assert "there is no process 4194305" in refusal(4194305)
    with started(program("subject.c"), "private") as process:
        drop = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
        assert "CAP_SYS_PTRACE" in refusal(process.pid, *drop)
    with started("prlimit", "--as=4000000000", program("subject.c")) as process:
        assert "limit on its address space" in refusal(process.pid)
    with waiting(program("subject.c")) as process:
        assert "already tracked" in refusal(child_of(process))
    with started(program("subject.c")) as process:
        with attached(process.pid) as tracker:
            assert f"tracked, by the dowse with the ID {tracker.pid}" in refusal(process.pid)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert "suspended" in refusal(process.pid)
        process.send_signal(signal.SIGCONT)
        tell(process, "g")
        assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, process.pid, 0, 0) == 0
        assert f"being traced by process {os.getpid()}" in refusal(process.pid)
