"""`dowse attach` leaves the process working, whenever it is killed."""

import itertools
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from attaching import attached, link_plugin, program, started, traces_of_dowse
from recorded import wait_until
from support import DOWSE, dowse_json, execute

IS_LONG = "DOWSE_LONG_TESTS" in os.environ


@pytest.fixture(autouse=True)
def own_run_folders(monkeypatch):
    """A dowse that is killed leaves its folder."""
    monkeypatch.setenv("DOWSE_TMPDIR", str(Path.cwd()))


def test_200_rounds_on_a_busy_process():
    link_plugin()
    chance = random.Random(1)
    with started(program("busy.c")) as process:
        command = [DOWSE, "attach", "-q", "--for", "0.005", "--depth", "4", str(process.pid)]
        seconds = 0.05
        for round in range(200):
            start = time.monotonic()
            sampling = ["--sample", "256"] if round % 3 == 0 else []
            with subprocess.Popen([*command, *sampling, "-o", "round.dowse"], text=True,
                                  stderr=subprocess.PIPE) as tracker:
                if round % 4 == 3:
                    time.sleep(chance.uniform(0, seconds))
                    tracker.kill()
                    continue
                said = tracker.stderr.read()
            assert process.poll() is None, (round, process.stdout.read())
            assert tracker.returncode == 0 and "attached" in said, said
            assert "stays in the process" not in said
            if not sampling:
                report = dowse_json("report", "round.dowse")
                assert report["unchecked"] == [], said
                assert report["leaks"]["definite"]["blocks"] == 0 or "inside the allocator" in said
            seconds = min(time.monotonic() - start, 2 * seconds)
        with attached(process.pid):
            pass
        # A dowse that dies just after an mmap has had no time to note it.
        left = [line for line in traces_of_dowse(process.pid)[2] if "[vdso]" not in line]
        assert not any("dowse." in line or line.startswith("5503") for line in left)
        assert process.communicate(timeout=60) == ("all is well\n", None)
        assert process.returncode == 0


@pytest.mark.parametrize("way", ["spins", "sleeps"])
def test_killed_before_each_step(way):
    """A long test tries every step, and else the two ways share a third of them."""
    killer = program("fatal_step.c", "-shared", "-fPIC")
    steps = itertools.count(1) if IS_LONG else itertools.count(1 + 3 * (way == "spins"), 5)
    with started(program("registers.c"), way, preexec_fn=lambda: os.nice(19)) as process:
        before = traces_of_dowse(process.pid)
        call = Path(f"/proc/{process.pid}/syscall")
        for step in steps:
            result = execute(DOWSE, "attach", "--for=0.001", "--sample=1k", "-qo", "/dev/null",
                             process.pid,
                             env=os.environ | {"LD_PRELOAD": killer, "FATAL_STEP": str(step)})
            # It has to be back in its sleep, or the signal could come just before that.
            wait_until(lambda: way == "spins" or call.read_text().split()[0] in ("35", "219"))
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "ready\n", step
            assert traces_of_dowse(process.pid)[0] == before[0], step
            if result.returncode != -signal.SIGKILL:
                break
            # So that the next round has the same steps.
            assert execute(DOWSE, "attach", "--for=0.001", "--sample=1k", "-qo", "/dev/null",
                           process.pid).returncode == 0
        assert result.returncode == 0 and step > 100
