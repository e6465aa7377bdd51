"""`dowse-valgrind --tool=massif` takes the snapshots that Massif takes."""

import re
import signal
from dataclasses import dataclass

import pytest
from both_valgrinds import STAND_IN, both, under
from profilers import accepted_flags, names_of, program, valgrinds_flags
from support import NEW_VALGRIND, check, needs_new_valgrind, shared

pytestmark = needs_new_valgrind


@dataclass
class Snapshot:
    time: int
    heap: int
    extra: int
    stacks: int
    kind: str
    tree: list  # of paths from the root with their bytes, in no order of Massif's

    def bytes_under(self, name):
        return sum(size for path, size in self.tree if path and path[-1].startswith(name + " "))


def tree_of(text):
    nodes, path = [], []
    for indent, size, name in re.findall(r"(?m)^( *)n\d+: (\d+) (?:0x\w+: )?(.*)", text):
        path[len(indent):] = [name]
        nodes.append((tuple(path[1:]), int(size)))
    return sorted(nodes)


def snapshots_of(text):
    pattern = r"time=(\d+)\nmem_heap_B=(\d+)\nmem_heap_extra_B=(\d+)\nmem_stacks_B=(\d+)\n" \
              r"heap_tree=(\w+)\n([^#]*)"
    return [Snapshot(*map(int, found[:4]), found[4], tree_of(found[5]))
            for found in re.findall(pattern, text)]


def peak_of(snapshots):
    (peak,) = (snapshot for snapshot in snapshots if snapshot.kind == "peak")
    return peak


@shared
def runs(case, *flags):
    return both("--tool=massif", *flags, program("heap.c"), case)


def profiles(case, *flags):
    return [snapshots_of(run.read("massif.out.*")) for run in runs(case, *flags)]


EXACT = [
    ["--heap=no"], ["--heap-admin=40"], ["--depth=2"], ["--alloc-fn=wrapper"],
    ["--alloc-fn=wrapper", "--alloc-fn=nested", "--depth=1"], ["--ignore-fn=scratch"],
    ["--alloc-fn=wrapper", "--ignore-fn=nested", "--ignore-fn=inlined_wrapper"],
    ["--threshold=0"], ["--threshold=12.5"], ["--peak-inaccuracy=50"], ["--detailed-freq=1"],
    ["--max-snapshots=11"], ["--max-snapshots=1000"],
]
APART = ["--time-unit", "--stacks", "--pages-as-heap", "--massif-out-file"]


def test_every_flag_is_tried():
    assert names_of(sum(EXACT, APART)) == accepted_flags("massif") == valgrinds_flags("massif")


@pytest.mark.parametrize("flags", [[], *EXACT], ids=" ".join)
def test_with_time_in_bytes_every_figure_is_massifs(flags):
    ours, theirs = profiles("blocks", "--time-unit=B", *flags)
    assert ours == theirs
    assert not flags or ours != profiles("blocks", "--time-unit=B")[0]


def test_the_cores_flags_for_frames():
    ours, theirs = profiles("blocks", "--time-unit=B", "--read-inline-info=no")
    assert ours == theirs != profiles("blocks", "--time-unit=B")[1]
    for snapshots in profiles("blocks", "--time-unit=B", "--show-below-main=yes"):
        assert any(path[-2:-1] and path[-2].startswith("main ")
                   for path, _ in peak_of(snapshots).tree)


def test_an_ignored_block_stays_so_when_it_is_resized():
    ours, theirs = profiles("regrown", "--time-unit=B", "--ignore-fn=scratch")
    assert [(s.time, s.extra) for s in ours] == [(s.time, s.extra) for s in theirs]
    # Against its manual, Massif leaves the block in its trees, even once that is freed.
    assert [s.heap for s in ours] == [0, 100, 100, 0]


def test_ms_print_draws_the_same_chart():
    ours, theirs = (check(NEW_VALGRIND / "bin/ms_print", *run.files("massif.out.*"))
                    for run in runs("blocks", "--time-unit=B"))
    assert "wrapper (heap.c" in ours
    assert len({re.sub(r"0x\w+|ms_print arguments.*", "", text) for text in (ours, theirs)}) == 1


def test_time_is_in_instructions_by_default():
    ours, theirs = profiles("spin")
    assert [s.heap for s in ours] == [s.heap for s in theirs] == [0, 1000, 3000]
    assert ours[2].time - ours[1].time == pytest.approx(theirs[2].time - theirs[1].time, abs=500)


def test_time_in_milliseconds_and_the_name_of_the_file():
    for run in runs("pause_between", "--time-unit=ms", "--massif-out-file=m.%p.txt"):
        text = run.read("m.*.txt")
        assert text.startswith("desc: --time-unit=ms --massif-out-file=m.%p.txt\ncmd: ")
        assert "\ntime_unit: ms\n" in text
        _, first, second = snapshots_of(text)
        assert (first.heap, second.heap) == (1000, 3000) and first.time < second.time


@pytest.mark.parametrize("case, flags", [
    ("stack", ["--time-unit=B"]), ("stack", ["--heap=no"]), ("thread_stack", []),
    ("large_frame", ["--max-stackframe=8000000"]), ("coroutine", [])])
def test_stacks(case, flags):
    ours, theirs = (max(snapshots, key=lambda snapshot: snapshot.stacks) for snapshots in
                    profiles(case, "--stacks=yes", "--peak-inaccuracy=0", *flags))
    assert ours.stacks == pytest.approx(theirs.stacks, rel=0.001) and ours.stacks > 500000
    assert ours.kind == theirs.kind
    assert ours.heap == theirs.heap


def test_pages_as_heap():
    ours, theirs = map(peak_of, profiles("pages", "--pages-as-heap=yes", "--threshold=0.1"))
    for name, size in ("map_pages", 56 << 20), ("grow_break", 1 << 20), ("wrapper", 8193 << 12):
        assert ours.bytes_under(name) == theirs.bytes_under(name) == size
    assert ours.extra == theirs.extra == 0
    assert (89 << 20) < ours.heap <= theirs.heap
    refused = under(STAND_IN, "--tool=massif", "--pages-as-heap=yes", "--stacks=yes", "true")
    assert refused.status and "--stacks" in refused.stderr


def test_blocks_that_the_program_describes():
    ours, theirs = profiles("own_blocks", "--time-unit=B", "--detailed-freq=1")
    assert ours == theirs and peak_of(ours).heap == 5001


def test_a_forked_child_has_its_parents_past():
    ours, theirs = (sorted((snapshots_of(path.read_text()) for path in run.files("massif.out.*")),
                           key=len) for run in runs("forked", "--time-unit=B"))
    assert ours == theirs and peak_of(ours[1]).heap == 6000


def test_threads_lose_no_change():
    run = under(STAND_IN, "--tool=massif", "--time-unit=B", program("heap.c"), "threads")
    snapshots = snapshots_of(run.read("massif.out.*"))
    assert snapshots[-1].time == pytest.approx(4 * 20000 * 2 * 136, rel=0.03)
    assert all(snapshot.heap < 2500 for snapshot in snapshots)


def test_a_killed_process_says_what_is_missing():
    run = under(STAND_IN, "--tool=massif", "--time-unit=B", program("heap.c"), "killed")
    assert run.status == -signal.SIGKILL
    text = run.read("massif.out.*")
    assert "desc: dowse could not check all of the snapshots" in text and "time_unit: ms" in text
