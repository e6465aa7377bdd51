"""A program under the engine does what it does alone.

DOWSE_LONG_TESTS=1 runs more random instructions, and more of CPython's own tests.
"""

import itertools
import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support import BUILD, DOWSE, PROGRAMS, ROOT, build, check, dowse, dowse_json, execute, shared

IS_LONG = bool(os.environ.get("DOWSE_LONG_TESTS"))
SHADOW = range(0x5fe00000, 0x5fe00000 + (1 << 47) // 8)
STRESS = ["", "single", "tiny", "spills", "verify", "single,tiny,spills,verify"]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.fixture(params=["calls", "check", "usage"])
def probe(request):
    return request.param


def under_engine(*command, stress="", probe="calls", flags=(), **options):
    env = dict(options.pop("env", os.environ), DOWSE_ENGINE_STRESS=stress)
    return dowse(probe, "-q", "-o", "run.dowse", *flags, "--", *command, env=env, **options)


def but_for_sparse_sets(probe):
    """gcc reads unset memory on purpose, as test_uninitialised.py shows."""
    return ["--no-uninitialised"] * (probe == "check")


def faults_in_shadow(line):
    return any(int(address, 16) in SHADOW for address in re.findall(r" on (0x\w+) ", line))


def assert_as_alone(*command, stress="", probe="calls", has_mistakes=False, flags=(), **options):
    """Standard error is the same too, so `check` has reported nothing, unless it should."""
    alone = execute(*command, **options)
    watched = under_engine(*command, stress=stress, probe=probe, flags=flags, **options)
    assert (watched.stderr == alone.stderr) != (has_mistakes and probe == "check")
    lines = alone.stdout.splitlines()
    differing = [pair for pair in itertools.zip_longest(lines, watched.stdout.splitlines(),
                                                        fillvalue="")
                 if pair[0] != pair[1]]
    # A wild read may hit one of the few pages of shadow that `check` has mapped, and not fault.
    assert [pair for pair in differing if probe != "check" or not faults_in_shadow(pair[0])] == []
    assert len(differing) <= len(lines) // 100
    assert watched.returncode == alone.returncode
    if probe == "calls":
        assert dowse_json("costs", "run.dowse", "--limit", 0)["total"] > 0
    else:
        assert dowse_json("report", "run.dowse")["total"]["blocks"] > 0
    return alone


@shared
def program(source, *flags):
    return build(f"engine/{source}", "-O2", *flags)


@pytest.mark.parametrize("probe, stress, options", [
    ("calls", "", []), ("calls", "", ["writable"]), ("calls", "spills", ["exact-flags"]),
    ("check", "", []), ("usage", "", [])] + [
    (probe, "single,tiny,spills", ["writable", "exact-flags"])
    for probe in ("calls", "check", "usage")])
def test_random_instructions(probe, stress, options):
    seed = len(stress) + len(options)
    count = 40000 if IS_LONG else 1500 if "tiny" in stress else 8000
    alone = assert_as_alone(program("random_code.c", "-lZydis"), seed, count, *options,
                            stress=stress, probe=probe, has_mistakes=True)
    endings = re.findall(r"signal (\d+)/", alone.stdout)
    assert endings.count(str(int(signal.SIGTRAP))) > count / 8, "too few ran to their end"
    assert endings.count(str(int(signal.SIGSEGV))) > count / 8, "too few faulted"


@pytest.mark.parametrize("stress", STRESS)
def test_signals(stress, probe):
    alone = assert_as_alone(program("signals.c", "-lm"), stress=stress, probe=probe,
                            has_mistakes=True)
    assert ", 0 stray" in alone.stdout
    assert "cancelled: 1" in alone.stdout and alone.returncode == -signal.SIGSEGV


@pytest.mark.parametrize("sent", [signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE])
def test_the_signal_of_a_fault_can_be_blocked_and_ignored(sent, probe):
    alone = assert_as_alone(program("masks.c"), int(sent), probe=probe, has_mistakes=True)
    assert "taken: " in alone.stdout and alone.returncode == 0


@pytest.mark.parametrize("linking, stress", [
    ("-pie", ""), ("-no-pie", "tiny"), ("-static", ""), ("-static-pie", "spills")])
def test_processes(linking, stress, probe):
    alone = assert_as_alone(program("processes.c", linking), stress=stress, probe=probe,
                            has_mistakes=True)
    assert "the first thread has gone" in alone.stdout
    # Three by posix_spawn, one by fexecve, and two forks.
    assert len(list(Path().glob("run.dowse.*"))) == 6


@pytest.mark.parametrize("stress", ["", "single,tiny"])
def test_changing_code(stress, probe):
    libraries = [program("changing_code.c", "-shared", "-fPIC", f"-DANSWER={n}") for n in (1, 2)]
    alone = assert_as_alone(program("changing_code.c", "-z", "execstack"), *libraries,
                            stress=stress, probe=probe)
    assert alone.stdout.endswith("loaded: 1\nloaded: 2\n")


@pytest.mark.parametrize("stress", STRESS[1:])
def test_stress_modes_change_no_count(stress):
    def own_counts(mode):
        flows = program("flows.cpp")
        assert under_engine(flows, stress=mode).returncode == 0
        costs = dowse_json("costs", "run.dowse", "--where", f"module = {flows.name}")
        return {row["offset"]: (row["self"], row["calls"]) for row in costs["functions"]}

    assert own_counts(stress) == own_counts("")


@pytest.mark.parametrize("stress", STRESS[1:])
def test_stress_modes_change_no_error_and_no_use(stress, case):
    def findings(mode):
        table = case("use_after_realloc")
        under_engine(table, stress=mode, probe="check")
        errors = dowse_json("errors", "run.dowse")["errors"]
        under_engine(program("flows.cpp"), stress=mode, probe="usage")
        use = dowse_json("report", "run.dowse")["usage"]
        return ([(error["kind"], error["count"], error["stack"]) for error in errors],
                use["read_bytes"], use["written_bytes"])

    plain = findings("")
    assert all(plain) and findings(stress) == plain


@pytest.mark.parametrize("stress", ["", "single,tiny,spills,verify"])
def test_the_program_has_its_own_gs(stress, probe):
    alone = assert_as_alone(program("own_gs.c"), stress=stress, probe=probe, has_mistakes=True)
    assert "counted 1, called 42, copied 13\n0 astray" in alone.stdout


def test_unsupported_instruction_is_named_and_the_recording_kept():
    result = under_engine(program("unsupported.c"))
    assert result.returncode == -signal.SIGILL
    assert re.search(r"instruction at \S+/unsupported\+0x\w+ \(bytes 48 cb\)",
                     result.stderr)
    costs = dowse_json("costs", "run.dowse", "--function", "main")
    assert costs["functions"][0]["self"] > 200000
    assert "cannot run the instruction" in costs["warnings"][0]


def test_core_file_has_the_programs_registers():
    need("gdb")
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("core files do not go to ./core here")
    signals = program("unsupported.c", "-no-pie")
    under_engine(signals, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    output = check("gdb", "-batch", "-ex", "bt", signals, next(Path().glob("core*")))
    assert re.search(r"#0 .*main \(\) at .*unsupported.c:7", output)


def test_preloading_reaches_only_the_program():
    Path("noisy.c").write_text('#include <unistd.h>\n__attribute__((constructor)) void f(void)'
                               '{ char b[99]; write(1, b, readlink("/proc/self/exe", b, 99)); }')
    library = build(Path("noisy.c").resolve(), "-shared", "-fPIC", "-w")
    assert_as_alone("env", f"LD_PRELOAD={library}", "true")


def test_programs_that_cannot_run():
    assert dowse("calls", "no-such-program").returncode == 127
    Path("data").write_text("")
    assert dowse("calls", "./data").returncode == 126
    Path("script").write_text("echo by the shell\n")
    Path("script").chmod(0o755)
    assert under_engine("./script").stdout == "by the shell\n"


def test_engine_takes_nothing_from_libc():
    imports = check("nm", "-D", "--undefined-only", "--format=just-symbols", BUILD / "dowse-engine")
    others = {name for name in imports.split() if not name.startswith(("Zydis", "_ITM_"))}
    assert {name.split("@")[0] for name in others} <= {
        "__libc_start_main", "__cxa_finalize", "__gmon_start__"}


def test_program_outlives_dowse():
    script = "kill -9 $PPID; sleep 0.1; (echo forked); /bin/echo executed"
    result = execute(DOWSE, "calls", "sh", "-c", script,
                     env=dict(os.environ, DOWSE_TMPDIR=str(Path.cwd())))
    assert result.stdout == "forked\nexecuted\n"


@pytest.mark.parametrize("name",
                         ["churn2", "sqlite", "python", "cc1plus", "ripgrep", "pandoc", "xz"]
                         + ["churn", "bigheap"] * IS_LONG)
def test_workloads(name, probe, tmp_path_factory):
    workload = ROOT / "bench/workloads/workload"
    env = dict(os.environ, WORKLOAD_DIR=str(tmp_path_factory.getbasetemp() / "workloads"))
    options = ["--error-exitcode=9"] * (probe == "check")
    # From 3.12 on, Python loses its immortal strings, as Memcheck also says.
    leaks = name == "bigheap" or (name == "python" and sys.version_info >= (3, 12))
    options += ["--errors-for-leak-kinds=none"] * (options != [] and leaks)
    options += but_for_sparse_sets(probe) * (name == "cc1plus")
    assert (check(workload, name, DOWSE, probe, "-q", *options, "--", env=env)
            == check(workload, name, env=env))


def test_bash(probe):
    assert_as_alone("bash", "-c", """
        seq 1000 | sort -r | awk '{ sum += $1 } END { print sum }'
        yes | head -1; echo "${PIPESTATUS[@]}"
        trap 'echo trapped' USR1; kill -USR1 $$
        cat <(echo substituted) & wait; exit 9""", probe=probe)


def test_git(probe):
    need("git")
    env = dict(os.environ, GIT_AUTHOR_DATE="2020-01-01 00:00Z",
               GIT_COMMITTER_DATE="2020-01-01 00:00Z")
    assert_as_alone("sh", "-ec", """
        rm -rf r; git init -qb main r; cd r; seq 5000 >f; git add f
        git -c user.name=n -c user.email=e commit -qm first
        git repack -qad; git log --stat; git fsck""", env=env, probe=probe)


def test_perl(probe):
    need("perl")
    assert_as_alone("perl", "-e", """
        $SIG{ALRM} = sub { die "late\\n" }; eval { kill ALRM => $$; 1 while 1 }; print $@;
        my %h = map { $_ => $_ ** 2 } 1 .. 9999;
        print scalar(grep /^1.*1$/, values %h), `echo x`;""", probe=probe)


def test_make_running_gcc(probe):
    Path("a.c").write_text("int f(void); int main(void) { return f(); }")
    Path("b.c").write_text('#include <stdio.h>\nint f(void) { return puts("built") < 0; }')
    Path("Makefile").write_text("all: a\n\t./a; cksum a\na: a.o b.o\n")
    assert "built" in assert_as_alone("make", "-Bsj2", probe=probe,
                                      flags=but_for_sparse_sets(probe)).stdout


def test_node(probe):
    need("node")
    assert_as_alone("node", "-e", """
        const add = (a, b) => a + b;
        let sum = 0;
        for (let i = 0; i < 3e6; i++) sum = add(sum, i % 7);
        setTimeout(() => console.log(add(sum, "!"), /(a+)+b/.test("aaaaaab")), 1);""", probe=probe)


def test_java(probe):
    need("javac", "java")
    check("javac", "-d", ".", PROGRAMS / "engine/Hot.java")
    # Its generated code reads through null pointers on purpose. The manual has these entries.
    Path("java.supp").write_text(
        "".join(f"{{\nnull\nMemcheck:Addr{size}\nobj:???\n}}\n" for size in (4, 8)))
    flags = ["--suppressions=java.supp"] if probe == "check" else []
    assert "overflow" in assert_as_alone("java", "Hot", probe=probe, flags=flags).stdout
    if probe == "check":
        under_engine("java", "Hot", probe=probe)
        errors = dowse_json("errors", "run.dowse")["errors"]
        assert errors and all(int(error["address"], 16) < 4096 for error in errors)


def test_static_go():
    need("go")
    check("go", "build", PROGRAMS / "engine/goroutines.go",
          env=dict(os.environ, CGO_ENABLED="0", GOPATH=str(Path.cwd())))
    assert "nil pointer" in assert_as_alone("./goroutines").stdout


@pytest.mark.parametrize("runtime, options", [(["-threaded"], ["-N2"]), ([], [])])
def test_haskell_with_its_timer(runtime, options, probe):
    check("ghc", "-O", "-rtsopts", *runtime, "-outputdir", ".", PROGRAMS / "engine/Threads.hs",
          "-o", "threads")
    alone = assert_as_alone("./threads", "+RTS", "-V0.001", *options, probe=probe)
    assert "Nothing" in alone.stdout


@pytest.mark.parametrize("suite", ["mmap"] + IS_LONG * [
    "ctypes", "signal", "threading", "subprocess", "os", "faulthandler", "posix", "thread",
    "select"])
def test_cpython_suite(suite, probe):
    if not Path("/usr/lib/python3.11/test/test_mmap.py").exists():
        pytest.skip("libpython3.11-testsuite is not installed")
    command = ["/usr/bin/python3", "-m", "test", "-v", f"test_{suite}"]

    def verdicts(result):
        return (re.findall(r"^(?:FAIL|ERROR): .*|^Ran \d+ test|^OK.*", result.stdout, re.M),
                result.returncode)

    alone = verdicts(execute(*command, timeout=1200))
    assert alone[0] and verdicts(under_engine(*command, probe=probe, timeout=1200)) == alone


@pytest.mark.parametrize("stress, options", [
    ("", []), ("single,tiny,spills", ["writable", "exact-flags"])])
def test_random_instructions_in_a_simulation(stress, options):
    assert_as_alone(program("random_code.c", "-lZydis"), 77, 1500 if stress else 8000, *options,
                    stress=stress, flags=["--cache", "--branches"])
