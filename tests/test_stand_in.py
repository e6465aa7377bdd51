"""`dowse-valgrind` does in a script what `valgrind` does; its XML and SARIF are sound."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recorded import hostile_names, mistakes, text, waste
from support import BUILD, ROOT, build, check, dowse, execute

STAND_IN = BUILD / "dowse-valgrind"
PHRASES = r"(?m)^==\d+== +((?:Invalid|Mismatched|Address|Block|in use|total heap|All heap" \
          r"|ERROR SUM|\w+ lost:|still reach|Syscall).*)"


def phrases(tool, *arguments):
    result = execute(tool, *arguments)
    lines = re.findall(PHRASES, result.stderr)
    return [re.sub(r"0x\w+", "", line) for line in lines], result.returncode


@pytest.mark.parametrize("name", ["use_after_realloc", "overflow_by_one", "double_free",
                                  "mismatched_delete", "clean_strings", "inlined"])
def test_it_says_what_memcheck_says(case, name):
    # Given a size, a later Memcheck reports one wrong delete twice: for its kind and for the size.
    program = (build(ROOT / f"tests/cases/{name}.cpp", "-fno-sized-deallocation")
               if name == "mismatched_delete" else case(name))
    arguments = ["--leak-check=full", "--error-exitcode=9", "--track-origins=yes", program]
    ours, theirs = phrases(STAND_IN, *arguments), phrases("valgrind", *arguments)
    # Rust's start reads /proc/self/maps, and Memcheck counts a free that frees nothing.
    if name in ("inlined", "double_free"):
        ours, theirs = ([line for line in lines if "heap usage" not in line]
                        for lines, _ in (ours, theirs))
    assert ours == theirs


def test_a_quiet_and_clean_run_leaves_nothing(case):
    assert execute(STAND_IN, "-q", "--leak-check=full", case("clean_strings")).stderr == ""
    assert not list(Path().iterdir())


@pytest.mark.parametrize("options, status", [
    ([], 0), (["--leak-check=full"], 9),
    (["--leak-check=full", "--errors-for-leak-kinds=none"], 0)])
def test_leaks_fail_only_a_full_check(case, options, status):
    assert execute(STAND_IN, "--error-exitcode=9", *options,
                   case("leak_kinds")).returncode == status


@pytest.mark.parametrize("flag", ["--xtree-leak=yes", "--tool=helgrind", "--modify-fds=high",
                                  "--cache-sim=yes", "--leak-check=ful", "--nonsense"])
def test_a_flag_that_it_cannot_keep_is_refused_by_name(flag):
    result = execute(STAND_IN, flag, "touch", "ran")
    assert result.returncode and flag.split("=")[0] in result.stderr and not Path("ran").exists()


RELEASED = """
    -d -s --show-error-list=all --error-limit=no --read-var-info=yes --read-inline-info=yes
    --fair-sched=try --max-stackframe=9000000 --main-stacksize=9000000 --max-threads=900
    --valgrind-stacksize=2000000 --smc-check=all --vgdb=no --leak-resolution=med
    --keep-debuginfo=yes --default-suppressions=no --expensive-definedness-checks=yes
    --keep-stacktraces=alloc --sigill-diagnostics=no --fullpath-after= --num-transtab-sectors=9
    --freelist-big-blocks=0 --leak-check-heuristics=all --sim-hints=lax-ioctls
    --allow-mismatched-debuginfo=yes --show-below-main=yes --show-emwarns=yes
    --enable-debuginfod=no --dsymutil=no --time-stamp=yes --px-default=allregs-at-mem-access
    --soname-synonyms=somalloc=nouserintercepts --demangle=yes --xml-user-comment=x
    --track-fds=no --show-mismatched-frees=yes --alignment=8 --dump-instr=yes --dump-line=no
    --compress-strings=no --compress-pos=no --skip-plt=no --cache-sim=no --simulate-cache=no
    --branch-sim=no --collect-jumps=no --instr-atstart=yes --collect-atstart=yes
    --separate-threads=no --mode=heap --heap=yes --stacks=no --pages-as-heap=no --time-unit=ms
    --heap-admin=8 --threshold=0.5 --peak-inaccuracy=2 --detailed-freq=5 --max-snapshots=50
    --callgrind-out-file=out --dhat-out-file=out --massif-out-file=out --depth=20
    --num-callers=20 --toggle-collect=main --gen-suppressions=yes --leak-check=full
    --redzone-size=64
""".split()


@pytest.mark.parametrize("tool", ["memcheck", "callgrind", "dhat", "massif"])
def test_the_program_runs_with_every_flag_that_the_first_release_took(tool):
    result = execute(STAND_IN, f"--tool={tool}", *RELEASED, "cat", input="all of it\n")
    assert (result.returncode, result.stdout) == (0, "all of it\n"), result.stderr
    assert "nouserintercepts has no effect. Leave it out" in result.stderr


def test_settings_and_log_files():
    Path(".valgrindrc").write_bytes(
        b"\xef\xbb\xbf# ours\r\n\r\n--memcheck:error-exitcode=3\r\n--massif:stacks=yes\r\n")
    environment = dict(os.environ, VALGRIND_OPTS="--error-exitcode=4 --log-file=log.%p")
    result = execute(STAND_IN, mistakes(), "overlap", "forked", env=environment)
    assert (result.returncode, result.stderr) == (3, "")
    assert sorted(re.findall(r"== (Source and|Invalid write)", path.read_text())
                  for path in Path().glob("log.*")) == [["Invalid write"], ["Source and"]]
    assert "Source and" in execute(STAND_IN, "--log-fd=1", mistakes(), "overlap").stdout


def test_children_and_the_first_error():
    script = ["sh", "-c", f"{mistakes()} overlap; true"]
    assert "overlap in" not in execute(STAND_IN, *script).stderr
    assert "overlap in" in execute(STAND_IN, "--trace-children=yes", *script).stderr
    result = execute(STAND_IN, "--exit-on-first-error=yes", "--error-exitcode=5", mistakes(),
                     "bad_frees")
    assert (result.returncode, result.stderr.count("Invalid free")) == (5, 1)


def test_ctest_counts_the_defects(case):
    tests = "".join(f"add_test(NAME {name} COMMAND {case(name)})\n" for name in (
        "use_after_realloc", "overflow_by_one", "double_free", "mismatched_delete",
        "clean_strings"))
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\ninclude(CTest)\n" + tests
        + f"add_test(NAME leak COMMAND {mistakes()} own_allocator)\n")

    def defects(tool):
        check("cmake", "-B", Path(tool).name, f"-DMEMORYCHECK_COMMAND={tool}")
        output = execute("ctest", "-T", "memcheck", cwd=Path(tool).name).stdout
        return re.findall(r"^(.+) - (\d+)$", output, re.M)

    assert defects(STAND_IN) == defects("/usr/bin/valgrind") != []


def test_meson_wrapper(case):
    Path("meson.build").write_text("project('p')\n" + "".join(
        f"test('{name}', find_program('{case(name)}'))\n"
        for name in ("double_free", "clean_strings")))
    check("meson", "setup", "out")
    output = execute("meson", "test", "-C", "out",
                     f"--wrapper={STAND_IN} --error-exitcode=1").stdout
    assert re.search(r"double_free +FAIL", output) and re.search(r"clean_strings +OK", output)


def test_the_other_tools_write_their_files():
    for tool in "callgrind", "dhat", "massif":
        check(STAND_IN, f"--tool={tool}", waste(), "unused_tail")
    assert "unused_tail" in check("callgrind_annotate", *Path().glob("callgrind.out.*"))
    assert "(5,000B)" in check("ms_print", *Path().glob("massif.out.*"))
    (point,) = json.loads(next(Path().glob("dhat.out.*")).read_text())["pps"]
    assert (point["tb"], point["rb"]) == (5000, 100000)


def outline(element):
    """The tags, in order, without the frames and what holds only text."""
    inner = [outline(child) for child in element
             if element.tag not in ("stack", "preamble", "vargv")]
    return element.tag, inner


def test_the_xml_has_the_shape_of_memchecks():
    documents = []
    for tool in STAND_IN, "valgrind":
        check(tool, "--xml=yes", "--xml-file=out.xml", "--undef-value-errors=no",
              "--show-leak-kinds=definite", mistakes(), "own_allocator", "long_ago", "<&")
        documents.append(ElementTree.parse("out.xml").getroot())
    ours, theirs = documents
    assert outline(ours) == outline(theirs)
    for path in "protocolversion", "error/kind", "error/what", "error/xwhat/leakedbytes":
        assert [e.text for e in ours.findall(path)] == [e.text for e in theirs.findall(path)] != []
    assert [e.tag for e in ours.find("error/stack/frame")] == [
        "ip", "obj", "fn", "dir", "file", "line"]


def test_names_stay_text_in_xml_and_sarif():
    root = ElementTree.fromstring(text("export", hostile_names(), "--format", "valgrind-xml"))
    assert root.find("args/argv/arg").text == "<b>#1\\x0a"
    assert json.loads(text("export", hostile_names(), "--format", "sarif"))["version"] == "2.1.0"


def test_sarif():
    def results():
        dowse("check", "-o", "it.dowse", "--", mistakes(), "long_ago", "busy_thread")
        (run,) = json.loads(text("export", Path("it.dowse").resolve(), "--format", "sarif",
                                 cwd=ROOT))["runs"]
        assert {r["ruleId"] for r in run["results"]} <= {
            r["id"] for r in run["tool"]["driver"]["rules"]}
        return run["results"]

    error, leak = results()
    assert (error["ruleId"], leak["ruleId"]) == ("use-after-free", "leak-definite")
    assert error["locations"][0]["physicalLocation"]["artifactLocation"] == {
        "uri": "tests/programs/check/mistakes.c", "uriBaseId": "SRCROOT"}
    assert [stack["message"]["text"] for stack in error["stacks"]] == [
        "The error", "Freed", "Allocated"]
    assert [r["partialFingerprints"] for r in results()] == [
        r["partialFingerprints"] for r in (error, leak)]
