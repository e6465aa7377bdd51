"""Only the bytes and the arguments that the kernel uses must be set, and what it writes is set."""

import re
from collections import Counter
from pathlib import Path

import pytest
from recorded import functions
from support import BUILD, build, dowse, dowse_json, execute, shared


@shared
def program():
    return build("uninitialised_calls.c", "-O0", "-w", "-fno-builtin")


def checked(*arguments, options=()):
    result = dowse("check", "-q", "-o", "it.dowse", *options, "--", program(), *arguments)
    assert result.returncode == 0, result.stderr
    return dowse_json("errors", "it.dowse")["errors"], result.stdout.splitlines()


def test_the_table_names_each_unset_field_and_nothing_else():
    result = execute(BUILD / "tests/probes/test-engine", "buffers", "", "-", program(), 0,
                     program(), "wrong")
    expected = [line.split(" ", 1)[1] for line in result.stdout.splitlines()]
    assert result.returncode == 0 and len(expected) > 50
    assert re.findall(r"unset (.*)", result.stderr) == expected


def test_correct_calls_are_no_errors():
    assert checked() == ([], [])


def test_each_unset_field_or_argument_is_one_error():
    errors, expected = checked("wrong")
    assert len(expected) > 55 and {error["kind"] for error in errors} == {"uninitialised"}
    found = Counter()
    for error in errors:
        stack = functions(error)
        case = stack[stack.index("run") - 1]
        found[f"{case} {error['system_call']} {error['parameter']}"] += error["count"]
    assert found == Counter(expected)


@pytest.mark.parametrize("line, hidden", [
    ("socketcall.bind(my_addr.sin_port)", {"bind(my_addr.sin_port)"}),
    ("writev(vector[...])", {"writev(vector[0])", "writev(vector[2])"}),
    ("sendmsg(msg.msg_iov[0])", {"sendmsg(msg.msg_iov[0])"}),
    ("sendmsg(mmsg[1].msg_hdr.msg_iov[0])", {"sendmmsg(mmsg[1].msg_hdr.msg_iov[0])"})])
def test_memchecks_names_hide_just_their_fields(line, hidden):
    Path("it.supp").write_text(f"{{\nit\nMemcheck:Param\n{line}\n...\nfun:main\n}}\n")
    errors, expected = checked("wrong", options=["--suppressions=it.supp"])
    every = {"{1}({2})".format(*text.split()) for text in expected}
    assert every - {f"{e['system_call']}({e['parameter']})" for e in errors} == hidden
