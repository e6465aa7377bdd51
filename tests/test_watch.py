"""dowse watch, and how report, census and diff read a series of censuses."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from recorded import child_of, wait_until, waiting
from snapshots import census, ready, start_dowse, tell
from support import DOWSE, PROGRAMS, build, check, dowse, dowse_json


def count_censuses(name="it.dowse"):
    return dowse_json("census", name)["census"]["of"] if Path(name).exists() else 0


def await_fresh_census():
    """One that is under way may have copied the process before now."""
    before = count_censuses()
    wait_until(lambda: count_censuses() >= before + 2)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_each_census_is_kept_as_it_is_taken(ending):
    with ready(build("snapshot_server.c")) as process:
        tell(process, "+")
        watch = start_dowse("watch", process.pid, "-q", "-i", "50ms", "-o", "it.dowse")
        await_fresh_census()
        tell(process, "+-")
        await_fresh_census()
        watch.send_signal(ending)
        assert watch.wait() == (0 if ending == signal.SIGINT else -ending)
        tell(process, "+")
    assert census("it.dowse@first", "size") == {"1160": (100, 116000)}
    assert census("it.dowse", "size", "--where", "size > 1200") == {"1320": (70, 92400)}
    rows = dowse_json("diff", "it.dowse", "--by", "size")["rows"]
    assert [(row["key"], row["count"]) for row in rows] == [("1320", 70)]
    totals = [moment["total"]["bytes"] for moment in dowse_json("report", "it.dowse")["censuses"]]
    assert (totals[0], totals[-1]) == (116000, 208400)


def test_a_tracked_process_is_counted_by_site_and_starts_no_era():
    with waiting(build("snapshot_server.c"), options=("-o", "run.dowse")) as run:
        tell(run, "+")
        result = dowse("watch", "-n", "2", "-i", "10ms", "-o", "it.dowse", child_of(run))
        assert "This ends era 0" in dowse("snapshot", child_of(run)).stderr
    assert "2 censuses" in result.stderr and "add_entries" in result.stderr
    assert census("it.dowse", "site") == {"add_entries": (100, 116000)}


def test_a_started_program_keeps_its_input_output_environment_and_status():
    script = "read line; echo $line; env | grep -c DOWSE_RUN; sleep 0.5; exit 7"
    result = dowse("watch", "-q", "-o", "it.dowse", "--", "bash", "-c", script, input="hello\n")
    assert (result.returncode, result.stdout) == (7, "hello\n0\n")
    assert dowse_json("report", "it.dowse")["process"]["exit_status"] == 7


def test_what_cannot_be_watched_or_asked():
    assert dowse("watch").returncode == 2
    assert dowse("watch", "--", "no-such-program").returncode == 127
    assert "there is no process 4194304" in dowse("watch", 4194304).stderr
    with ready(build("snapshot_server.c")) as process:
        tell(process, "+")
        dowse("watch", "-n", "1", "-o", "it.dowse", process.pid)
    for arguments, words in [(("census", "it.dowse", "--by", "cc"), "-prof"),
                             (("census", "it.dowse", "--where", "era = 1"), "The fields here are"),
                             (("census", "it.dowse@2"), "has no census '2'"),
                             (("why", "it.dowse", "true"), "is from 'dowse watch'")]:
        result = dowse(*arguments)
        assert result.returncode != 0 and words in result.stderr


def test_the_biography_survives_a_kill_and_equals_that_of_a_whole_run():
    check("ghc", "-prof", "-fprof-auto", "-rtsopts", "-outputdir", ".", "-o", "life",
          PROGRAMS / "WatchBiography.hs")
    command = ["./life", "+RTS", "-hb", "-i1000"]
    check(*command)
    second = Path("life.hp").read_text().split("BEGIN_SAMPLE")[3]
    bands = {name: int(size) for name, size in re.findall(r"^(\w+)\t(\d+)$", second, re.M)}
    assert bands["USE"] >= 16000 and bands["DRAG"] >= 48000

    with ready(DOWSE, "watch", "-q", "-i", "50ms", "-o", "it.dowse", "--", *command,
               stderr=subprocess.DEVNULL) as watch:
        program = child_of(watch)
        wait_until(lambda: Path(f"/proc/{program}/syscall").read_text().startswith("0 0x0 "))
        await_fresh_census()
        os.kill(program, signal.SIGKILL)
        assert watch.wait() == -signal.SIGKILL
    assert "USE" not in Path("life.hp").read_text()
    assert census("it.dowse", "biography")["used"][1] == bands["USE"] + bands["DRAG"]
    idle = census("it.dowse", "idle")
    assert idle["idle since census 1"][1] == bands["DRAG"]
    assert idle["idle since census 2"][1] == bands["USE"]
    adders = census("it.dowse", "idle", "--where", "cc = adders and closure ~ ^FUN")
    assert {key: count for key, (count, _) in adders.items()} == {
        "idle since census 1": 3000, "idle since census 2": 1000}
    assert "was killed by SIGKILL" in check(DOWSE, "report", "it.dowse")
