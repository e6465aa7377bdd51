"""What the kernel shows a program, and others of it, is the same under dowse as alone."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from recorded import functions, leaks
from support import DOWSE, build, check, dowse, dowse_json, execute, shared

ALL_MODES = ["run", "calls", "check", "usage"]
SYS_PTRACE, SYS_SIGALTSTACK, SYS_PRCTL = 101, 131, 157


@shared
def sandbox(*flags):
    return build("sandbox.c", "-O1", *flags)


def assert_as_alone(mode, *command, flags=(), **options):
    alone = execute(*command, **options)
    watched = dowse(mode, "-q", "-o", "it.dowse", *flags, "--", *command, **options)
    assert (watched.stdout, watched.returncode) == (alone.stdout, alone.returncode)
    return alone


def assert_leak_is_found(mode, recording="it.dowse"):
    if mode == "calls":
        assert dowse_json("costs", recording, "--limit", 0)["total"] > 0
    else:
        assert [functions(row)[0] for row in leaks(recording, "definite")] == ["lose"]


@pytest.mark.parametrize("launcher", [[], ["/usr/bin/env"]])
def test_the_environment_is_on_no_command_line(launcher):
    """Without prctl the engine cannot rename itself, so the command line that it had stays."""
    result = execute(sandbox(), "fail_call", SYS_PRCTL, DOWSE, "calls", "-q", "-o", "it.dowse",
                     *launcher, "/bin/cat", "/proc/self/cmdline",
                     env={"TOKEN": "secret", "LD_TOKEN": "secret"})
    assert "dowse-engine" in result.stdout and "secret" not in result.stdout


@pytest.mark.parametrize("launcher", [[], ["/usr/bin/env"]])
def test_the_loaders_variables_reach_only_the_program(launcher):
    env = {"LD_PRELOAD": "/none.so", "L": "", "GLD_A": "1", "GLIBC_TUNABLES": "a=1", "LD_": "G"}
    command = [*launcher, "/bin/cat", "/proc/self/environ", "/proc/self/cmdline"]
    alone = assert_as_alone("calls", *command, env=env)
    watched = dowse("calls", "-q", "-o", "it.dowse", *command, env=env)
    assert "LD_PRELOAD=/none.so\0" in alone.stdout
    assert watched.stderr.count("/none.so") == alone.stderr.count("/none.so") + 1  # dowse's loader


@pytest.mark.parametrize("mode, case", [(mode, "tight") for mode in ALL_MODES] + [
    (mode, case) for mode in ("run", "check")
    for case in ("refusals", "stacked", "arithmetic", "trap", "kill_thread", "threads", "forks",
                 "supervisor", "by_handle", "limits", "sleepers")])
def test_a_filter_applies_to_the_program_and_not_to_dowse(mode, case):
    assert assert_as_alone(mode, sandbox(), case).stdout.endswith("done\n")
    for recording in Path().glob("*.dowse"):
        assert_leak_is_found(mode, recording)


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("case, status", [
    (["terminated"], -signal.SIGTERM), (["strict"], 3), (["strict", "offend"], -signal.SIGKILL)])
def test_endings_under_a_filter(mode, case, status):
    assert assert_as_alone(mode, sandbox(), *case).returncode == status
    assert_leak_is_found(mode)


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_filter_kills(mode):
    assert assert_as_alone(mode, sandbox(), "kill_process").returncode == -signal.SIGSYS
    report = dowse_json("report", "it.dowse")
    assert any("seccomp" in gap["why"] for gap in report["unchecked"]) == (mode == "run")
    assert mode == "run" or "A seccomp filter refused" in report["crashes"][0]["explanation"]


@pytest.mark.parametrize("case", ["no_exit", "bare"])
@pytest.mark.parametrize("mode, says", [("run", "seccomp"), ("check", "111 B")])
def test_a_filter_that_spoils_the_trackers_check_is_named(mode, says, case):
    assert_as_alone(mode, sandbox(), case)
    assert says in dowse("report", "it.dowse").stdout


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_filter_outlasts_exec(mode):
    alone = assert_as_alone(mode, sandbox(), "launcher", sandbox(), "launched")
    assert alone.stdout.count("out of domain") == 2
    assert_leak_is_found(mode)


def test_the_engines_loader_does_not_meet_the_filter():
    alone = assert_as_alone("check", sandbox(), "static_launcher", sandbox("-static"), "launched")
    assert alone.stdout.endswith("done\n")
    assert_leak_is_found("check")


def test_a_program_that_runs_without_the_engine_has_the_filter():
    alone = execute(sandbox(), "launcher", sandbox(), "launched")
    watched = execute(DOWSE.parent / "dowse-valgrind", "-q", "--trace-children=no", sandbox(),
                      "launcher", sandbox(), "launched")
    assert watched.stdout == alone.stdout and alone.stdout.count("out of domain") == 2


@pytest.mark.parametrize("mode", ["run", "check"])
@pytest.mark.parametrize("number", [SYS_PTRACE, SYS_SIGALTSTACK])
def test_a_filter_from_before_dowse_is_named(mode, number):
    result = execute(sandbox(), "kill_on_call", number, DOWSE, mode, "-o", "it.dowse", sandbox())
    assert "dowse was started under a seccomp filter" in " ".join(result.stderr.split())


@shared
def own_file(*flags):
    return build("own_file.c", "-O1", *flags)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_program_cannot_overwrite_itself(mode):
    assert assert_as_alone(mode, own_file(), "self").stdout.count("Text file busy") == 4


def test_a_file_is_busy_for_exactly_as_long_as_it_runs():
    alone = assert_as_alone("check", own_file(), "life_of_a_copy")
    assert alone.stdout.count("Text file busy") == 10
    assert alone.stdout.count('after the exec, open_to_write("copy"): allowed') == 3


def test_another_process_cannot_overwrite_an_unprivileged_users_program():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for path in DOWSE, DOWSE.parent / "dowse-engine", own_file():
            shutil.copy(path, folder)
        with subprocess.Popen(
                ["./dowse", "calls", "-q", "./own_file", "obey"], cwd=folder, text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                user=65534 if os.getuid() == 0 else None) as process:
            assert process.stdout.readline() == "ready\n"
            assert "Text file busy" in execute("cp", "/bin/true", folder / "own_file").stderr
        assert process.returncode == 0
        check("cp", "/bin/true", folder / "own_file")


def test_a_file_that_is_being_written_is_not_run():
    with open(shutil.copy(own_file(), "copy"), "a"):
        result = dowse("check", "-o", "it.dowse", "./copy")
    assert result.returncode == 126 and "Text file busy" in result.stderr


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("case", [["from_memory"], ["run_a_copy", "vanish"], ["retitle"]])
def test_a_program_that_has_no_name_finds_itself_and_its_frames_have_names(mode, case):
    assert assert_as_alone(mode, own_file(), *case).stdout.endswith(", ELF\n")
    assert_leak_is_found(mode)
    assert mode != "calls" or "show_link" in check(DOWSE, "costs", "it.dowse", "--limit", 1000)


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_library_from_memory_has_names(mode):
    assert_as_alone(mode, own_file(), "library_from_memory", own_file("-shared", "-fPIC"))
    assert_leak_is_found(mode)


@pytest.mark.parametrize("mode, flags", [("check", []), ("usage", []), ("check", ["-static"])])
def test_mallinfo_and_its_kin_describe_the_heap_in_use(mode, flags):
    alone = check(own_file(*flags), "statistics")
    watched = dowse(mode, "-q", "-o", "it.dowse", own_file(*flags), "statistics").stdout
    assert watched.startswith("50000 50000 50000 1 1\n") and watched.endswith("</malloc>\n0\n")
    assert 70000 <= int(re.search(r"in use bytes += +(\d+)", watched)[1]) < 90000
    assert int(re.search(r'"current" size="(\d+)"', watched)[1]) >= 70000
    assert set(re.findall("[A-Za-z]+", watched)) <= set(re.findall("[A-Za-z]+", alone))
    assert_leak_is_found(mode)
