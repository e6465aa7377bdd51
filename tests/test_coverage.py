"""However a program starts, forks, confines itself and ends, dowse finds its fault or says why it
could not look. Neither way is the status 0."""

import ctypes
import os
import random
import re
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from recorded import MODES, functions, leaks, record, waiting
from support import DOWSE, PROGRAMS, build, check, dowse, dowse_json, execute

FAILED = 7
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user and root")
HAS_PIDFD_SPAWN = hasattr(ctypes.CDLL(None), "pidfd_spawn")

CONFINEMENTS = ["chroot", "network", "pids", "closefrom", "no_descriptors"]
USERS = ["setuid", "seteuid"]
FORKS = ["fork", "_Fork", "syscall_fork", "clone", "daemon", "thread"]
STARTS = ["execv", "execve", "execveat", "fexecve", "syscall_execve", "vfork", "posix_spawn",
          "system", "popen"] + ["pidfd_spawn"] * HAS_PIDFD_SPAWN
ENDS = ["exit", "_exit", "quick_exit", "syscall_exit", "raw_exit", "abort", "sigterm", "sigkill"]
PRIVILEGED = {"chroot", "network", "pids", *USERS}


@pytest.fixture(scope="module")
def jail():
    """A root folder with ./ways and a shell, which every user can enter."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        program = build("ways.c", "-O1", "-w", output=folder / "ways")
        for path in {"/bin/sh", *re.findall(r"/\S+", check("ldd", program, "/bin/sh"))}:
            if not path.endswith(":"):
                (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder / path[1:])
        yield folder


def cells():
    """Each way by itself, each pair of a confinement and a new process, and seeded mixtures."""
    chance = random.Random(15)
    found = [(step, "exit") for step in CONFINEMENTS + USERS + FORKS + STARTS + ["block"]]
    found += [(end,) for end in ENDS]
    found += [(*first, second, "exit") for first in [("chroot",), ("setuid",), ("chroot", "setuid")]
              for second in ("fork", "execve")]
    while len(found) < 90:
        steps = [chance.choice(kind) for kind in (CONFINEMENTS, USERS, FORKS, STARTS, ["block"])
                 if chance.random() < 0.65]
        # The program itself needs a descriptor for some ways to start, and dash resets the IDs.
        if "no_descriptors" not in steps or not {"execveat", "fexecve", "popen", "pidfd_spawn"} & {
                *steps}:
            found.append((*steps, chance.choice(ENDS)))
    return sorted(set(found))


def known_limit(mode, steps):
    """The words of the manual's limit that the cell runs into, if any."""
    is_confined = bool({"chroot", *USERS} & {*steps})
    has_new_process = bool({*FORKS, *STARTS} - {"thread"} & {*steps})
    if "network" in steps and is_confined and has_new_process:
        return "network namespace"
    if mode == "run" and "seteuid" in steps and {*STARTS} & {*steps}:
        return "real and effective IDs"
    if "pids" in steps:
        return "PID namespace"
    return "SIGKILL" if "sigkill" in steps else None


def verdict(jail, mode, *steps, before=(), options=()):
    """The status, the planted faults that were found, and the reasons for what was not checked."""
    out = Path(tempfile.mkdtemp(dir=Path.cwd()))
    result = dowse(mode, "-q", "--wait", f"--error-exitcode={FAILED}", *options, "-o", out / "it",
                   "--", *before, "./ways", *steps, cwd=jail)
    found, reasons = set(), []
    for path in out.iterdir():
        report = dowse_json("report", path)
        reasons += [f"{entry['what']}: {entry['why']}" for entry in report["unchecked"]]
        rows = leaks(path, "definite") if report["leaks"] else []
        rows += dowse_json("errors", path)["errors"] if mode == "check" else []
        found |= {functions(row)[0] for row in rows}
    assert bool(reasons) == ("could not check" in result.stderr), result.stderr
    assert not list(jail.glob(".dowse*"))
    return result.returncode, found, reasons


@pytest.mark.parametrize("steps", cells(), ids="-".join)
def test_the_matrix(jail, steps):
    if os.getuid() != 0 and PRIVILEGED & {*steps}:
        pytest.skip("only root can change its user, its root and its namespaces")
    alone = execute("./ways", *steps, cwd=jail).returncode
    assert alone != 99
    for mode, faults in [("run", ["leak"]), ("check", ["leak", "use_after_free"])]:
        limit = known_limit(mode, steps)
        for planted in [[]] + [[fault] for fault in faults]:
            status, found, reasons = verdict(jail, mode, *steps[:-1], *planted, steps[-1])
            cell = mode, planted, reasons
            assert any(limit in reason for reason in reasons) if limit else not reasons, cell
            expected = {f"planted_{fault}" for fault in planted}
            assert found <= expected if limit else found == expected, cell
            assert status == (alone or (FAILED if planted or limit else 0)), cell


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("before", ["prlimit --as=99000000", "prlimit --data=99000000",
                                    "setarch -L"])
def test_a_limit_or_another_layout_is_no_obstacle(jail, mode, before):
    found = verdict(jail, mode, "fork", "execve", "leak", "exit", before=before.split())
    assert found == (FAILED, {"planted_leak"}, [])


@needs_root
@pytest.mark.parametrize("mode", [*MODES, "calls"])
@pytest.mark.parametrize("starter", [
    "setpriv --reuid=65534 --regid=65534 --clear-groups", "chroot .",
    "chroot --userspec=65534:65534 ."])
def test_start_scripts_and_an_installation_that_only_root_can_read(jail, mode, starter):
    Path("private").mkdir(mode=0o700)
    for name in "dowse", "dowse-engine", "libdowse-tracker.so":
        shutil.copy(DOWSE.parent / name, "private")
    execute(Path("private/dowse").resolve(), mode, "-o", Path.cwd() / "it.dowse", "--",
            *starter.split(), "./ways", "execve", "fork", "leak", "exit", cwd=jail)
    child, = Path().glob("it.dowse.*")
    assert [dowse_json("report", path)["unchecked"] for path in ("it.dowse", child)] == [[], []]
    if mode == "calls":
        assert "planted_leak" in check(DOWSE, "costs", child, "--limit=all")
    else:
        assert [(functions(r)[0], r["bytes"]) for r in leaks(child)] == [("planted_leak", 111)]
    assert not list(jail.glob(".dowse*"))


@pytest.mark.parametrize("before", [[], pytest.param(["chroot", "setuid"], marks=needs_root)])
@pytest.mark.parametrize("fault", ["leak", "use_after_free", "block"])
def test_a_child_with_errors_exits_as_under_valgrind(jail, before, fault):
    arguments = ["-q", "--leak-check=full", "--error-exitcode=9", "./ways", *before, "tell", "fork",
                 fault, "exit"]
    said = execute(DOWSE.with_name("dowse-valgrind"), *arguments, cwd=jail).stdout
    assert said == f"status {0 if fault == 'block' else 9}\n"
    assert before or execute("valgrind", *arguments, cwd=jail).stdout == said


def test_an_error_outlasts_an_exec(jail):
    assert verdict(jail, "check", "use_after_free", "execv", "then_exec") == (
        FAILED, {"planted_use_after_free"}, [])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ending", [[], ["in the plugin"]])
def test_a_second_c_library(mode, ending):
    plugin = build("second_libc.c", "-DPLUGIN", "-shared", "-fPIC", "-O1", "-fno-builtin",
                   output="plugin.so")
    result = dowse(mode, "-q", "-o", "it.dowse", build("second_libc.c"), plugin, *ending)
    assert (result.returncode, result.stderr) == (0, "")
    assert [(functions(r)[0], r["bytes"]) for r in leaks("it.dowse")] == [("work", 333)]


@pytest.mark.parametrize("mode", ["run", "check"])
def test_go_ends_by_a_system_call_of_its_own(mode):
    check("go", "build", "-o", "it", PROGRAMS / "leaks_through_c.go", timeout=600,
          env=os.environ | {"CGO_ENABLED": "1", "GOCACHE": str(Path.cwd().parent / "go")})
    assert dowse(mode, "-o", "it.dowse", "./it").returncode == 3
    assert dowse_json("report", "it.dowse")["unchecked"] == []
    lost = [r["blocks"] for r in leaks("it.dowse") if "lose" in functions(r)]
    assert sum(lost) in (99, 100)  # a register may still hold the last
    if mode == "run":
        dowse(mode, "-o", "it.dowse", "./it", build("run_endings.c", "-static"), "return")
        assert "by system calls of its own" in only_reason()


def only_reason():
    entry, = dowse_json("report", "it.dowse")["unchecked"]
    return entry["why"]


def limited(limit, size):
    return {"preexec_fn": lambda: resource.setrlimit(limit, (size, size))}


@pytest.mark.parametrize("mode, before, flags, options, cause", [
    ("run", [], [], limited(resource.RLIMIT_FSIZE, 64 << 10), "'ulimit -f'"),
    ("check", ["sh", "-c", 'ulimit -n 4; "$0" "$@"; :'], [], {}, "'ulimit -n'"),
    ("check", [], ["-static", "-s"], {}, "no symbols for malloc"),
    ("run", ["sh", "-c", '"$0" "$@"; :'], ["-static", "-s"], {}, "statically linked"),
    ("run", [], ["-fsanitize=address"], {}, "without -fsanitize=address"),
    ("check", [], ["-fsanitize=address"], {}, "without -fsanitize=address"),
    ("run", ["env"], ["-fsanitize=address"], {}, "without -fsanitize=address"),
    ("run", [], ["-s", "-l:libjemalloc_pic.a", "-lm"], {}, "own allocator linked in"),
])
def test_the_true_cause(mode, before, flags, options, cause):
    command = [*before, build("ways.c", "-w", *flags), "exit"]
    result = dowse(mode, "-q", "-o", "it.dowse", f"--error-exitcode={FAILED}", *command, **options)
    assert (result.returncode, cause in only_reason()) == (FAILED, True), result.stderr
    assert cause in " ".join(result.stderr.split())


def test_an_unknown_cause_is_called_unknown():
    library = build("second_libc.c", "-DPLUGIN", "-shared", "-fPIC", output="libgone.so")
    program = build("ways.c", "-w", "-Wl,--no-as-needed", library)
    library.unlink()
    record(program, "exit")
    assert "the cause is unknown" in only_reason()


def test_a_static_program_that_goes_on_to_a_dynamic_one():
    build("ways.c", "-w")
    launcher = build("ways.c", "-w", "-static", "-s", output="launcher")
    for before in [], ["env"]:
        record(*before, launcher, "execv", "exit")
        assert "statically linked" in only_reason()


def test_children_that_the_user_left_out_do_not_count():
    script = f"{build('ways.c', '-w', '-static', '-s')} exit; :"
    statuses = [dowse("run", f"--error-exitcode={FAILED}", "--children", choice, "sh", "-c",
                      script).returncode for choice in ("none", "^other$", "^ways$")]
    assert statuses == [0, 0, FAILED]


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_fork_that_goes_on_to_a_program_that_is_left_out(mode):
    build("ways.c", "-w", "-static", "-s")
    starter = build("ways.c", "-w", output="starter")
    result = dowse(mode, "-q", f"--error-exitcode={FAILED}", "--children=^starter$", starter,
                   "fork", "execv", "exit")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("options", [[], ["--wait"]])
def test_dowse_valgrind_reports_a_daemon(options):
    result = execute(DOWSE.with_name("dowse-valgrind"), "-q", "--leak-check=full", *options,
                     "--error-exitcode=9", build("ways.c", "-w"), "daemon", "linger",
                     "use_after_free", "leak", "exit")
    assert result.returncode == 9 and ("still running" in result.stderr) != bool(options)
    assert "Invalid read" in result.stderr and "111 bytes in 1 blocks" in result.stderr


@pytest.mark.parametrize("mode", ["run", "check"])
def test_more_processes_than_descriptors(mode):
    """Each child waits for the next, so that all are alive at once."""
    result = dowse(mode, "-q", "-o", "it.dowse", build("ways.c", "-w"), "leak", *["fork"] * 80,
                   "exit", **limited(resource.RLIMIT_NOFILE, 48))
    assert (result.returncode, result.stderr) == (0, "")
    totals = [dowse_json("leaks", path)["totals"] for path in Path().glob("it.dowse*")]
    assert [total["definite"]["bytes"] for total in totals] == [111] * 81


def test_a_small_dev_shm_is_passed_over():
    if execute("unshare", "-rm", "true").returncode:
        pytest.skip("this user cannot mount a small filesystem")
    result = execute(
        "unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=200k none /dev/shm && exec "$@"',
        "sh", DOWSE, "usage", "-q", "-o", "it.dowse", "/usr/bin/python3", "-c", "print(6 * 7)")
    assert (result.returncode, result.stdout, result.stderr) == (0, "42\n", "")


def test_a_process_that_outlives_the_first():
    with waiting("sh", "-c", "exec 3<&0; (read line <&3) >&- 2>&- & echo ready",
                 options=["-q", f"--error-exitcode={FAILED}"]) as process:
        assert process.wait() == FAILED
        assert "still running" in process.stderr.readline() + process.stderr.readline()


def test_watch_keeps_the_environment():
    result = dowse("watch", "-o", "it.dowse", "--", "sh", "-c", "echo $WORD",
                   env=os.environ | {"WORD": "kept"})
    assert result.stdout == "kept\n"
