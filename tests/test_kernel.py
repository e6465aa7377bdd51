"""What the kernel shows a program, and others of it, is the same under dowse as alone."""

import signal
from pathlib import Path

import pytest
from recorded import functions, leaks
from support import DOWSE, build, dowse, dowse_json, execute, shared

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
                 "supervisor", "by_handle")])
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
    assert ("seccomp" in dowse("report", "it.dowse").stdout) == (mode == "run")


@pytest.mark.parametrize("mode, says", [("run", "refused"), ("check", "111")])
def test_an_exit_that_is_refused_gives_no_all_clear(mode, says):
    assert_as_alone(mode, sandbox(), "no_exit")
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
