"""Under `dowse-valgrind`, processes start, report and end as they do under Valgrind."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from both_valgrinds import STAND_IN, both, essence, steps, under
from recorded import wait_until
from support import build, check, execute, needs_new_valgrind


@contextlib.contextmanager
def started(*arguments, **options):
    """The step `waits` holds the program until its input is closed."""
    with subprocess.Popen([STAND_IN, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, **options) as process:
        yield process


def kinds(path):
    return [kind.text for kind in ElementTree.parse(path).findall("error/kind")]


@pytest.mark.parametrize("tool", ["memcheck", "none", "callgrind", "massif", "dhat"])
def test_the_program_is_the_process_that_was_started(tool):
    with started(f"--tool={tool}", "--log-file=log.%p", steps(), "identity", "spins",
                 "waits") as process:
        pid, parent, has_no_child, _ = process.stdout.readline().split()
        assert (int(pid), int(parent), has_no_child) == (process.pid, os.getpid(), "1")
        process.terminate()
        assert process.wait() == -signal.SIGTERM
        assert "default action of signal 15" in Path(f"log.{pid}").read_text()
        assert tool in ("memcheck", "none") or Path(f"{tool}.out.{pid}").stat().st_size


def test_a_program_that_adopts_orphans_sees_no_child():
    adopt = ("import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); "  # PR_SET_CHILD_SUBREAPER
             "os.execv(sys.argv[1], sys.argv[1:])")
    assert check(sys.executable, "-c", adopt, STAND_IN, steps(), "identity").split()[2] == "1"


def test_errors_are_written_as_they_happen_with_the_addresses_of_the_process():
    with started("--xml=yes", "--xml-file=it.xml", steps(), "overflow", "identity",
                 "waits") as process:
        function = int(process.stdout.readline().split()[3], 16)
        so_far = ElementTree.fromstring(Path("it.xml").read_text() + "</valgrindoutput>")
        assert 0 < int(so_far.findtext("error/stack/frame/ip"), 16) - function < 100
        process.kill()
    wait_until(lambda: "</valgrindoutput>" in Path("it.xml").read_text())
    assert kinds("it.xml") == ["InvalidWrite", "ClientCheck"]


def test_each_report_is_whole_when_its_process_is_seen_to_end():
    script = f'for i in $(seq 15); do "{steps()}" overflow & wait $!; tail -n 1 it.$!; done'
    said = check(STAND_IN, "--trace-children=yes", "--trace-children-skip=*/tail,*/seq",
                 "--xml=yes", "--xml-file=it.%p", "sh", "-c", script)
    assert said == "</valgrindoutput>\n" * 15
    assert sum("InvalidWrite" in kinds(path) for path in Path().glob("it.*")) == 15


def test_threads_that_race_to_exit_get_one_report_and_the_status():
    for _ in range(20):
        assert execute(STAND_IN, "--xml=yes", "--xml-file=it.xml", "--error-exitcode=9", steps(),
                       "spins", "races").returncode == 9
        assert set(kinds("it.xml")) == {"InvalidWrite"}


def test_a_program_that_a_shell_starts_exits_with_the_status():
    result = execute(STAND_IN, "-q", "--trace-children=yes", "--error-exitcode=9", steps(),
                     "spawns", f"'{steps()}' overflow")
    assert (result.stdout, result.returncode) == ("shell 9\n", 9)


def test_a_job_that_is_left_out_does_not_fail_the_run():
    for _ in range(10):
        check(STAND_IN, "-q", "--error-exitcode=9", "sh", "-c", "sleep 0.2 >/dev/null 2>&1 &")


def test_one_document_has_the_errors_of_all_forks():
    check(STAND_IN, "--xml=yes", "--xml-file=it.xml", steps(), "forks", "overflow", "end",
          "mismatch")
    assert kinds("it.xml") == ["InvalidWrite", "MismatchedFree"]
    counts = ElementTree.parse("it.xml").findall("errorcounts/pair/count")
    assert [count.text for count in counts] == ["3", "1"]


def test_dowse_holds_nothing_open_that_the_program_has_closed():
    ours, theirs = os.pipe()
    with subprocess.Popen(["bash", "-c", f'exec "$@" 3>&{theirs} {theirs}>&-', "bash", STAND_IN,
                           "-q", steps(), "waits"], stdin=subprocess.PIPE, pass_fds=[theirs]):
        os.close(theirs)
        assert select.select([ours], [], [], 60)[0] and os.read(ours, 1) == b""
    os.close(ours)


def test_the_log_ends_while_a_program_that_is_left_out_goes_on():
    script = 'exec 4<&0; (exec "$0" waits <&4 >/dev/null 2>&1) &'
    with started("-q", "sh", "-c", script, steps(), stderr=subprocess.PIPE) as process:
        assert select.select([process.stderr], [], [], 20)[0]
        process.stderr.read()


@needs_new_valgrind
@pytest.mark.parametrize("words", ["forks overflow end fails", "forks leaks end undefined",
                                   "forks crash end crash"])
def test_each_process_has_valgrinds_status(words):
    ours, theirs = ((run.status, run.stdout, essence(run.stderr))
                    for run in both("-q", "--leak-check=full", "--error-exitcode=9", steps(),
                                    *words.split()))
    assert ours == theirs


@needs_new_valgrind
def test_a_runner_that_forks_each_test():
    if execute("pkg-config", "check").returncode:
        pytest.skip("needs the package check")
    suite = build("valgrind/check_suite.c", *check("pkg-config", "--libs", "check").split())
    ours, theirs = both("-q", "--leak-check=full", "--error-exitcode=9", suite)
    assert (ours.status, ours.stdout) == (theirs.status, theirs.stdout)
    assert re.findall(r"(\w+):0: .*Early exit with return value 9", ours.stdout) == [
        "overflows", "leaks"]


def test_a_run_whose_server_has_died_does_not_pass():
    Path("room").mkdir()
    environment = dict(os.environ, DOWSE_TMPDIR=str(Path("room").resolve()))
    with started("-q", "--error-exitcode=9", steps(), "identity", "waits", env=environment,
                 stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        # The control file has its magic number and two mutexes, and then the server's ID.
        (control,) = Path("room").glob("*/control")
        server = int.from_bytes(control.read_bytes()[88:92], "little")
        assert str(steps()) in Path(f"/proc/{server}/cmdline").read_text()
        os.kill(server, signal.SIGKILL)
        assert "the report is lost" in process.communicate()[1] and process.returncode == 9


def test_the_run_leaves_no_files():
    Path("room").mkdir()
    environment = dict(os.environ, DOWSE_TMPDIR=str(Path("room").resolve()))
    with started("-q", steps(), "forks", "end", env=environment) as process:
        assert process.wait() == 0 and not list(Path("room").iterdir())


def test_with_closed_standard_streams():
    run = under("sh", "-c", '"$@" <&- >&- 2>&-', "sh", STAND_IN, "--log-file=log",
                "--error-exitcode=9", "--track-fds=yes", steps(), "overflow")
    assert run.status == 9 and "FILE DESCRIPTORS: 0 open" in run.read("log")
