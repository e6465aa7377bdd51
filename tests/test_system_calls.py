"""The table of system calls has every call, and knows the memory that each reads and writes."""

import re
from pathlib import Path

import pytest
from recorded import functions
from support import BUILD, build, check, dowse, dowse_json, execute, shared

# From Linux 6.5 on, whether or not the installed headers have them.
LATER_CALLS = {335: "uretprobe", 336: "uprobe", **dict(enumerate("""
    cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount
    lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat
    removexattrat open_tree_attr file_getattr file_setattr""".split(), 451))}

# The most bytes that a case may tell of though they keep their value.
SPARE_BYTES = {
    # The kernel stores a length or an offset of the program's, of which some bytes stay the same.
    **dict.fromkeys([
        "handle", "no room for a handle", "SIOCGIFCONF", "recvfrom", "SO_TYPE", "SO_PEERCRED",
        "TCP_INFO", "SO_GET_FILTER", "too long for sched_setattr", "lsm_list_modules",
        "FUTEX_LOCK_PI", "ring accept"], 4),
    "sendfile": 8, "PTRACE_GETREGSET": 8, "control message": 10, "recvmmsg": 20,
    # It copies a structure in and out again.
    "F_GETLK": 25, "FS_IOC_FIEMAP": 32, "SIOCGIFHWADDR": 8, "SIOCGIFNAME": 12, "adjtimex": 64,
    # All room counts as filled.
    "short ring read": 10, "ring recvmsg": 50}


@shared
def program(source):
    return build(source, "-O1", "-w", "-fno-builtin")


def under(probe, source, **options):
    path = program(source)
    result = execute(BUILD / "tests/probes/test-engine", probe, "", "-", path, 0, path, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def calls_of_the_headers():
    macros = check("gcc", "-E", "-dM", "-", input="#include <asm/unistd.h>\n")
    return {int(number): name for name, number in re.findall(r"#define __NR_(\w+) (\d+)", macros)}


def describe(*calls):
    lines = "".join(" ".join(map(str, call)) + "\n" for call in calls)
    return under("buffers", "engine/described.c", input=lines).splitlines()


def test_every_call_of_the_headers_is_in_the_table():
    calls = LATER_CALLS | calls_of_the_headers()
    descriptions = describe(*([number] for number in calls))
    assert len(calls) > 380
    assert [line.split()[0] for line in descriptions] == list(calls.values())
    assert max(map(len, calls.values())) <= 23


def test_only_the_arguments_that_a_use_heeds_count():
    number = {name: number for number, name in calls_of_the_headers().items()}
    cases = [
        (["read"], "0:fd:4 1:buf:8 2:count:8"),
        (["open", 0, 0o200000], "0:filename:8 1:flags:4"),
        (["open", 0, 0o100], "0:filename:8 1:flags:4 2:mode:4"),
        (["openat", 0, 0, 0o20200002], "0:dfd:4 1:filename:8 2:flags:4 3:mode:4"),
        (["futex", 0, 129], "0:futex:8 1:op:4 2:val:4"),
        (["futex", 0, 393], "0:futex:8 1:op:4 2:val:4 3:utime:8 5:val3:4"),
        (["fcntl", 0, 3], "0:fd:4 1:cmd:4"),
        (["fcntl", 0, 4], "0:fd:4 1:cmd:4 2:arg:4"),
        (["fcntl", 0, 9999], "0:fd:4 1:cmd:4 unknown:4"),
        (["ioctl", 0, 0x5451], "0:fd:4 1:request:4"),
        (["ioctl", 0, 0x1234], "0:fd:4 1:request:4 unknown:4"),
        (["prctl", 3], "0:option:4"),
        (["prctl", 9999], "0:option:4 unknown:1e"),
        (["epoll_ctl", 0, 2], "0:epfd:4 1:op:4 2:fd:4"),
        (["mmap", 0, 0, 0, 0x22], "0:start:8 1:length:8 2:prot:4 3:flags:4 5:offset:8"),
        (["mremap", 0, 0, 0, 1], "0:old_addr:8 1:old_size:8 2:new_size:8 3:flags:4"),
        (["mremap", 0, 0, 0, 3], "0:old_addr:8 1:old_size:8 2:new_size:8 3:flags:4 4:new_addr:8"),
        (["clone", 17], "0:flags:4 1:child_stack:8"),
        (["clone", 0x280000], "0:flags:4 1:child_stack:8 3:child_tidptr:8 4:tlsinfo:8"),
        (["semctl", 0, 0, 0], "0:semid:4 2:cmd:4")]
    assert describe(*([number[name], *rest] for (name, *rest), _ in cases)) == [
        f"{call[0]} {arguments}" for call, arguments in cases]
    assert describe([400], [9999], [-1]) == ["? unknown:3f"] * 3


def test_every_byte_that_the_kernel_changes_is_told():
    output = under("writes", "engine/kernel_writes.c")
    cases = [(name, int(changed), int(untold), int(spare), ending) for
             name, changed, untold, spare, ending in
             re.findall(r"(.*): (\d+) changed, (\d+) untold, (\d+) spare, (\w+)", output)]
    assert [name for name, _, untold, _, _ in cases if untold] == []
    assert [(name, spare) for name, _, _, spare, _ in cases
            if spare > SPARE_BYTES.get(name, 0)] == []
    # An older kernel, a sandbox or the file system may refuse some.
    assert [name for name, changed, _, _, ending in cases if ending == "done" and not changed] == []
    assert sum(changed > 0 for _, changed, _, _, _ in cases) > 70


def record(command, *arguments, options=()):
    result = dowse(command, "-q", "-o", "it.dowse", *options, "--",
                   program("check/kernel_buffers.c"), *arguments)
    assert result.returncode == 0, result.stderr
    if "no io_uring" in result.stdout:
        pytest.skip("the kernel refuses io_uring")


def errors_of(*arguments, options=()):
    record("check", *arguments, options=options)
    errors = dowse_json("errors", "it.dowse")["errors"]
    assert all(error["count"] == 1 for error in errors)
    return errors


def places(errors):
    return sorted(f"{e['system_call']}({e['parameter']}) {e['access']}" for e in errors)


def test_a_freed_buffer_is_one_error_in_any_call():
    errors = errors_of("freed")
    assert {error["kind"] for error in errors} == {"use-after-free"}
    assert places(errors) == sorted([
        "read(buf) write", "writev(vector[0]) read", "recvmmsg(mmsg) write", "sendmmsg(mmsg) read",
        "vmsplice(iov) read", "epoll_pwait2(events) write", "fcntl(lock) write",
        "futex(futex) read", "prctl(name) write", "mincore(vec) write", "ioctl(arg) write",
        "ioctl(arg) write", "sched_getparam(p) write", "removexattr(path) read",
        "msgsnd(msgp) read", "msgrcv(msgp) write", "semop(sops) read", "mq_timedsend(msg_ptr) read",
        "capget(data) write", "io_submit(PREAD) write"])


def test_what_the_kernel_ignores_is_no_error():
    assert errors_of("ignored") == []


def test_null_and_a_buffer_that_cuts_a_call_short():
    errors = errors_of("unmapped")
    assert places(errors) == ["write(buf) read", "writev(vector[1]) read"]
    assert sorted((error["kind"], error["size"]) for error in errors) == [("wild", 4), ("wild", 8)]


@pytest.mark.parametrize("when, sizes", [("before", [64]), ("meanwhile", [64]), ("after", [])])
def test_a_buffer_must_last_until_its_request_in_a_ring_ends(when, sizes):
    errors = errors_of("ring", when)
    assert [(error["kind"], error["size"]) for error in errors] == [
        ("use-after-free", size) for size in sizes]
    assert places(errors) == ["io_uring_enter(buf) write"] * len(sizes)


@pytest.mark.parametrize("line, left", [
    ("sendto(msg)", ["sendmsg"]), ("socketcall.sendto(msg)", ["sendmsg"]),
    ("sendmsg(msg)", ["sendto"]), ("sendmsg(msg.msg_iov[0])", ["sendto"]),
    ("socketcall.sendto(to.sun_path)", ["sendmsg", "sendto"])])
def test_a_suppression_may_have_our_name_or_memchecks(line, left):
    Path("it.supp").write_text(f"{{\nit\nMemcheck:Param\n{line}\n...\nfun:freed_in_sockets\n}}\n")
    assert places(errors_of("sockets", options=["--suppressions=it.supp"])) == [
        f"{call}(msg) read" for call in left]


@pytest.mark.parametrize("way, function, read, written", [
    ("drained", "drained_by_the_kernel", 6000000, 6000000),
    ("ring_drained", "drained_by_a_ring", 60, 100)])
def test_usage_counts_what_only_the_kernel_moves(way, function, read, written):
    record("usage", way)
    site, = [s for s in dowse_json("top", "it.dowse")["sites"] if functions(s)[0] == function]
    assert (site["read_bytes"], site["written_bytes"]) == (read, written)
