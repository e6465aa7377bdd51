"""What `dowse run` counts, and the stacks that it finds."""

import os
from pathlib import Path

import pytest
from recorded import amount, functions, leaks, record, site_total
from support import DOWSE, MIMALLOC, ROOT, build, check, dowse, dowse_json, execute

WORKLOAD = ROOT / "bench/workloads/workload"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    return os.environ | {"WORKLOAD_DIR": str(tmp_path_factory.mktemp("workloads"))}


@pytest.mark.parametrize("allocator", [None, "libjemalloc.so.2", MIMALLOC,
                                       "libtcmalloc_minimal.so.4"])
def test_every_form_of_allocation(allocator):
    program = build("run_allocators.cpp", "-O2", *(["-DPORTABLE"] if allocator else []))
    preload = {"LD_PRELOAD": str(LIBRARIES / allocator)} if allocator else {}
    check(DOWSE, "run", "-o", "it.dowse", program, env=os.environ | preload)
    sites = [s for s in dowse_json("top", "it.dowse")["sites"] if "allocate(bool)" in functions(s)]
    sizes = [*range(1001, 1009), *range(1011, 1019), *([] if allocator else [4096])]
    assert sorted(s["total"]["bytes"] for s in sites) == sorted(2 * sizes)
    assert sorted(s["end"]["bytes"] for s in sites if s["end"]["blocks"]) == sizes
    assert {functions(s)[0] for s in sites} == {"allocate(bool)"}
    names = {s["total"]["bytes"]: s["allocator"] for s in sites}
    assert [names[n] for n in (1002, 1004, 1005, 1013, 1017)] == [
        "calloc", "reallocarray", "posix_memalign", "new", "new[]"]


def test_peak_maximum_and_lifetime():
    top = dowse_json("top", record(build("run_counters.c", "-O2")))
    sites = {functions(s)[0]: s for s in top["sites"]}
    assert top["peak"] == amount(5107, 101)
    assert {name: s["peak"]["bytes"] for name, s in sites.items()} == {
        "early": 0, "at_peak": 5100, "brief": 0, "lasting": 7}
    assert sites["early"]["maximum"] == amount(5000, 100)
    assert sites["brief"]["maximum"] == amount(5000, 1)
    assert (sites["brief"]["short_lived"], sites["lasting"]["short_lived"]) == (10, 0)
    assert 0 < sites["lasting"]["lifetime_us"] <= top["process"]["duration_us"]
    assert max(s["heap_bytes"] for s in dowse_json("report", "it.dowse")["timeline"]) == 5107


def test_the_peak_is_exact_with_many_threads():
    recording = record(build("run_counters.c", "-O2"), "threads")
    top = dowse_json("top", recording)
    loaders = sum(
        s["total"]["bytes"] for s in top["sites"] if "ld-linux" in s["stack"][0]["module"])
    assert top["peak"]["bytes"] == 40 * 100 * 200 + loaders
    assert site_total(recording, "brief") == amount(4_000_000, 40_000)
    assert site_total(recording, "in_thread", "end") == amount(0, 0)


def test_threads_that_share_blocks_fork_and_unload():
    """DOWSE_STRESS_SECONDS makes it longer."""
    build("run_plugin.c", "-shared", "-fPIC", "-DNAME=first", "-DBYTES=11", output="libfirst.so")
    seconds = os.environ.get("DOWSE_STRESS_SECONDS", "1")
    output = check(DOWSE, "run", "-o", "it.dowse", build("run_stress.c", "-O2"), seconds)
    blocks, size, plugin_runs = map(int, output.split())
    assert site_total("it.dowse", "allocate") == amount(size, blocks)
    assert site_total("it.dowse", "allocate", "end") == amount(0, 0)
    assert sum(r["bytes"] for r in leaks("it.dowse") if functions(r)[0] == "first") == (
        11 * plugin_runs)


@pytest.mark.parametrize("name", ["python", "cc1plus"])
def test_stacks_equal_libunwinds(name, workloads):
    oracle = build("run_libunwind.c", "-O2", "-shared", "-fPIC", "-lunwind")
    check(WORKLOAD, name, DOWSE, "run", "--depth=1000", "-o", "it.dowse", "--",
          "env", f"LD_PRELOAD={oracle}", env=workloads)
    expected = {tuple(line.split()) for line in Path("stacks").read_text().splitlines()}
    found = {tuple(frame["offset"][2:] for frame in site["stack"] if not frame["inlined"])
             for site in dowse_json("top", "it.dowse")["sites"]}
    assert len(found) > 10000 and found == expected


@pytest.mark.parametrize("name", ["sqlite", "ripgrep", "pandoc", "xz"])
def test_real_programs_behave_and_lose_nothing(name, workloads):
    alone = execute(WORKLOAD, name, env=workloads)
    watched = execute(WORKLOAD, name, DOWSE, "run", "-q", "-o", "it.dowse", "--", env=workloads)
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, alone.stdout, "")
    assert dowse_json("top", "it.dowse")["total"]["blocks"] > 100
    assert leaks("it.dowse") == []


def test_a_cut_stack_is_marked():
    dowse("run", "--depth=2", "-o", "it.dowse", build("run_endings.c"), "return")
    lost, = leaks("it.dowse")
    assert (functions(lost), lost["stack_end"]) == (["lose", "main"], "cut")


def test_a_longer_run_gives_no_larger_recording():
    churn = build(ROOT / "bench/workloads/churn.c", "-O2")
    short, long = (record(churn, 1, n, name=f"{n}.dowse").stat().st_size for n in (200000, 2000000))
    assert long < 1.4 * short
