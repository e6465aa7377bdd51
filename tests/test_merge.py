"""`dowse merge`, and `dowse run` under mpirun."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from recorded import functions, record, text
from support import DOWSE, build, check, dowse, dowse_json, execute, shared

# This machine alone, through shared memory and loopback. Open MPI 5 uses loopback only where
# there is no other interface, so it gets a network of its own.
OWN_NETWORK = ["unshare", "-rn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "-"]
MPIRUN = [*OWN_NETWORK, "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "plm_rsh_agent", "false", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
          "-n", "4"]


@shared
def program():
    return build("merge_ranks.c", "-O1")


@shared
def fleet():
    return [record(program(), rank, name=f"worker{rank}.dowse") for rank in range(4)]


def merge(*files, name="all.dowse"):
    text("merge", "-q", "-o", name, *files)
    return name


def figures(*files, options=()):
    """Every site's and leak's amounts, by offsets, added up over the files."""
    sums = Counter()
    for file in files:
        rows = [(measure, site, site[measure])
                for site in dowse_json("top", file, *options)["sites"]
                for measure in ("total", "peak", "end")]
        rows += [(leak["kind"], leak, leak)
                 for leak in dowse_json("leaks", file, *options)["records"]]
        for measure, row, amount in rows:
            stack = tuple((f["module"], f["offset"], f["function"]) for f in row["stack"])
            sums.update({(measure, stack, unit): amount[unit] for unit in ("bytes", "blocks")})
    return +sums


@pytest.fixture
def mpi_program():
    if execute("unshare", "-rn", "true").returncode:
        pytest.skip("this user cannot make a network namespace")
    if not shutil.which("mpicc"):
        pytest.skip("Open MPI is not installed")
    return build("merge_ranks.c", "-O1", "-DWITH_MPI", compiler="mpicc")


def test_four_ranks_of_which_one_leaks(mpi_program):
    pattern = "job.%q{OMPI_COMM_WORLD_RANK}.dowse"
    assert check(*MPIRUN, DOWSE, "run", "-q", "-o", pattern, "--", mpi_program) == "6\n"
    files = [f"job.{rank}.dowse" for rank in range(4)]
    parts = [dowse_json("report", file) for file in files]
    assert [part["process"]["rank"] for part in parts] == [0, 1, 2, 3]
    merged = dowse_json("report", merge(*files))
    for unit in "bytes", "blocks":
        for measure in "total", "peak", "end":
            assert merged[measure][unit] == sum(part[measure][unit] for part in parts)
        for kind in merged["leaks"]:
            assert merged["leaks"][kind][unit] == sum(part["leaks"][kind][unit] for part in parts)
    near = ("--depth", "2")
    assert figures("all.dowse", options=near) == figures(*files, options=near)
    assert [p["own_lost_bytes"] for p in merged["processes"]] == [0, 0, 50000, 0]
    first = merged["outliers"][0]
    assert (first["rank"], first["figure_at_stack"], functions(first)[0]) == (
        2, 50000, "exchange_halo")
    report = text("report", "all.dowse")
    assert "rank 2 (job.2.dowse) stands out" in report and "--process 2" in report
    assert figures("all.dowse", options=(*near, "--process", "2")) == figures(
        "job.2.dowse", options=near)


def test_calls_under_mpirun(mpi_program):
    pattern = "job.%q{OMPI_COMM_WORLD_RANK}.dowse"
    assert check(*MPIRUN, DOWSE, "calls", "-q", "-o", pattern, "--", mpi_program) == "6\n"
    files = [f"job.{rank}.dowse" for rank in range(4)]
    totals = [dowse_json("costs", file, "--limit", 0)["total"] for file in files]
    assert min(totals) > 0
    assert dowse_json("costs", merge(*files), "--limit", 0)["total"] == sum(totals)


def costs(*files, options=()):
    sums = Counter()
    for file in files:
        for row in dowse_json("costs", file, *options)["functions"]:
            sums.update({(row["module"], row["offset"], column): row[column]
                         for column in ("self", "inclusive", "calls")})
    return sums


def test_instruction_counts_add_up():
    files = [f"{number}.dowse" for number in range(3)]
    for file, steps in zip(files, (50, 50, 50000)):
        text("calls", "-q", "-o", file, "--", program(), 0, steps)
    merged = merge(*files)
    assert costs(merged) == costs(*files)
    assert costs(merged, options=("--process", "2.dowse")) == costs("2.dowse")
    assert [(row["file"], row["measure"]) for row in dowse_json("report", merged)["outliers"]] == [
        ("2.dowse", "instructions")]
    assert "2.dowse stands out" in text("report", merged)
    assert "one counts instructions" in dowse("merge", "-o", "x", merged, fleet()[0]).stderr


def test_each_descendant_has_its_own_rank():
    text("run", "-q", "-o", "it.dowse", "--", "sh", "-c", f"PMI_RANK=7 {program()} 0; true")
    (child,) = Path().glob("it.dowse.*")
    assert dowse_json("report", child)["process"]["rank"] == 7
    assert dowse_json("report", "it.dowse")["process"]["rank"] is None


def test_a_process_without_a_rank_goes_by_its_file():
    merged = merge(*fleet())
    assert "worker2.dowse stands out with 48.8 KiB lost" in text("report", merged)
    pid = dowse_json("report", fleet()[1])["process"]["pid"]
    for which in "worker1.dowse", pid:
        alone = dowse_json("report", merged, "--process", which)
        original = dowse_json("report", fleet()[1])
        for member in "process", "total", "peak", "leaks", "timeline":
            assert alone[member] == original[member]
    assert "no process has" in dowse("top", merged, "--process", "nobody").stderr
    assert "dowse merge" in dowse("top", fleet()[0], "--process", "0").stderr


def test_equal_processes_have_no_outlier():
    assert "No process stands out" in text("report", merge(*fleet()[:2], fleet()[3]))


def test_merging_in_steps_gives_the_same():
    merge(*fleet()[:3], name="steps.dowse")
    merge("steps.dowse", fleet()[3], name="steps.dowse")
    assert dowse_json("report", "steps.dowse") == dowse_json("report", merge(*fleet()))
    assert figures("steps.dowse") == figures(*fleet())


def halo_sites(file):
    return [site for site in dowse_json("top", file)["sites"] if site["total"]["bytes"] >= 50000]


def test_a_build_id_joins_copies_and_keeps_the_names():
    check("strip", "-o", "stripped", program())
    (site,) = halo_sites(merge(record("./stripped", 0), fleet()[0]))
    assert site["total"]["blocks"] == 100
    assert functions(site)[:2] == ["exchange_halo", "main"] and site["stack"][0]["line"]


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_other_builds_at_one_path_stay_apart(flags):
    files = [record(build("merge_ranks.c", "-O1", *flags, *more), 0, name=f"{len(more)}.dowse")
             for more in ((), ("-Dexchange_halo=exchange_edge",))]
    if not flags:
        assert "different builds" in text("report", merge(*files))
    assert sorted(functions(site)[0] for site in halo_sites(merge(*files))) == [
        "exchange_edge", "exchange_halo"]


def test_what_the_sum_lacks_is_said():
    killed = record("sh", "-c", "kill -KILL $$", name="killed.dowse")
    result = dowse("merge", "-o", "all.dowse", fleet()[2], killed, fleet()[2])
    assert "1 of the 3 processes had no leak check" in result.stderr
    assert "1 of the 3 recordings repeats a process" in result.stderr
    assert "killed.dowse was killed by SIGKILL" in result.stderr
    assert dowse_json("report", "all.dowse")["processes"][1]["lost_bytes"] is None


def test_a_sampled_input_makes_the_sum_an_estimate():
    text("run", "-q", "--sample", "4k", "-o", "sampled.dowse", "--", program(), 0)
    assert dowse_json("report", merge(fleet()[0], "sampled.dowse"))["sample_bytes"] == 4096


def test_a_bad_input_leaves_the_output_alone():
    Path("all.dowse").write_text("old")
    Path("cut.dowse").write_bytes(fleet()[0].read_bytes()[:-40])
    result = dowse("merge", "-o", "all.dowse", fleet()[0], "cut.dowse")
    assert result.returncode == 1 and "cut.dowse" in result.stderr
    assert Path("all.dowse").read_text() == "old" and len(os.listdir()) == 2


def test_a_thousand_recordings():
    merged = merge(*[fleet()[0]] * 700, fleet()[2], *[fleet()[1]] * 299)
    report = dowse_json("report", merged)
    assert len(report["processes"]) == 1000
    assert report["total"]["bytes"] == 1000 * dowse_json("report", fleet()[0])["total"]["bytes"]
    assert {Path(outlier["file"]).name for outlier in report["outliers"]} == {"worker2.dowse"}
    assert len(halo_sites(merged)) == 1
