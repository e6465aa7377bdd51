"""Commands that are given the ID of a live run, or of its dowse."""

import contextlib
import subprocess
from pathlib import Path

from attaching import program, started, tell
from recorded import amount, child_of, functions, leaks
from support import DOWSE, build, check, dowse, dowse_json


@contextlib.contextmanager
def under(*command):
    """Gives dowse's process, and both IDs."""
    with started(DOWSE, command[0], "-qo", "it.dowse", *command[1:],
                 stderr=subprocess.DEVNULL) as process:
        yield process, (process.pid, child_of(process))
        process.communicate()


def test_leaks_and_snapshot():
    with under("run", program("subject.c")) as (process, pids):
        tell(process, "gl")
        for pid in pids:
            assert sorted((row["bytes"], row["blocks"], functions(row)[0])
                          for row in leaks(pid)) == [(1500, 5, "lose"), (10_000, 10, "lose")]
        for era, pid in enumerate(pids):
            assert f"This ends era {era}" in dowse("snapshot", "-o", "now.dowse", pid).stderr
            assert dowse_json("report", "now.dowse")["process"]["pid"] == pids[1]
        assert "no check for errors" in dowse("errors", process.pid).stderr
        assert "no instruction counts" in dowse("costs", process.pid).stderr


def test_errors_so_far_without_the_suppressed():
    Path("wrong.c").write_text("""
        #include <stdlib.h>
        #include <unistd.h>
        void shown(char *block) { block[10] = 1; }
        void hidden(char *block) { block[11] = 1; }
        int main(void) {
            for (char c, *block = malloc(10); write(1, "ready\\n", 6) && read(0, &c, 1) == 1;)
                shown(block), hidden(block);
        }""")
    Path("supp").write_text("{\nknown\nMemcheck:Addr1\nfun:hidden\n}\n")
    with under("check", "--suppressions=supp", build(Path.cwd() / "wrong.c")) as (process, pids):
        assert dowse_json("errors", process.pid)["errors"] == []
        tell(process, "ab")
        for pid in pids:
            assert [(error["kind"], error["count"], functions(error)[0])
                    for error in dowse_json("errors", pid)["errors"]] == [("overflow", 2, "shown")]


def test_costs_so_far():
    with under("calls", program("subject.c")) as (process, pids):
        for calls, pid in enumerate(pids, 1):
            tell(process, "g")
            row, = dowse_json("costs", pid, "--function", "grow")["functions"]
            assert row["calls"] == calls


def test_snapshots_at_once_wait_for_each_other():
    with under("run", program("subject.c")) as (process, pids):
        tell(process, "g" * 100)
        takers = [subprocess.Popen([DOWSE, "snapshot", str(pids[i % 2])], stderr=subprocess.PIPE,
                                   text=True) for i in range(6)]
        said = "".join(taker.communicate()[1] for taker in takers)
        assert all(f"This ends era {era}." in said for era in range(6)), said
    files = list(Path().glob("subject.*.dowse"))
    assert len(files) == 6
    assert dowse_json("report", files[0])["end"] == amount(20_010_072, 100_011)
    check(DOWSE, "holders", files[5])
