"""`dowse run` on a program that keeps running: sampling, live views, signals and recovery."""

import gzip
import os
import pty
import signal
import time
from pathlib import Path

import pytest
from recorded import amount, child_of, functions, service, site_total, text, wait_until, waiting
from support import DOWSE, build, dowse, dowse_json, execute


def grow(process):
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "ready\n"


def test_samples_are_unbiased_and_marked():
    """Each bound is over five standard deviations wide."""
    for name, options in ("exact", []), ("sampled", ["--sample=8k"]):
        dowse("run", *options, "-o", name, service(), "sizes")
    for function in "tiny", "varied", "near_period", "huge", "take":
        exact, estimate = site_total("exact", function), site_total("sampled", function)
        assert estimate["bytes"] == pytest.approx(exact["bytes"], rel=0.1)
        assert estimate["blocks"] == pytest.approx(exact["blocks"], rel=0.2)
        assert site_total("sampled", function, "end") == amount(0, 0)
    assert site_total("sampled", "grow", "end")["bytes"] == pytest.approx(2e6, rel=0.35)
    assert dowse_json("top", "sampled")["sample_bytes"] == 8192
    assert dowse_json("leaks", "sampled")["totals"] is None
    assert all("estimates" in text(command, "sampled") for command in ("report", "top", "leaks"))


def test_top_shows_growth_while_the_program_runs():
    with waiting(service(), "growing") as process:
        for rounds, pid in enumerate([child_of(process), process.pid], 1):
            grow(process)
            first = dowse_json("top", pid)["sites"][0]
            assert (functions(first)[0], first["end"]) == (
                "grow", amount(rounds * 10**6, rounds * 1000))
        report = dowse_json("report", process.pid)
        assert report["process"]["ending"] == "running"
        assert report["resident"]["parts"]["live_blocks"] == pytest.approx(2e6, rel=0.01)


def test_top_of_an_untracked_process_says_what_to_do():
    assert "dowse snapshot" in dowse("top", os.getpid()).stderr


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(terminal, 4096)
    return seen


def on_terminal(*command):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp(command[0], [str(word) for word in command])
    return pid, terminal


def test_top_refreshes_on_a_terminal():
    with waiting(service(), "growing") as process:
        grow(process)
        pid, terminal = on_terminal(DOWSE, "top", process.pid)
        read_until(terminal, b"977 KiB")
        grow(process)
        read_until(terminal, b"1.91 MiB")
    assert os.waitpid(pid, 0)[1] == 0


def test_profiles_are_exported_at_intervals():
    with waiting(service(), "growing",
                 options=["--export-every=0.05", "-o", "it.dowse"]) as process:
        grow(process)
        count = len(list(Path().glob("*.pprof")))
        later = Path(f"it.{count + 2:06}.pprof")
        wait_until(later.exists)
    assert b"grow" in gzip.decompress(later.read_bytes())


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(send):
    env = dict(os.environ, LD_PRELOAD=str(build("run_slow_fork.c", "-shared", "-fPIC")))
    with waiting(service(), "counts_signals", start_new_session=True, env=env) as process:
        send(process.pid, signal.SIGTERM)
        assert process.stdout.read() == "signals: 1\n"


def test_ctrl_z_and_ctrl_c_in_a_shell():
    pid, terminal = on_terminal("bash", "--norc", "-i")
    os.write(terminal, f"{DOWSE} run -q -o it.dowse {service()} counts_signals\n".encode())
    read_until(terminal, b"ready")
    os.write(terminal, b"\x1a")
    read_until(terminal, b"Stopped")
    os.write(terminal, b"fg; exit\n")
    time.sleep(1)
    os.write(terminal, b"\x03")
    read_until(terminal, b"signals: 1")
    assert os.waitpid(pid, 0)[1] == 0
    assert dowse_json("report", "it.dowse")["process"]["exit_status"] == 0


def test_the_program_outlives_dowse_and_its_profile_is_recovered(monkeypatch, tmp_path):
    Path("counters").mkdir()
    monkeypatch.setenv("DOWSE_TMPDIR", str(tmp_path / "counters"))
    with waiting(service(), "growing") as process:
        assert "nothing to recover" in dowse("recover").stderr
        process.kill()
        process.wait()
        grow(process)
        assert dowse("recover", "-o", "running.dowse").returncode == 0
        grow(process)
        process.stdin.close()
        process.stdout.read()
    assert site_total("running.dowse", "grow") == amount(10**6, 1000)
    dowse("recover", process.pid)
    ended, = Path().glob("service.*.dowse")
    assert site_total(ended, "grow") == amount(2 * 10**6, 2000)
    assert dowse_json("report", ended)["process"]["exit_status"] == 0
    assert not list(Path("counters").iterdir())


@pytest.mark.parametrize("how", ["exit", "thread"])
def test_where_ptrace_is_forbidden_the_profile_is_whole(how):
    result = execute(service(), "without_ptrace", DOWSE, "run", "-o", "it.dowse",
                     build("run_endings.c"), how)
    assert result.returncode == 3
    assert "No leak check was possible" in result.stderr and "CAP_SYS_PTRACE" in result.stderr
    assert site_total("it.dowse", "main") == amount(500, 2)


@pytest.mark.parametrize("which, count", [("all", 4), ("none", 1), ("^(sort|wc)$", 3)])
def test_choosing_the_children(which, count):
    dowse("run", f"--children={which}", "-o", "it.dowse", "sh", "-c", "ls | sort | wc")
    assert len(list(Path().iterdir())) == count


def test_one_summary_of_many_processes():
    program = build("run_endings.c")
    Path("Makefile").write_text(f"all: $(shell seq 30)\n\t-@{program} return\n%:\n\t@/bin/true\n")
    summary = dowse("run", "-o", "it.dowse", "make", "-j2").stderr.split("Other processes")[1]
    rows = {line.split()[-1]: line.split() for line in summary.splitlines() if line}
    assert int(rows["true"][0]) >= 30 and rows["run_endings"][-3:-1] == ["100", "B"]
