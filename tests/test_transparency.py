"""A program under `dowse run` does what it does alone, in situations that trouble trackers."""

import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
from recorded import amount, functions, leaks, wait_until, waiting
from support import build, dowse, dowse_json, execute, shared


def plugin(name, size, *flags):
    return build("run_plugin.c", "-O2", "-shared", "-fPIC", f"-DNAME={name}", f"-DBYTES={size}",
                 *flags, output=f"lib{name}.so")


@shared
def situations():
    plugin("first", 11)
    plugin("second", 22)
    return build("run_situations.c", "-O2", "-rdynamic", "-Wl,-rpath,$ORIGIN")


def run_as_alone(name, **options):
    alone = execute(situations(), name, **options)
    watched = dowse("run", "-q", "-o", "it.dowse", situations(), name, **options)
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, alone.stdout, "")


@pytest.mark.parametrize("name, caller, end", [
    ("failed_dlsym", "main", "complete"),
    ("thread_destructor", "start_thread", "complete"),
    ("loader_callback", "main", "complete"),
    ("fork_beside_thread", "main", "complete"),
    ("vfork_and_spawn", "main", "complete"),
    ("empty_environment", "main", "complete"),
    ("interrupted_allocation", "main", "complete"),
    ("closed_descriptors", "lose_in_thread", "complete"),
    ("own_signals", "main", "complete"),
    ("kept_errno", "main", "complete"),
    ("after_longjmp", "after_longjmp", "complete"),
    ("deep_recursion", "descend", "cut"),
    ("coroutine", "in_coroutine", None),
    ("signal_frame", "signal_frame", "complete"),
    ("alternate_stack", "alternate_stack", "complete"),
    ("generated_code", None, "broken"),
])
def test_situation(name, caller, end):
    run_as_alone(name)
    lost, = leaks("it.dowse")
    assert (lost["kind"], lost["bytes"], functions(lost)[0]) == ("definite", 777, "lose")
    assert caller in functions(lost) and lost["stack_end"] == (end or lost["stack_end"])


def test_ignored_and_blocked_signals_are_inherited():
    def prepare():
        for number in signal.SIGCHLD, signal.SIGHUP, signal.SIGPIPE:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGCHLD})

    run_as_alone("own_signals", preexec_fn=prepare)


@pytest.mark.parametrize("limit, size", [("RLIMIT_AS", 300 << 20), ("RLIMIT_FSIZE", 1 << 20)])
def test_under_a_resource_limit(limit, size):
    run_as_alone("kept_errno",
                 preexec_fn=lambda: resource.setrlimit(getattr(resource, limit), (size, size)))
    assert dowse_json("leaks", "it.dowse")["totals"]["definite"] == amount(777, 1)


def test_unloaded_plugins_at_one_address_keep_their_names():
    run_as_alone("plugins")
    assert [(functions(r)[0], r["bytes"]) for r in leaks("it.dowse")] == [
        ("second", 44), ("first", 22)]


def test_a_deeply_bound_plugin_is_seen():
    run_as_alone("deep_binding")
    assert [(functions(r)[0], r["bytes"]) for r in leaks("it.dowse")] == [("first", 11)]


def test_allocation_before_and_after_main():
    library = plugin("around", 30, "-DAROUND_MAIN")
    program = build("run_endings.c", "-Wl,--no-as-needed", library)
    dowse("run", "-o", "it.dowse", program, "return")
    assert [functions(r)[0] for r in leaks("it.dowse")] == ["lose", "after_main", "before_main"]


def test_files_replaced_during_the_run_keep_their_names():
    for name in "run_situations", "libfirst.so":
        shutil.copy(situations().parent / name, name)
    with waiting("./run_situations", "replaced_binary") as process:
        maps = Path(f"/proc/{process.pid}/maps")
        wait_until(lambda: "libfirst.so" in maps.read_text())
        for name in "run_situations", "libfirst.so":
            os.replace(shutil.copy(situations().parent / "libsecond.so", "new"), name)
    assert [functions(r)[0] for r in leaks("it.dowse")] == ["lose", "first"]


def test_paths_in_another_mount_namespace():
    Path("inside").mkdir()
    script = f"mount --bind {situations().parent} inside && exec inside/run_situations plugins"
    if execute("unshare", "-rm", "true").returncode:
        pytest.skip("this user cannot make a mount namespace")
    dowse("run", "-o", "it.dowse", "unshare", "-rm", "sh", "-c", script)
    assert [functions(r)[0] for r in leaks("it.dowse")] == ["second", "first"]


def test_standard_streams_are_the_programs():
    result = dowse("run", "-q", "-o", "it.dowse", "sh", "-c", "cat; echo e >&2; exit 7", input="in")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in", "e\n")


def test_nobody_reads_the_summary(monkeypatch):
    Path("counters").mkdir()
    monkeypatch.setenv("DOWSE_TMPDIR", "counters")
    with waiting(build("run_endings.c"), "wait") as process:
        process.stderr.close()
    assert process.returncode == 3 and not list(Path("counters").iterdir())


def test_sigterm_to_dowse_reaches_the_program():
    with waiting(build("run_endings.c"), "wait") as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert dowse_json("leaks", "it.dowse")["totals"]["definite"] == amount(100, 1)


def test_a_daemon_is_recorded_after_dowse_has_returned():
    with waiting(situations(), "daemonised") as process:
        assert process.wait() == 0
        daemon, = Path().glob("it.dowse.*")
        assert dowse_json("report", daemon)["process"]["ending"] == "running"
    wait_until(lambda: dowse_json("leaks", daemon)["totals"])
    assert [r["bytes"] for r in leaks(daemon)] == [777]


def test_waiting_for_a_daemon():
    result = dowse("run", "--wait", "--error-exitcode=9", situations(), "daemonised")
    assert result.returncode == 9 and "777" in result.stderr
