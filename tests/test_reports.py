"""`report`, `top` and `leaks`, on recordings of real programs."""

import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from recorded import functions, record, shapes, text
from support import DOWSE, PROGRAMS, build, dowse, dowse_json


def paragraph(output, start):
    (found,) = [part for part in output.split("\n\n") if part.startswith(start)]
    return found.splitlines()


def lost(*options):
    return dowse_json("leaks", shapes(), "--kinds", "definite", *options)["records"]


def test_the_summary_leads_from_the_largest_leak_to_its_line():
    output = text("report", shapes())
    lines = output.splitlines()
    assert re.match(r"dowse: report_shapes \(pid \d+\) exited with status 0 after ", lines[0])
    assert len(lines) < 50
    assert re.findall(r"^([\d,]+) bytes in .* lost", output, re.M) == ["3,000", "2,000", "1,400"]
    leak = paragraph(output, "3,000 bytes in 1 block definitely lost, from calloc")
    assert re.fullmatch(r"  > make  .*report_shapes.c:12", leak[1])
    assert leak[2].endswith("12 | return calloc(10, tens);")
    assert [line.split()[0] for line in leak[3:]] == ["from_right", "main"]


def test_the_next_command_runs_as_printed():
    odd = "-it's a $file.dowse"
    Path(odd).write_bytes(shapes().read_bytes())
    last = text("report", "--", odd).splitlines()[-1]
    words = shlex.split(last[last.index("dowse "):])
    assert words[1] == "leaks"
    assert "definitely lost" in text(*words[1:])


def test_runtime_frames_and_recursion_are_folded():
    output = text("leaks", shapes())
    assert "__libc_start" not in output
    assert paragraph(output, "28 bytes")[0].endswith("from strdup")
    assert "> copy_name" in paragraph(output, "28 bytes")[1]
    assert re.fullmatch(r"    \.\.\. \d+ runtime frames?", paragraph(output, "500 bytes")[3])
    recursion = paragraph(output, "400 bytes")
    assert recursion[3] == "    ... recursion: the function above, 30 times more"
    assert recursion[4].split()[0] == "main"
    assert paragraph(output, "300 bytes")[-1] == "    ... cut at the depth limit"

    unfolded = text("leaks", shapes(), "--all-frames")
    assert "__libc_start" in unfolded
    assert sum(" descend  " in line for line in paragraph(unfolded, "400 bytes")) == 31


def test_json_has_every_record_with_its_whole_stack():
    result = dowse_json("leaks", shapes())
    for kind, total in result["totals"].items():
        for unit in ("bytes", "blocks"):
            assert sum(r[unit] for r in result["records"] if r["kind"] == kind) == total[unit]
    by_size = {r["bytes"]: r for r in result["records"]}
    assert by_size[50000]["kind"] == "reachable"
    assert "strdup" in functions(by_size[28])[0]
    assert functions(by_size[400])[:32] == ["descend"] * 31 + ["main"]
    assert (by_size[400]["stack_end"], by_size[300]["stack_end"]) == ("complete", "cut")
    assert set(by_size[28]["stack"][1]) == {
        "function", "file", "line", "module", "offset", "inlined"}


def test_grouping():
    def sizes(*options):
        return [(functions(r), r["bytes"]) for r in lost(*options)]

    assert sizes("--by", "function") == [
        (["make"], 6000), (["work"], 1400), (["descend"], 700), (["compare"], 500),
        (["copy_name"], 28)]
    assert sizes("--by", "function", "--depth", "2", "--limit", "1") == [
        (["make", "from_right"], 5000)]
    assert sizes("--by", "line", "--depth", "2", "--limit", "1") == [(["make", "from_right"], 3000)]
    assert sizes("--depth", "1", "--limit", "1") == [(["make"], 6000)]
    (module,) = lost("--by", "module")
    assert module["bytes"] == 8628 and module["stack"][0]["module"].endswith("/report_shapes")
    assert len(lost("--by", "module", "--all-frames")) == 2


@pytest.mark.parametrize("by", ["stack", "function", "line", "module"])
def test_sites_add_up_to_the_totals(by):
    result = dowse_json("top", shapes(), "--by", by)
    for measure in ("total", "end"):
        assert sum(site[measure]["bytes"] for site in result["sites"]) == result[measure]["bytes"]


def test_sorting_and_limits():
    def first(sort):
        (site,) = dowse_json("top", shapes(), "--sort", sort, "--limit", "1")["sites"]
        return functions(site)[0]

    assert [first(sort) for sort in ("peak", "end", "total", "maximum")] == ["main"] * 4
    assert first("allocations") == first("short-lived") == "churn"
    assert functions(lost("--sort", "blocks")[0])[0] == "work"
    limited = text("leaks", shapes(), "--limit", "1", "--kinds", "definite")
    assert "... and 7 more records, with 5,628 B in 8 blocks." in limited


def test_merged_figures_are_marked():
    sites = {functions(s)[0]: s for s in dowse_json("top", shapes(), "--by", "function")["sites"]}
    assert sites["work"]["total"] == {"bytes": 1400, "blocks": 2}
    assert sites["make"]["maximum_is_upper_bound"] and not sites["churn"]["maximum_is_upper_bound"]
    table = text("top", shapes(), "--by", "function", "--sort", "maximum")
    assert re.search(r"~6,000 B .* <=6,000 B  make ", table)


def test_the_tree_puts_callers_under_their_site():
    tree = dowse_json("top", shapes(), "--tree", "--by", "function", "--sort", "total")["tree"]
    (make,) = [node for node in tree if node["frame"]["function"] == "make"]
    assert [(n["frame"]["function"], n["total"]["bytes"]) for n in make["callers"]] == [
        ("from_right", 5000), ("from_left", 1000)]
    output = text("top", shapes(), "--tree", "--by", "function", "--sort", "total")
    assert re.search(r"6,000 B +\d+%  make .*\n +5,000 B +\d+%    <- from_right ", output)


def test_without_a_leak_check_there_are_no_zeros():
    recording = record(build("report_shapes.c"), "kill")
    for command in ("report", "leaks"):
        output = text(command, recording)
        assert "No leak check was possible: " in output and "lost" not in output
    assert "was killed by SIGKILL" in text("report", recording)
    assert dowse_json("leaks", recording)["totals"] is None
    report = dowse_json("report", recording)
    assert report["leaks"] is None and report["process"]["signal"] == 9


def test_functions_of_one_name_stay_apart(case):
    recording = record(case("same_name", "libalpha.so", "libbeta.so"))
    output = text("leaks", recording, "--by", "function")
    for size, label in [("1,111", "prepare .*reader.c"), ("2,222", "prepare .*writer.c"),
                        ("3,333", "plugin_run .*libalpha.so"), ("4,444", "plugin_run .*libbeta")]:
        assert re.search(label, paragraph(output, size)[1])
    assert output.count("\nlibbeta.so: ") == 1


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_cpp_containers_are_charged_to_their_user(optimisation):
    recording = record(build("report_containers.cpp", optimisation))
    leak = paragraph(text("leaks", recording), "3,200 bytes")
    assert "from std::vector<" in leak[0] and "resize" in leak[0]
    assert re.match(r"  > (Registry<.*>::)?add", leak[1])
    assert len(leak[0]) <= 100


@pytest.mark.parametrize("flags", [(), ("-O",), ("-O", "-Cstrip=debuginfo")], ids=str)
def test_rust_internals_are_folded(flags):
    recording = record(build("report_forget.rs", *flags))
    leak = paragraph(text("leaks", recording), "8,8")
    assert [re.search(r"\w+::\w+", line)[0] for line in leak[1:] if " | " not in line] == [
        "report_forget::forget_numbers", "report_forget::main"]


def test_source_lines_are_tidied_and_never_trusted():
    source = Path("odd.c").resolve()
    source.write_bytes((PROGRAMS / "report_shapes.c").read_bytes().replace(
        b"    return calloc(10, tens);", b"\treturn\tcalloc(10, tens); // \x1b[2J" + b"x" * 500
    ).replace(b"\n", b"\r\n"))
    recording = record(build(source), "\x1b]0;title\x07")
    output = text("report", recording)
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", output)
    assert re.search(r"12 \| return calloc\(10, tens\); // \\x1b\[2Jx{1,80}\.\.\.\n", output)

    os.utime(source, (2**32, 2**32))
    assert "(the file has changed since the run)" in text("report", recording)
    source.unlink()
    os.mkfifo(source)
    assert " | " not in text("report", recording)


@pytest.mark.parametrize("no_color, coloured", [("", True), ("1", False)])
def test_colour_needs_a_terminal_and_consent(no_color, coloured):
    assert "\x1b" not in text("report", shapes())
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as output:
        subprocess.run([DOWSE, "leaks", shapes(), "--limit", "1"], stdout=output, check=True,
                       env={**os.environ, "NO_COLOR": no_color}, timeout=60)
        assert (b"\x1b[" in terminal.read(4096)) == coloured


@pytest.mark.parametrize("arguments, complaint", [
    (["report"], "name a recording"),
    (["report", "a", "b"], "'b' is a second"),
    (["top", "a", "--by", "colour"], "stack, function, line or module"),
    (["top", "a", "--depth", "0"], "--depth takes a number"),
    (["leaks", "a", "--kinds", "definite,lost"], "not 'lost'"),
    (["leaks", "a", "--tree"], "unknown option"),
])
def test_usage_errors(arguments, complaint):
    result = dowse(*arguments)
    assert result.returncode == 2 and complaint in result.stderr


@pytest.mark.parametrize("command", ["report", "top", "leaks"])
def test_the_examples_in_the_help_run(command):
    examples = re.findall(r"^  dowse (\w+) \S+([^|>\n]*(?:> [^|>\n]*)*)", text(command, "--help"),
                          re.M)
    assert examples
    for name, options in examples:
        assert text(name, shapes(), *shlex.split(options)) or "--gen-suppressions" in options
