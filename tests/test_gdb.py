"""`dowse check --gdb`, `--gdb-socket` and `dowse-valgrind --vgdb-error`, with real gdb."""

import os
import re
import shlex
import signal
import stat
from pathlib import Path

import pytest
from debugging import assert_in_order, cases, counted_errors, line_of, piped, talk, through_socket
from support import BUILD, DOWSE, build, check, dowse, dowse_json

HAS_AVX = " avx " in Path("/proc/cpuinfo").read_text()
TRAP = "received signal SIGTRAP"


def at(mark, source="gdb_cases.c"):
    return rf"{source}:{line_of(source, mark)}\b"


def test_two_errors_in_a_threaded_program():
    result = piped("""
        thread apply all bt
        print bias
        info threads
        thread 2
        print t_own
        thread 1
        print t_own
        eval "monitor v.info location %p", session
        eval "monitor get_vbits %p 20", g_session
        eval "monitor who_points_at %p", g_session
        monitor leak_check full
        print add(3, 4)
        print scale(1.25)
        set var bias = 9
        finish
        next
        step
        watch g_counter
        continue
        delete 1
        break add if b == 50
        continue
        stepi
        delete 2
        continue
        bt
        print t_own
        continue
        """, build("gdb_threads.c"))
    source = "gdb_threads.c"
    assert_in_order(
        result.stdout,
        r"Thread 3 .*\n#0 .*spinner", r'Thread 2 .*"sleeper<&>"', r" in sleeper \(",
        r"Thread 1 .*\n#0 .* in peek .*" + at("first error", source), r"#1 .* in main",
        r"\$1 = 5\n", r"\$2 = 22\n", r"\$3 = 1\n",
        r"0 bytes inside a freed block of 16 bytes.\n  Freed by free:\n  > main ",
        r"00000000 ffffffff ffffffff ffffffff ________\n",
        r"inside the variable g_session", r"g_session: 1 block, 16 bytes",
        r"100 bytes in 1 block definitely lost.*\n  > lose ",
        r"\$4 = 7\n", r"\$5 = 2.5\n", r"Value returned is \$6 = 9\n", r"after the first",
        r"count \(\) at", r"Old value = 0\nNew value = 1\ncount \(\)",
        r"Breakpoint 2, add \(a=1225, b=50\)", r"0x[0-9a-f]+\s+\d+\s+return a \+ b",
        r"Thread 4 .*" + TRAP, r"#0 .* in strcpy \(\)",
        r"#1 .* in namer .*" + at("second error", source),
        r"\$7 = 33\n", r"sleeper read 1\ncounter 4950 bias 9\n", r"exited with code 03\]")
    # Newer gdb warns that the C library's source is not installed.
    assert not re.search(r"warning(?!: \d+\s.*No such file)", result.stdout)
    assert result.returncode == 3
    assert counted_errors() == [("use-after-free", 1), ("overflow", 1)]


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_each_kind_of_error_has_the_users_frames_and_counts_once(flags):
    result = piped("bt\nprint add(1, 2)\ncontinue\n" * 4, cases(*flags), "kinds")
    assert_in_order(result.stdout, *(part for mark in ("twice", "unset", "routine", "system call")
                                     for part in (r"#\d .*kinds \(\) at .*" + at(mark), " = 3\n")),
                    "exited with code 03")
    assert [count for _, count in counted_errors()] == [1] * 4


def test_an_error_ends_a_step_and_is_not_passed_over_at_a_breakpoint():
    result = piped("""
        break another_error
        continue
        next
        info symbol $pc
        next
        continue
        """, cases(), "error", "another_error")
    assert_in_order(result.stdout, "Use after free: write", "Program stopped",
                    "exited with code 03")
    offset = re.search(r"another_error \+ (\d+) in section", result.stdout)[1]
    result = piped(f"""
        break *another_error + {offset}
        continue
        continue
        continue
        """, cases(), "error", "another_error")
    assert_in_order(result.stdout, "Breakpoint 1, ", "Use after free: write", "Program stopped",
                    "exited with code 03")
    assert counted_errors() == [("use-after-free", 1)] * 2


def test_registers_are_the_programs_own_and_can_be_changed():
    result = piped("""
        print/x $r10
        print/x $r11
        print $eflags
        print $st0
        print/x $xmm8.v2_int64[0]
        print $fs_base == *(long *)$fs_base
        print $ymm9.v4_int64
        print add(1, 2)
        set $r11 = 0x2222
        set $ymm9.v4_int64[3] = 15
        set $st0 = 1.5
        stepi
        continue
        """, cases(), "registers")
    assert_in_order(result.stdout, "= 0x1010\n", "= 0x1111\n", r"= \[ CF ", "= 3.14159",
                    "= 0x1010\n", "= 1\n", r"= \{11, 12, 13, 14\}" if HAS_AVX else "", "= 3\n",
                    f"carry 1 r10 1010 r11 2222 top 1.50 upper {15 * HAS_AVX}")


def test_watchpoints_and_a_library_that_is_loaded_later():
    build("gdb_plugin.c", "-shared", "-fPIC", output="libplugin.so")
    result = piped(f"""
        set breakpoint pending on
        break gdb_plugin.c:{line_of("gdb_plugin.c", "returns")}
        awatch g_value
        continue
        delete 2
        rwatch g_value
        continue
        delete 3
        watch g_buffer[0]
        continue
        bt
        continue
        delete 4
        continue
        print t_plugin
        set var t_plugin = 50
        continue
        """, cases(), "error", "accesses", "plugin")
    assert_in_order(result.stdout, "Old value = 0\nNew value = 1\n", "Value = 1\n.*" + at("reads"),
                    "New value = 99 'c'", r"#0 .* in mem\w+ \(\)", r"#1 .*accesses",
                    "New value = 107 'k'", r"Breakpoint 1, plugin_entry \(number=20\)", "= 21\n",
                    "plugin 100\n")


def test_no_hit_of_a_breakpoint_is_lost_and_no_system_call_is_disturbed():
    result = piped("break marker\nignore 1 1000\ncontinue\ninfo breakpoints", cases(),
                   "error", "crowd")
    assert_in_order(result.stdout, "hits 200 failures 0\n", "already hit 200 times")


def test_signals_go_as_gdb_says_and_a_crash_stops():
    result = piped("""
        continue
        print add(1, 2)
        continue
        signal 0
        print $_siginfo._sifields._sigfault.si_addr
        print g_value
        print add(1, 2)
        continue
        """, cases(), "error", "signals", "crash")
    assert_in_order(result.stdout, "received signal SIGUSR1", "= 3\n", "received signal SIGUSR1",
                    r"received signal SIGSEGV.*\n.*crash \(\)", r"\) 0x8\n",
                    f"= {signal.SIGALRM + signal.SIGUSR1}\n", "= 3\n",
                    "terminated with signal SIGSEGV")
    assert result.returncode == -signal.SIGSEGV
    assert [count for _, count in counted_errors()] == [1, 1]


def test_an_abort_starts_gdb_and_a_clean_run_does_not():
    result = piped("bt\ncontinue", cases(), "abort")
    assert_in_order(result.stdout, "abort", r" in main ", "terminated with signal SIGABRT")
    result = piped("bt", cases(), "marks")
    assert result.returncode == 3 and "(gdb)" not in result.stdout


def test_children_are_not_debugged_and_an_exec_is_followed():
    result = piped("break marker\nbreak execve\ndisable 2\ncontinue\nbt\ncontinue\ncontinue",
                   cases(), "error", "child", "spawns", "executes", "marks", "error")
    assert_in_order(result.stdout, "child 7\nshell 4\n", "is executing new program",
                    "Breakpoint 1, marker", "#1 .*marks", TRAP, "exited with code 03")
    assert result.stdout.count("Breakpoint 1, marker") == 1 and "> another_error" in result.stdout


def test_a_child_that_errs_first_is_debugged():
    result = piped("bt\ncontinue", cases(), "child")
    assert_in_order(result.stdout, "#0 .*another_error", "#1 .*child", "exited with code 07")
    assert "child 7\n" in result.stdout and result.returncode == 3


@pytest.mark.parametrize("commands, status", [
    ("detach", 3), ("break marker\nwatch g_sink\nquit", 3), ("", 3), ("kill", -signal.SIGKILL)])
def test_ways_to_leave(commands, status):
    result = piped(commands, cases(), "error", "marks", "another_error")
    assert result.returncode == status
    assert result.stdout.count("has stopped for gdb") == 1
    assert len(counted_errors()) == (2 if status == 3 else 1)


def test_monitor():
    result = piped("""
        monitor help
        frame function kinds
        eval "monitor where %p", &g_buffer[3]
        eval "monitor where %p", &block
        eval "monitor where %p", (char *)unset + 6
        monitor where 0x10
        eval "monitor xb %p[6]", unset
        eval "monitor check_memory defined %p 4", unset
        eval "monitor make_memory defined %p 4", unset
        eval "monitor bits %p 4", unset
        eval "monitor why %p", block
        monitor leak_check reachable
        monitor leak_check reachable increased
        monitor v.info last_error
        monitor bits block
        monitor bits 0xffffffffffffffff 2
        monitor leak_check kinds
        monitor nothing
        continue
        bt
        kill
        """, cases(), "kinds")
    assert_in_order(
        result.stdout, "who_points_at", "3 bytes inside the variable g_buffer",
        "in the stack of thread", "2 bytes after a live block of 4 bytes", "0x10 is not mapped",
        r"ff +ff +ff +ff +__ +__\n0x\w+:( +0x\w\w){6}\n",
        r"is not defined.\n.* 0 bytes inside a live",
        r"\(gdb\) 00000000\n",
        r"in the word at \w+, 0 bytes inside the variable block, .* stack of",
        "4 bytes in 1 block still reachable", r"Still reachable .*\n\(gdb\) dowse: an error",
        "Double free", "'block' is no address", "past the last address", "'kinds' takes",
        "no such command", r"#1 .*" + at("routine"))


def test_monitor_names_variables_as_errors_do():
    result = piped("""
        monitor error
        frame function local
        eval "monitor where %p", name + 3
        eval "monitor where %p", name + 10
        eval "monitor where %p", counts + 9
        continue
        """, build("bounds/mistakes.c", "-w"), "local")
    named = "0 bytes after `name`, a local of 10 bytes in local, declared at mistakes.c"
    assert_in_order(
        result.stdout, named, named,
        "3 bytes inside the variable name, of 10 bytes, a local of local, declared at mistakes.c",
        "0 bytes after the variable name, of 10 bytes", "0 bytes after the variable counts, of 36")


def test_the_socket_is_its_owners_and_the_printed_command_connects():
    with talk(DOWSE, "check", "--gdb-socket", "it's here", "-o", "it.dowse", "--", cases(), "error",
              "another_error") as run:
        command = run.expect("To connect, run:\n  (gdb .*)\n")[1]
        assert os.stat("it's here").st_mode == stat.S_IFSOCK | 0o600
        with talk(*shlex.split(command), "-batch", "-ex", "bt", "-ex", "c", "-ex", "c") as gdb:
            gdb.expect(r"#0 .*error", "Use after free: write", TRAP, "exited with code 03")
        assert run.finish() == 3
    assert not Path("it's here").exists()


def test_bad_requests_are_refused():
    Path("taken").write_text("mine")
    for options, words in [
            (["--gdb-socket", "taken"], "exists already"), (["--gdb-socket", "a:1"], "colon"),
            (["--gdb-socket", "no/folder"], "No such file"),
            (["--gdb-socket", "x" * 200], "more than"),
            (["--gdb", "--stop-on-error"], "only one of")]:
        result = dowse("check", *options, "--", cases())
        assert result.returncode and words in result.stderr and not result.stdout
    assert Path("taken").read_text() == "mine"
    result = dowse("check", "--gdb", "--", cases(), env={"PATH": "/nowhere"})
    assert result.returncode and "not on the PATH" in result.stderr


def test_ctrl_c_through_the_socket():
    with through_socket(cases(), "error", "spins", "asks") as (run, gdb):
        gdb.send("continue\n")
        run.expect("spinning")
        gdb.process.send_signal(signal.SIGINT)
        gdb.expect("received signal SIGINT")
        gdb.send("break __vdso_clock_gettime\ncontinue\nbt\ndelete\n"
                 "set var g_value = 1\ncontinue\n")
        gdb.expect("#0 .*clock_gettime", r"in spins \(\)", "in main")
        run.expect("asking")
        gdb.process.send_signal(signal.SIGINT)
        gdb.expect("received signal SIGINT")
        gdb.send("bt\nprint add(1, 2)\ncontinue\n")
        gdb.expect(r"in asks \(\)", "= 3\n")
        run.send("hello\n")
        run.expect("poll 1, got hello")
        assert run.finish() == 3


def test_an_interrupt_ends_the_wait_for_gdb():
    with talk(DOWSE, "check", "--gdb-socket", "socket", "-o", "it.dowse", "--", cases(), "error",
              "waits") as run:
        run.expect("waits for gdb")
        os.killpg(run.process.pid, signal.SIGINT)
        assert run.finish() == -signal.SIGINT


MOMENTS = {
    "stopped": "",
    "registers changed": "set $pc = 0\nset $rsp = 0\n",
    "running": "break marker\nwatch g_value\ncontinue\n",
    "others held": "break marker\ncontinue\n",
    "in a call": "print wait_for_file()\n",
    "stopped in a call": "break add\nprint add(1, 2)\n",
    "after calls": "print add(1, 2) + add(3, 4)\n",
}


@pytest.mark.parametrize("victim", ["gdb", "dowse"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_the_program_goes_on_unharmed(victim, moment):
    if moment == "others held":
        Path("go").touch()
    with through_socket(cases(), "registers", "waits", "crowd", "accesses", "error") as (run, gdb):
        gdb.send(MOMENTS[moment] + "echo done\\n\n")
        if moment in ("running", "in a call"):
            run.expect("in the call")
        else:
            gdb.expect("done\n")
        (gdb if victim == "gdb" else run).process.kill()
        Path("go").touch()
        status = run.finish()
    assert_in_order(run.text, f"carry 1 r10 1010 r11 1111 top 3.14 upper {14 * HAS_AVX}\n",
                    "hits 200 failures 0\nthe end\n")
    if victim == "gdb":
        assert status == 3 and [count for _, count in counted_errors()] == [1, 1]


def test_on_a_terminal():
    with talk(DOWSE, "check", "--gdb", "-o", "it.dowse", "--", cases(), "error_beside_reader",
              "asks", "another_error", "asks", on_terminal=True) as user:
        def enter(text, *patterns):
            user.expect(r"\(gdb\) ")
            user.send(text)
            user.expect(*patterns)

        enter("set height 0\n", "height 0")
        enter("print add(1, 2)\n", "= 3\n")
        enter("\x03", "Quit")
        enter("continue\n", "joining")
        user.send("first\n")
        user.expect("reader got first", "asking")
        user.send("\x03")
        user.expect("received signal SIGINT")
        enter("bt\n", r"#\d.* asks \(\)")
        enter("continue\n", "Continuing")
        wait_for_foreground(user)
        user.send("second\n")
        user.expect("poll 1, got second", TRAP)
        enter("detach\n", "asking")
        user.send("third\n")
        user.expect("poll 1, got third", "exited with status 3")
        assert user.finish() == 3


def wait_for_foreground(user):
    while os.tcgetpgrp(user.reader) != user.process.pid:
        assert user.process.poll() is None
        os.sched_yield()


@pytest.mark.parametrize("number, place", [(0, "_start"), (2, "another_error")])
def test_vgdb_error(number, place):
    with talk(BUILD / "dowse-valgrind", f"--vgdb-error={number}", "--error-exitcode=9", cases(),
              "error", "another_error", "marks") as run:
        found = run.expect(r"Process (\d+) has stopped.*\n  (gdb .*)\n")
        assert int(found[1]) == run.process.pid
        commands = ["bt", "break marker", *["continue"] * (4 - number)]
        output = check(*shlex.split(found[2]), "-batch", *(f"-ex={word}" for word in commands))
        assert_in_order(output, f"#0 .*{place}", *[TRAP] * (2 - number), "Breakpoint 1, marker",
                        "exited with code 011")
        assert run.finish() == 9


def stopped(*names, limit="unlimited"):
    with talk("sh", "-c", f'ulimit -c {limit} && exec "$@"', "sh", DOWSE, "check", "-q",
              "--stop-on-error", "-o", "it.dowse", "--", cases(), *names) as run:
        return run.finish(), run.text


@pytest.mark.parametrize("name, ending", [("error", signal.SIGABRT), ("crash", signal.SIGSEGV)])
def test_the_core_of_stop_on_error(name, ending):
    status, text = stopped("company", name)
    assert status == -ending
    gdb, snapshot = (shlex.split(line) for line in text.split("its heap:\n")[1].splitlines()[:2])
    output = check(*gdb, "-batch", "-ex", "thread apply all -ascending bt",
                   "-ex", "thread apply all -s print/x $r10",
                   "-ex", "thread apply all -s print $ymm9.v4_int64", "-ex", "print g_value")
    assert_in_order(output, rf"Thread 1 .*\n#0 .*{name} \(\)", " in main ", "= 0x1010\n",
                    r"= \{21, 22, 23, 24\}" if HAS_AVX else "", "= 1\n")
    assert " in sleep_long " in output and "hold_upper_half" in output and "??" not in output
    assert b"mnopqrstuvwx" not in Path(gdb[-1]).read_bytes().replace(b"klmnopqrstuvwx", b"")
    check(DOWSE, *snapshot[1:], "-o", "core.dowse")
    found = dowse_json("why", "core.dowse", "size >= 1m")
    assert found["matched"] == {"bytes": 1 << 20, "blocks": 1}
    assert [path["text"] for path in found["paths"]] == ["g_cache"]
    assert "company" in check(DOWSE, "top", "core.dowse")


def test_gcore_leaves_out_the_shadow():
    piped("gcore it.core", build("gdb_threads.c"))
    assert Path("it.core").stat().st_size < 64 << 20
    output = check("gdb", "-batch", "-ex", "thread apply all -ascending bt", "-ex", "print bias",
                   "-ex", "print t_own", "gdb_threads", "it.core")
    assert_in_order(output, " in peek ", " in main ", " in sleeper ", "= 5\n", "= 1\n")


@pytest.mark.parametrize("limit, words", [(0, "'ulimit -c' is 0"), (8, "it would have")])
def test_stop_on_error_says_why_there_is_no_core(limit, words):
    status, text = stopped("error", limit=limit)
    assert status == -signal.SIGABRT and "There is no core file" in text and words in text
    assert not list(Path().glob("core*"))
