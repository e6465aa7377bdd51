"""Each flag of the core and of Memcheck changes what it changes under Valgrind 3.27."""

import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest
from both_valgrinds import STAND_IN, both, essence, steps, under
from support import ROOT, VALGRIND, check, execute, needs_new_valgrind

pytestmark = needs_new_valgrind
COMPARED = set()
# dowse's own flags, and those that need gdb, with the files that test them.
ELSEWHERE = {"--wait": "test_coverage.py", "--allow-unchecked": "test_verdict.py",
             "--xml-summaries": "test_valgrind_agreement.py",
             "--vgdb": "test_*gdb*.py", "--vgdb-error": "test_*gdb*.py"}


def compares(*flags):
    COMPARED.update(flag.split("=")[0] for flag in flags)
    return lambda test: test


def outcome(run):
    logs = sorted((re.sub(r"\d{3,}", "PID", path.name), essence(path.read_text()))
                  for path in run.files("log*"))
    return run.status, run.stdout, essence(run.stderr), logs


# The flags under test, others that they need, and the program's steps. PROGRAM is its path.
RUNS = {
    "allocator": (
        "--quiet --malloc-fill=0xab --free-fill=cd --alignment=256 --realloc-zero-bytes-frees=no "
        "--show-realloc-size-zero=no --show-mismatched-frees=no --undef-value-errors=no "
        "--partial-loads-ok=no --ignore-ranges=0x10-0x20,0x20000000-0x20000fff "
        "--error-exitcode=259 --main-stacksize=40000000", "--max-stackframe=30000000",
        "fills aligned zero mismatch partial forbidden undefined deep"),
    "defaults": ("--freelist-vol=1000 --redzone-size=256 --workaround-gcc296-bugs=yes", "-q",
                 "spacing zero mismatch partial buffers below"),
    "wording": (
        "--demangle=no --read-inline-info=no --fullpath-after=programs/ --error-markers=<,> "
        "--merge-recursive-frames=2 --track-origins=yes --show-below-main=yes --time-stamp=yes "
        "--keep-stacktraces=alloc --ignore-range-below-sp=1000-200", "-q",
        "recursion undefined below"),
    "list": ("--show-error-list=yes --num-callers=3 --suppressions=../it.supp "
             "--keep-stacktraces=alloc-then-free", "-q", "overflow recursion undefined mismatch"),
    "leaks": ("--leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=none "
              "--leak-resolution=low --leak-check-heuristics=length64 --run-cxx-freeres=no",
              "-q --error-exitcode=7", "leaks"),
    "summary": ("--show-reachable=yes --show-possibly-lost=no --run-libc-freeres=no",
                "--leak-check=yes --leak-check-heuristics=none", "leaks"),
    "children": (
        "--trace-children=yes --trace-children-skip=/none,*/ot?er --child-silent-after-fork=yes "
        "--trace-children-skip-by-arg=,unwant* --log-file=log.%n.%q{WORD}.%n.%%.%p",
        "-q --error-exitcode=9",
        "forks mismatch end forks execs PROGRAM overflow unwanted end "
        "forks execs ../other overflow end forks execs PROGRAM overflow end partial undefined"),
    "first error": ("--exit-on-first-error=yes", "-q --error-exitcode=3",
                    "forks overflow mismatch end undefined mismatch"),
    "no log": ("--log-fd=-1", "--error-exitcode=3", "overflow"),
    "descriptors": ("--track-fds=yes --tool=none", "--error-exitcode=3", "overflow descriptors"),
    "inherited": ("--track-fds=all --suppressions=../it.supp", "-q --undef-value-errors=no",
                  "passed descriptors"),
    "misused": ("--track-fds=bad", "-q", "descriptors"),
    "none": ("--tool=none", "--error-exitcode=3", "overflow leaks"),
}
compares(*(flag for flags, _, _ in RUNS.values() for flag in flags.split()))


@pytest.mark.parametrize("name", RUNS)
def test_flags_change_what_they_do_in_valgrind(name):
    flags, others, words = (text.split() for text in RUNS[name])
    Path("other").symlink_to(steps())
    Path("it.supp").write_text("{\n hidden\n Memcheck:Free\n ...\n fun:main\n}\n"
                               "{\n twice\n CoreError:FdBadClose\n ...\n fun:main\n}\n")
    command = [steps(), *(steps() if word == "PROGRAM" else word for word in words)]
    options = {"env": dict(os.environ, WORD="word")}
    ours, theirs = map(outcome, both(*others, *flags, *command, **options))
    assert ours == theirs
    for flag in flags:
        rest = [other for other in flags if other != flag]
        assert outcome(under(STAND_IN, *others, *rest, *command, **options)) != ours, flag


@compares("--verbose")
def test_verbosity():
    ours, theirs = both("-q", "-v", "--verbose", steps(), "overflow")
    listed = "ERROR SUMMARY|3 errors in"
    assert ours.lines(listed) == theirs.lines(listed) != []


@compares("--gen-suppressions", "--input-fd")
def test_it_asks_which_suppressions_to_print():
    Path("answers").write_text("y\nn\nY\nc\ny\n")

    def kinds(tool):
        with open("answers") as answers:
            run = under(tool, "-q", "--gen-suppressions=yes", f"--input-fd={answers.fileno()}",
                        steps(), "overflow", "undefined", "mismatch", "recursion", "buffers",
                        pass_fds=[answers.fileno()])
        return re.findall(r"Memcheck:\w+|Print suppression \? --- \S+", run.stderr)

    assert kinds(STAND_IN) == kinds(VALGRIND) != []


def xml_essence(document):
    root = ElementTree.fromstring(document)
    for frames in root.iter("stack"):
        frames[:] = [frame for frame in frames if frame.findtext("file") == "steps.cpp"]
    parts = root.findall("usercomment") + root.findall("error") + root.findall("fatal_signal")
    return [(element.tag, re.sub(r"0x\w+", "", (element.text or "").strip()))
            for part in parts for element in part.iter()
            if element.tag not in ("sname", "sframe", "fun", "rawtext")]


@compares("--xml", "--xml-socket", "--xml-user-comment", "--log-socket")
def test_a_client_reads_sockets():
    def read(server):
        with server.accept()[0] as connection:
            return connection.makefile().read()

    def received(tool):
        with (socket.create_server(("127.0.0.1", 0)) as xml,
              socket.create_server(("127.0.0.1", 0)) as log, ThreadPoolExecutor() as pool):
            xml.settimeout(60)
            log.settimeout(60)
            document, text = pool.submit(read, xml), pool.submit(read, log)
            run = under(tool, "--xml=yes", "--xml-socket=%s:%d" % xml.getsockname(),
                        "--log-socket=%s:%d" % log.getsockname(), "--gen-suppressions=all",
                        "--xml-user-comment=<by>a &amp; b</by>", "--error-exitcode=3", steps(),
                        "overflow", "buffers", "leaks", "crash")
            text.result()
            return run.status, run.stderr, xml_essence(document.result())

    ours = received(STAND_IN)
    assert ours == received(VALGRIND)
    assert {"by", "skind", "signame", "leakedbytes"} <= {tag for tag, _ in ours[2]}


def test_the_log_goes_to_a_socket_or_else_to_standard_error():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as deaf:
        run = under(STAND_IN, "--log-socket=%s:%d" % server.getsockname(), steps(), "overflow")
        with server.accept()[0] as connection:
            assert "ERROR SUMMARY: 3 errors" in connection.makefile().read() and not run.stderr
        deaf.bind(("127.0.0.1", 0))
        run = under(STAND_IN, "--log-socket=%s:%d" % deaf.getsockname(), steps(), "overflow")
    assert "cannot connect" in run.stderr and run.lines("Invalid write")


@compares("--xml-file", "--xml-fd")
@pytest.mark.parametrize("output", ["--xml-file=it.xml", "--xml-fd=1"])
def test_xml_is_whole_at_the_first_error(output):
    words = ["overflow", "mismatch"] if "file" in output else ["--track-fds=yes", "descriptors"]
    runs = both("--xml=yes", output, "--exit-on-first-error=yes", "--error-exitcode=3",
                *(word for word in words if word[0] == "-"), steps(), *words)
    ours, theirs = ((run.status, xml_essence(run.stdout or run.read("it.xml"))) for run in runs)
    assert ours == theirs and ours[0] == 3 and ours[1].count(("error", "")) == 1


@compares("--extra-debuginfo-path", "--enable-debuginfod")
def test_where_debug_files_come_from():
    store = Path("store").resolve() / Path.cwd().relative_to("/")
    store.mkdir(parents=True)
    check("objcopy", "--only-keep-debug", steps(), store / "it.debug")
    check("objcopy", "--strip-debug", f"--add-gnu-debuglink={store}/it.debug", steps(), "it")
    command = Path("it").resolve(), "overflow"
    ours, theirs = both("-q", f"--extra-debuginfo-path={Path('store').resolve()}", *command)
    assert "steps.cpp" in ours.stderr and outcome(ours) == outcome(theirs)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        environment = dict(os.environ, DEBUGINFOD_URLS="http://%s:%d" % server.getsockname())
        ours, theirs = both("-q", "--enable-debuginfod=no", *command, env=environment)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "steps.cpp" not in ours.stderr and outcome(ours) == outcome(theirs)


def flags_in(text):
    return set(re.findall(r"(?m)^ {2,4}(?:-\w,? )?(--[a-z0-9-]+)", text))


def table():
    """The flags of the core and of Memcheck."""
    return flags_in(re.split(r"\n.*\s+Callgrind: ", check(STAND_IN, "--help"))[0])


def test_every_flag_of_the_table_is_compared():
    assert len(table()) > 50
    for flag in table() - COMPARED:
        assert any(flag in path.read_text() for path in ROOT.glob(f"tests/{ELSEWHERE[flag]}"))


def test_every_other_flag_of_valgrind_is_harmless_or_refused_with_advice():
    manual = (ROOT / "docs/valgrind.md").read_text()
    harmless = manual.split("## Flags that have no effect")[1].split("\n## ")[0]
    accepted = []
    asking = {"--help", "--help-debug", "--help-dyn-options", "--version"}
    for flag in sorted(flags_in(check(VALGRIND, "--help")) - table() - asking - set(ELSEWHERE)):
        result = execute(STAND_IN, f"{flag}=1", "--version")
        if result.stderr:
            assert re.search(f"{flag}=1 (is not supported|has no effect). Use ", result.stderr)
            assert f"`{flag}" in manual
        else:
            assert f"`{flag}`" in harmless
            accepted.append(f"{flag}=1")
    plain, tuned = (outcome(under(STAND_IN, *flags, steps(), "overflow"))
                    for flags in ([], accepted))
    assert plain == tuned and len(accepted) > 20


@pytest.mark.parametrize("flag, complaint", [
    ("--tool=helgrind", "-fsanitize=thread"), ("--malloc-fill=0x100", "a byte"),
    ("--malloc-fill=", "a byte"), ("--alignment=24", "power of two"),
    ("--ignore-ranges=0x20-0x10", "ranges such as"), ("--ignore-ranges=0x20-", "ranges such as"),
    ("--ignore-range-below-sp=1-2", "larger first"), ("--log-socket=here:1", "IPv4 address"),
    ("--log-socket=127.0.0.1:70000", "65535"), ("--log-file=a%z", "%n"), ("--log-fd=77", "77"),
    ("--log-file=no/such.%p", "no/such"), ("--track-fds=some", "all or bad")])
def test_a_bad_value_keeps_the_program_from_running(flag, complaint):
    result = execute(STAND_IN, flag, "touch", "ran")
    assert result.returncode and complaint in result.stderr and not Path("ran").exists()


def test_a_suppression_of_an_unknown_kind_is_skipped():
    Path("it.supp").write_text("{\n new\n Memcheck:Future\n a detail\n fun:main\n}\n"
                               "{\n old\n Memcheck:Addr1\n ...\n fun:main\n}\n")
    result = execute(STAND_IN, "-q", "--error-exitcode=9", "--suppressions=it.supp", steps(),
                     "overflow")
    (warning,) = result.stderr.splitlines()
    assert result.returncode == 0 and "it.supp:3: skipped" in warning and "Future" in warning
