"""Snapshots of the whole process: the program's own mappings, and the split of what is resident."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from haskell import compiled, started
from recorded import child_of, functions, text, waiting
from snapshots import census, gcore, paths, ready, snapshot, tell
from support import ROOT, build, dowse, dowse_json, shared

MEGABYTE = 1 << 20
MODES = ["untouched", "tracked"]
GROWING_DICT = """
import sys
cache = {}
while print("ready", flush=True) or sys.stdin.readline():
    for i in range(len(cache), len(cache) + 60000):
        cache[f"key {i}"] = [i, "v" * 80 + str(i)]
"""


def kernel_resident(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) << 10


def before_and_after(mode, *command, allowed=None):
    """Snapshots around one line of input, and the kernel's figure at the second."""
    options = ("-q", "-o", "whole.dowse")
    with waiting(*command, options=options) if mode == "tracked" else ready(*command) as process:
        pid = child_of(process) if mode == "tracked" else process.pid
        old = Path(snapshot(pid, name="old.dowse", allowed=allowed)).resolve()
        tell(process, "\n")
        new = Path(snapshot(pid, name="new.dowse", allowed=allowed)).resolve()
        return old, new, kernel_resident(pid)


@shared
def program(*flags):
    return build("own_mappings.c", *flags)


@shared
def looked_at(mode):
    return before_and_after(mode, program())


def owners(recording):
    return {name: size for name, (_, size) in census(recording, "owner").items()}


def split_of(recording, kernel_bytes):
    resident = dowse_json("report", recording)["resident"]
    assert sum(resident["parts"].values()) == pytest.approx(kernel_bytes, rel=0.05)
    assert resident["parts"]["other"] < max(kernel_bytes / 10, 3 * MEGABYTE)
    return resident


@pytest.mark.parametrize("mode", MODES)
def test_growth_in_mappings_has_an_owner(mode):
    old, new, _ = looked_at(mode)
    difference = dowse_json("diff", old, new, "--by", "owner")
    first = difference["rows"][0]
    assert first["key"] == "g_arenas"
    assert census(new, "owner")["g_arenas"][1] == pytest.approx(32 * MEGABYTE, abs=16384)
    sides = [difference[side]["resident"]["parts"]["mappings"] for side in ("old", "new")]
    assert sides[1] - sides[0] == pytest.approx(32 * MEGABYTE, abs=16384)
    assert re.search(r"\+32.0 MiB  the program's own mappings", text("diff", old, new))


@pytest.mark.parametrize("mode", MODES)
def test_types_are_carried_through_mappings(mode):
    recording = looked_at(mode)[1]
    assert paths(recording, 'type = "struct node"') == {"g_list(->next)*": 1000}
    assert paths(recording, 'type = "struct payload"') == {"g_list(->next)*->payload": 1000}
    assert paths(recording, 'type = "struct row"') == {"g_catalog->rows[i]": 300}
    assert paths(recording, 'type = "struct item"') == {"g_slots[i].item": 400}


@pytest.mark.parametrize("mode", MODES)
def test_neighbours_keep_their_memory_from_a_limit_and_a_cursor(mode):
    owned = owners(looked_at(mode)[1])
    assert (owned["g_before"], owned["g_later"]) == (2 * MEGABYTE, 3 * MEGABYTE)


@pytest.mark.parametrize("mode", MODES)
def test_only_pages_in_memory_count(mode):
    owned = owners(looked_at(mode)[1])
    assert owned["g_reserved"] == 8192 and "g_only_read" not in owned


@pytest.mark.parametrize("mode", MODES)
def test_a_mapping_is_never_lost_and_holds_its_blocks(mode):
    recording = looked_at(mode)[1]
    assert census(recording, "leak", "--where", "leak != reachable") == {"definite": (1, 1000)}
    assert paths(recording, "size = 3032") == {"<anonymous mappings>[i]": 1}
    leaks = dowse_json("report", recording)["leaks"]
    live = dowse_json("census", recording)["snapshot"]
    assert (sum(leaks[kind]["bytes"] for kind in ("definite", "reachable"))
            == live["live"]["bytes"] - live["mapped"]["bytes"])


@pytest.mark.parametrize("mode", MODES)
def test_the_graph_and_the_split_count_the_same_mappings(mode):
    _, recording, kernel_bytes = looked_at(mode)
    resident = split_of(recording, kernel_bytes)
    mapped = dowse_json("census", recording)["snapshot"]["mapped"]["bytes"]
    assert mapped == resident["parts"]["mappings"] == pytest.approx(37 * MEGABYTE, abs=100_000)
    assert resident["fragmentation"] is None and not resident["estimated"]
    assert len(resident["mappings"]) == (8 if mode == "tracked" else 0)


def test_mappings_can_be_left_out():
    with ready(program()) as process:
        snapshot(process.pid, "--no-mappings")
    report = dowse_json("report", "it.dowse")
    assert report["snapshot"]["mapped"]["bytes"] == 0
    assert report["resident"]["parts"]["mappings"] > 5 * MEGABYTE
    assert report["leaks"] == dowse_json("report", looked_at("untouched")[0])["leaks"]


def assert_threads_fragment(resident):
    assert resident["fragmentation"]["bytes"] == pytest.approx(8000 * 7968, rel=0.03)
    assert resident["parts"]["mappings"] == pytest.approx(5 * MEGABYTE, abs=100_000)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=" ".join)
def test_the_heaps_and_stacks_of_threads_are_no_mappings_of_the_program(flags):
    with ready(program(*flags), "threads") as process:
        resident = split_of(snapshot(process.pid), kernel_resident(process.pid))
    assert_threads_fragment(resident)
    assert resident["fragmentation"]["block_size"] == 40
    assert resident["parts"]["stacks"] >= 4 * MEGABYTE
    assert "fragmentation" in "".join(text("report", "it.dowse").splitlines()[:3])


def test_each_snapshot_of_a_run_has_its_own_split():
    dowse("run", "-q", "--snapshot", "exit", "-o", "it.dowse", program(), "threads")
    resident = dowse_json("report", "it.dowse@exit")["resident"]
    assert_threads_fragment(resident)
    assert functions(resident["fragmentation"])[0] == "fragment"


def test_a_core():
    with ready(program("-DRESERVED=MEGABYTE"), "threads") as process:
        live = dowse_json("report", snapshot(process.pid, name="live.dowse"))
        dumped = dowse_json("report", snapshot(gcore(process.pid)))
    assert_threads_fragment(dumped["resident"])
    assert dumped["resident"]["estimated"] and dumped["leaks"] == live["leaks"]
    assert paths("it.dowse", 'type = "struct payload"') == {"g_list(->next)*->payload": 1000}


@pytest.mark.parametrize("mode, heap, megabytes", [("malloc", "malloc", 57), ("pinned", "ghc", 42),
                                                   ("full", None, 0)])
def test_fragmentation_in_a_haskell_program(mode, heap, megabytes):
    with started(compiled("Fragmented"), mode) as process:
        resident = split_of(snapshot(process.pid), kernel_resident(process.pid))
    found = resident["fragmentation"] or {"heap": None, "bytes": 0}
    assert (found["heap"], found["bytes"]) == (heap, pytest.approx(megabytes * MEGABYTE, rel=0.15))
    assert resident["parts"]["mappings"] < MEGABYTE
    assert 0 < resident["ghc_live_bytes"] < resident["parts"]["ghc_heap"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("python", ["/usr/bin/python3", "/usr/bin/python3-dbg"])
def test_a_growing_dict_in_python(python, mode):
    if not Path(python).exists():
        pytest.skip(f"needs {python}")
    # From 3.13 on, Python has mimalloc linked in.
    old, new, kernel_bytes = before_and_after(mode, python, "-c", GROWING_DICT, allowed="mimalloc")
    parts = split_of(new, kernel_bytes)["parts"]
    assert parts["mappings"] > 15 * MEGABYTE
    before, after = owners(old), owners(new)
    largest = max(after, key=lambda name: after[name] - before.get(name, 0))
    assert after[largest] - before.get(largest, 0) > 15 * MEGABYTE
    if python.endswith("dbg"):
        assert largest == "_PyRuntime"


@pytest.mark.parametrize("command, words", [
    (["redis-server", "--port", "0", "--unixsocket", "redis.socket", "--save", ""],
     "eady to accept"),
    (["node", "-e", "kept = Array.from({length: 300000}, (_, i) => ({i})); console.log('ready');"
      "process.stdin.resume()"], "ready")], ids=["redis", "node"])
def test_the_parts_of_real_programs_add_up(command, words):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            assert any(words in line for line in process.stdout)
            process.send_signal(signal.SIGSTOP)
            assert dowse("snapshot", "-q", "-o", "it.dowse", process.pid).returncode == 0
            resident = split_of("it.dowse", kernel_resident(process.pid))
        finally:
            process.kill()
    mapped = dowse_json("census", "it.dowse")["snapshot"]["mapped"]["bytes"]
    assert mapped == pytest.approx(resident["parts"]["mappings"], rel=0.01) and mapped > MEGABYTE


def test_an_old_snapshot_has_no_split():
    old = ROOT / "tests/recordings/1-snapshot.dowse"
    side = dowse_json("diff", old, looked_at("tracked")[1])["old"]
    assert side["resident"] is None and side["snapshot"]["mapped"]["bytes"] == 0
