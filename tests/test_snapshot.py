"""dowse snapshot and dowse run --snapshot: what they find, and that they do no harm."""

import os
import pty
import resource
import signal
import time
from pathlib import Path

import pytest
from recorded import child_of, wait_until, waiting
from snapshots import census, finish, gcore, paths, ready, snapshot, start_dowse, tell
from support import ROOT, build, dowse, dowse_json

BODIES = "g_cache->store->newest(->older)*->body"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return build("snapshot_server.c", output=tmp_path_factory.mktemp("server") / "server")


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def holders(recording):
    return {row["name"]: row["retained"] for row in dowse_json("holders", recording)["holders"]}


def test_retained_cache_tracked(case):
    with waiting(case("retained_cache"), options=("-o", "run.dowse")) as run:
        snapshot(child_of(run))
    assert holders("it.dowse")["g_cache"] == {"bytes": 1028048, "blocks": 503}
    assert holders("it.dowse")["g_scratch"] == {"bytes": 12288, "blocks": 3}
    first = dowse_json("why", "it.dowse", "size = 4096")["paths"][0]
    assert (first["text"], first["objects"], first["bytes"]) == (BODIES, 250, 1024000)
    assert census("it.dowse", "leak") == {"reachable": (506, 1040336)}
    assert census("it.dowse", "site")["buffer_new"] == (253, 1036288)
    assert dowse_json("leaks", "run.dowse")["totals"]["reachable"]["blocks"] == 506


@pytest.mark.parametrize("source", [lambda pid: pid, gcore], ids=["live", "core"])
def test_retained_cache_untouched(case, source):
    with ready(case("retained_cache")) as process:
        snapshot(source(process.pid))
        assert finish(process) == 0
    assert dowse_json("why", "it.dowse", "size = 4096")["sizes"] == "usable"
    assert paths("it.dowse", "size = 4096") == {BODIES: 250, "g_scratch[i]": 3}
    assert holders("it.dowse")["g_cache"] == {"bytes": 250 * 4104 + 253 * 24, "blocks": 503}
    assert holders("it.dowse")["g_scratch"] == {"bytes": 3 * 4104, "blocks": 3}
    assert census("it.dowse", "leak").keys() == {"reachable"}


def test_era_one_is_what_was_allocated_between_two_snapshots_and_is_still_held(server):
    with waiting(server, options=("-o", "run.dowse")) as run:
        for commands in ["+", "++-", "--+"]:
            tell(run, commands)
            assert dowse("snapshot", child_of(run)).returncode == 0
        third = f"server.{child_of(run)}.3.dowse"
    assert census(third, "size", "--where", "era = 1") == {
        "1320": (100, 132000), "1480": (10, 14800)}
    assert census(third, "era") == {"0": (100, 116000), "1": (110, 146800), "2": (100, 164000)}


def test_blocks_have_ages(server):
    with waiting(server) as run:
        tell(run, "+")
        time.sleep(0.6)
        snapshot(child_of(run), name="aged.dowse")
    assert census("aged.dowse", "size", "--where", "age > 400ms") == {"1160": (100, 116000)}


@pytest.mark.parametrize("flags", [(), ("-static",), ("-O2", "-no-pie")], ids=" ".join)
def test_roots_have_names_without_debug_information(flags):
    with ready(build("snapshot_server.c", "-g0", *flags), "roots") as process:
        snapshot(process.pid)
    found = {size: list(paths("it.dowse", f"size = {size}")) for size in range(2008, 2100, 16)}
    assert found.pop(2008) == ["<frame of hold_in_frame, thread keeper>"]
    assert found.pop(2088) == ["<anonymous mappings>[i]"]
    assert found == {2024: ["<register r13, thread sleeper>"], 2040: ["t_scratch"],
                     2056: ["g_pair+8"], 2072: ["g_table[i]"]}
    assert sum(paths("it.dowse", "size = 2120").values()) == 700
    assert census("it.dowse", "leak", "--where", "leak != reachable") == {"definite": (1, 2104)}


def test_the_programs_data_is_saved_only_on_request(server):
    with ready(server, "roots") as process:
        snapshot(process.pid, name="bare.dowse")
        snapshot(process.pid, "--contents", name="full.dowse")
    address, = census("full.dowse", "address", "--where", "size = 2056")
    shown = {name: dowse("explore", name, input=f"{address}\ndata\n").stdout
             for name in ["bare.dowse", "full.dowse"]}
    assert "a secret word" in shown["full.dowse"]
    assert "secret" not in shown["bare.dowse"]


def test_a_second_snapshot_does_not_replace_the_first(server):
    with ready(server) as process:
        tell(process, "+")
        dowse("snapshot", process.pid)
        tell(process, "+")
        dowse("snapshot", process.pid)
    rows = dowse_json("diff", f"server.{process.pid}.dowse", f"server.{process.pid}.2.dowse",
                      "--by", "size")["rows"]
    assert [(row["key"], row["count"]) for row in rows] == [("1320", 100)]


def test_a_stopped_process_stays_stopped(case):
    with ready(case("retained_cache"), "stop") as process:
        wait_until(lambda: state_of(process.pid) == "T")
        assert paths(snapshot(process.pid), "size = 4096")[BODIES] == 250
        time.sleep(0.1)
        assert state_of(process.pid) == "T"
        process.send_signal(signal.SIGCONT)
        assert process.wait(timeout=60) == 0


def test_waits_in_the_kernel_are_not_cut_short(server):
    with ready(server, "waits") as process:
        tasks = list(Path(f"/proc/{process.pid}/task").iterdir())
        wait_until(lambda: all(state_of(task.name) == "S" for task in tasks))
        snapshot(process.pid)
        assert dowse("watch", "-q", "-n", "2", "-i", "10ms", process.pid).returncode == 0
        assert finish(process) == 0


def test_a_process_whose_main_thread_has_ended(server):
    with ready(server, "headless") as process:
        tell(process, "+")
        wait_until(lambda: state_of(process.pid) == "Z")
        assert sum(paths(snapshot(process.pid), "size = 1160").values()) == 100
        assert finish(process) == 0


@pytest.mark.parametrize("tracked", [False, True], ids=["untouched", "tracked"])
def test_busy_threads_are_caught_outside_the_allocator_and_survive_a_killed_dowse(server, tracked):
    with (waiting if tracked else ready)(server, "churn") as process:
        pid = child_of(process) if tracked else process.pid
        for _ in range(3):
            counts = census(snapshot(pid, name="busy.dowse"), "leak")
            # Three threads have 63 or 64 blocks each, and a table of thread-local storage.
            assert counts.keys() == {"reachable"} and 192 <= counts["reachable"][0] <= 195
        for _ in range(4):
            taker = start_dowse("snapshot", "-q", "-o", "killed.dowse", pid)
            while taker.poll() is None and state_of(pid) != "t":
                pass
            taker.kill()
            taker.wait()
        assert finish(process) == 0


def kilobytes(pid, field):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def test_pages_that_are_shared_since_a_fork_stay_shared():
    with ready(build("snapshot_malloc.c", "-fno-builtin"), "fork", 1) as process:
        shared = kilobytes(child_of(process), "Shared_Dirty")
        snapshot(child_of(process))
        assert kilobytes(child_of(process), "Shared_Dirty") > 0.95 * shared > 5000


def test_without_room_for_a_copy_the_process_is_read_in_place():
    program = "data = b'x' * (400 << 20); print('ready', flush=True); import sys; sys.stdin.read()"
    with ready("/usr/bin/python3", "-c", program) as process:
        result = dowse("snapshot", "-o", "it.dowse", process.pid,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (380 << 20,) * 2))
        assert finish(process) == 0
    assert "paused throughout" in result.stderr
    assert len(census("it.dowse", "address", "--where", "size > 400m")) == 1


def test_long_work_shows_progress_on_a_terminal(server):
    """dowse waits for a reader of its file, which makes the work as long as need be."""
    os.mkfifo("pipe")
    terminal, line = pty.openpty()
    with ready(server) as process:
        tell(process, "+")
        taker = start_dowse("snapshot", "-o", "pipe", process.pid, stderr=line)
        shown = b""
        while b"Writing the file... " not in shown:
            shown += os.read(terminal, 4096)
        Path("it.dowse").write_bytes(Path("pipe").read_bytes())
        assert taker.wait() == 0
    assert census("it.dowse", "size") == {"1160": (100, 116000)}


def test_run_takes_the_peak_however_brief_and_the_exit(server):
    assert dowse("run", "-o", "it.dowse", "--snapshot", "peak,exit", server, "peak").returncode == 0
    assert len(dowse_json("report", "it.dowse")["snapshots"]) == 2
    count, _ = census("it.dowse@peak", "site")["add_entries"]
    assert 2000 / 1.1 <= count <= 2000
    assert census("it.dowse@exit", "site") == {"add_entries": (10, 10000)}


def test_the_snapshot_at_exit_has_the_verdicts_of_the_leak_check(case):
    dowse("run", "-o", "it.dowse", "--snapshot", "exit", case("leak_kinds"))
    verdicts = census("it.dowse@exit", "leak")
    assert (verdicts["definite"], verdicts["indirect"]) == ((5, 412), (6, 320))
    assert verdicts["possible"] == (1, 256)
    assert list(paths("it.dowse", "size = 1100")) == ["t_scratch"]


def test_run_takes_snapshots_at_intervals_which_outlive_a_kill(server):
    with waiting(server, options=("-o", "it.dowse", "--snapshot", "0.05")) as run:
        for _ in range(2):
            tell(run, "+")
            time.sleep(1)
        os.kill(child_of(run), signal.SIGKILL)
    assert census("it.dowse", "site") == {"add_entries": (200, 248000)}
    assert len(census("it.dowse", "era")) >= 2


def test_a_sampled_run_is_read_as_an_untouched_process(server):
    with waiting(server, options=("-o", "run.dowse", "--sample", "64k")) as run:
        tell(run, "+")
        snapshot(child_of(run))
    assert census("it.dowse", "size") == {"1160": (100, 116000)}


@pytest.mark.parametrize("when", ["never", "0", "-1", "nan", "5x", ""])
def test_a_bad_moment_is_a_usage_error(when):
    result = dowse("run", "--snapshot", when, "true")
    assert result.returncode == 2 and "exit, peak or seconds" in result.stderr


def test_a_million_blocks():
    program = build(ROOT / "bench/workloads/bigheap.c", "-O2")
    with ready(program, 1000000, "wait") as process:
        counts = census(snapshot(process.pid), "size")
    assert counts["56"][0] == 1000000 and counts["24"][0] == 10000
