"""Where the resident memory went: fragmentation, mappings, pools and other allocators."""

import os
from pathlib import Path

import pytest
from recorded import MODES, amount, functions, leaks, service, site_total, text
from support import DOWSE, MIMALLOC, build, check, dowse_json, shared

MEGABYTE = 1 << 20
ALLOCATORS = ["libjemalloc.so.2", MIMALLOC, "libtcmalloc_minimal.so.4"]


def resident_of(behaviour, **options):
    output = check(DOWSE, "run", "-o", "it.dowse", service(), behaviour, **options)
    resident = dowse_json("report", "it.dowse")["resident"]
    assert sum(resident["parts"].values()) == pytest.approx(int(output), rel=0.02)
    return resident


def test_fragmentation_is_named_as_the_cause():
    resident = resident_of("fragmented")
    parts = resident["parts"]
    assert parts["allocator_free"] == pytest.approx(20000 * 4016, rel=0.01)
    assert parts["live_blocks"] == pytest.approx(20000 * 24, rel=0.05)
    assert parts["allocator_overhead"] == pytest.approx(20000 * 8, rel=0.05)
    assert parts["mappings"] == 10 * MEGABYTE
    assert functions(resident["fragmentation"])[0] == "keep_small"
    assert [(functions(m)[0], m["mapped"]["bytes"], m["resident_bytes"])
            for m in resident["mappings"]] == [("map_cache", 30 * MEGABYTE, 10 * MEGABYTE)]
    assert "The cause is fragmentation" in text("report", "it.dowse")


@pytest.mark.parametrize("allocator", ["", *ALLOCATORS])
def test_a_full_heap_is_not_called_fragmented(allocator):
    resident = resident_of("compact", env=os.environ | {"LD_PRELOAD": allocator})
    assert resident["parts"]["live_blocks"] == pytest.approx(80_000_000, rel=0.01)
    assert resident["fragmentation"] is None and resident["parts"]["mappings"] == 0


@pytest.mark.parametrize("mode", MODES)
def test_mappings_by_call_site(mode):
    recording = "it.dowse"
    check(DOWSE, mode, "-o", recording, service(), "mappings")
    sites = dowse_json("top", recording, "--mappings", "--by=function")["sites"]
    assert {functions(s)[0]: (s["allocator"], s["total"], s["end"]) for s in sites} == {
        "map_cache": ("mmap", amount(11 * MEGABYTE, 3), amount(6 * MEGABYTE, 1)),
        "enlarge": ("mremap", amount(5 * MEGABYTE, 1), amount(5 * MEGABYTE, 1)),
        "move_break": ("brk", amount(8192, 1), amount(4096, 1))}
    assert dowse_json("top", recording)["total"]["bytes"] < 10000
    assert leaks(recording) == []


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pic")], ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_the_header_reports_pools_and_eras(mode, flags):
    assert check(service(*flags), "pools") == "0\n"
    assert check(DOWSE, mode, "--snapshot=exit", "-o", "it.dowse", service(*flags),
                 "pools") == "1\n"
    pool, = dowse_json("top", "it.dowse", "--pools")["sites"]
    assert (pool["total"], pool["end"]) == (amount(8000, 1000), amount(3200, 400))
    assert functions(pool)[0] == "carve"
    rows = dowse_json("census", "it.dowse", "--by=era",
                      "--where=size = 8 or size = 1000")["rows"]
    assert {row["key"]: row["bytes"] for row in rows} == {"0": 3200, "1": 1000}


@pytest.mark.parametrize("flags", [["-xc", "-std=c89"], ["-xc++"], ["-xc", "-masm=intel"]], ids=str)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_header_compiles_cleanly(compiler, flags):
    source = "#include <dowse.h>\nint main(void) { dowse_new_era(); return dowse_is_watching(); }\n"
    check(compiler, *flags, "-Wall", "-Wextra", "-Werror", "-pedantic", "-static",
          f"-I{DOWSE.parent.parent}/include", "-", input=source)
    check("./a.out")


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("linking", ["preloaded", "before libc", "after libc"])
@pytest.mark.parametrize("mode", MODES)
def test_an_allocators_own_entry_points(mode, allocator, linking):
    libraries = {"preloaded": [], "before libc": [f"-l:{allocator}"],
                 "after libc": ["-lc", f"-l:{allocator}"]}[linking]
    program = build("run_entry_points.c", "-O2", "-Wl,--no-as-needed", *libraries)
    environment = os.environ | ({} if libraries else {"LD_PRELOAD": allocator})
    assert check(DOWSE, mode, "-o", "it.dowse", program, env=environment) == check(
        program, env=environment)
    assert site_total("it.dowse", "use_them") == amount(1000, 4)
    assert site_total("it.dowse", "use_them", "end") == amount(700, 2)
    assert 300 not in [row["bytes"] for row in leaks("it.dowse")]


@pytest.mark.parametrize("allocator", ["", *ALLOCATORS])
def test_realloc_keeps_all_of_a_large_block(allocator):
    script = "b = bytearray(b'x' * 90000); b += b'y' * 20000; print(b.count(b'x'))"
    assert check(DOWSE, "run", "-o", "it.dowse", "/usr/bin/python3", "-c", script,
                 env=os.environ | {"LD_PRELOAD": allocator}) == "90000\n"


def test_no_such_entry_point_seems_to_exist_under_glibc():
    assert check(DOWSE, "run", "-o", "it.dowse", build("run_entry_points.c")) == "1 1 1\n"


@shared
def untouched():
    return build("run_untouched.c", "-O1", "-fno-builtin")


@pytest.mark.parametrize("size", [16_384, 100_000, 2_000_000])
@pytest.mark.parametrize("allocator", ["", ALLOCATORS[0]])
def test_untouched_blocks_stay_unresident_and_reused_ones_are_cleared(allocator, size):
    env = os.environ | {"LD_PRELOAD": allocator, "MALLOC_CONF": "thp:never"}
    alone, _ = map(int, check(untouched(), size, env=env).split())
    resident, dirty = map(int, check(DOWSE, "run", "-o", "it.dowse", untouched(), size,
                                     env=env).split())
    assert resident <= alone + 20
    assert dirty == 0


def test_the_leak_check_leaves_untouched_blocks_unresident():
    """time(1) gives the peak of the largest process, to its very end."""
    def peak_kilobytes(size):
        check("time", "-f", "%M", "-o", "peak", DOWSE, "run", "-o", "it.dowse", untouched(), size)
        return int(Path("peak").read_text())

    least = peak_kilobytes(64)
    for size in 120_000, 2_000_000:
        assert peak_kilobytes(size) - least < 10_000


@pytest.mark.parametrize("ender", ["alone", "main", "thread"])
def test_a_large_table_of_blocks_makes_room_for_the_leak_check(ender):
    output = check(DOWSE, "run", "-o", "it.dowse", build("run_large_heap.c", "-O1"), ender)
    freed_pages, late_child = map(int, output.split())
    assert freed_pages * 4096 > 1_200_000 * 15
    report = dowse_json("report", "it.dowse")
    assert report["leaks"]["definite"] == amount(120_000, 1200)
    assert report["leaks"]["possible"] == report["leaks"]["indirect"] == amount(0, 0)
    assert report["resident"]["parts"]["live_blocks"] == pytest.approx(1_200_000 * 56, rel=0.01)
    assert "forked after its parent had ended" in text("report", f"it.dowse.{late_child}")
    assert dowse_json("report", f"it.dowse.{late_child}")["leaks"] is None
