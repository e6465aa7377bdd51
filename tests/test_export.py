"""Each export is opened in the tool that it is for, and must give dowse's own totals there."""

import json
import re
import shutil
from pathlib import Path

import pytest
from recorded import heap_profile, hostile_names, phases, record, shapes, text
from snapshots import census, ready, snapshot
from support import build, check, dowse, dowse_json

FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
DH_VIEW = Path("/usr/libexec/valgrind/dh_view.html")


def needs(there, what):
    return pytest.mark.skipif(not there, reason=f"needs {what}")


def export(recording, format, *options):
    text("export", recording, "--format", format, "-o", f"it.{format}", *options)
    return Path(f"it.{format}").resolve()


def number(digits):
    return int(digits.replace(",", ""))


def lost(report, unit="bytes"):
    return report["leaks"]["definite"][unit] + report["leaks"]["indirect"][unit]


def pprof_top(profile, *options):
    """The total, and the flat and cumulative value of each name."""
    output = check("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=B", *options, profile)
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+% +(.*)$", output, re.MULTILINE)
    return (int(re.search(r"of (\d+)B? total", output)[1]),
            {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows})


@needs(shutil.which("go"), "go tool pprof")
class TestPprof:
    def test_every_sample_type_has_the_reported_total(self):
        report, profile = dowse_json("report", shapes()), export(shapes(), "pprof")
        for kind, unit in (("space", "bytes"), ("objects", "blocks")):
            totals = {name: pprof_top(profile, f"-sample_index={name}_{kind}")[0]
                      for name in ("alloc", "inuse", "lost")}
            assert totals == {"alloc": report["total"][unit], "inuse": report["end"][unit],
                              "lost": lost(report, unit)}

    def test_stacks_lines_and_threads(self):
        profile = export(shapes(), "pprof")
        _, rows = pprof_top(profile, "-sample_index=lost_space")
        assert (rows["make"], rows["from_right"]) == ((6000, 6000), (0, 5000))
        assert rows["(cut at the depth limit)"] == (0, 300)
        _, lines = pprof_top(profile, "-sample_index=lost_space", "-lines",
                             "-tagfocus=thread=^[23]$")
        assert [(name.split("/")[-1], flat) for name, (flat, _) in lines.items() if flat] == [
            ("report_shapes.c:47", 1400)]

    def test_functions_of_one_name_stay_apart(self, case):
        profile = export(record(case("same_name", "libalpha.so", "libbeta.so")), "pprof")
        _, rows = pprof_top(profile, "-sample_index=lost_space")
        assert sorted(flat for flat, _ in rows.values() if flat) == [1111, 2222, 3333, 4444]


def flame_graph(recording, *options):
    """From the name of each box to its widths."""
    picture = check("perl", FLAMEGRAPH, "--minwidth=0", export(recording, "folded", *options))
    boxes = {}
    for name, width in re.findall(r"<title>(.*) \(([\d,]+) samples, [\d.]+%\)</title>", picture):
        boxes.setdefault(name, []).append(number(width))
    return boxes


@needs(FLAMEGRAPH.exists(), "flamegraph.pl, of libdevel-nytprof-perl")
class TestFolded:
    def test_every_measure_has_the_reported_total(self):
        report = dowse_json("report", shapes())
        totals = {"total": report["total"]["bytes"], "end": report["end"]["bytes"],
                  "allocations": report["total"]["blocks"], "lost": lost(report)}
        assert {m: flame_graph(shapes(), "--measure", m)["all"][0] for m in totals} == totals
        assert sorted(flame_graph(shapes(), "--measure=lost")["make"]) == [1000, 5000]
        assert flame_graph(phases())["all"] == [4000000]

    def test_names_do_not_split_frames_or_become_counts(self):
        boxes = flame_graph(hostile_names(), "--measure=lost")
        assert [boxes[name] for name in boxes if re.match(r"main::{closure#0}.*u8: 4", name)] == [
            [4000]]
        assert (boxes["ends in_12"], boxes["all"]) == ([3000], [15000])


def ms_print(recording):
    """The output, the total of each snapshot, and the number of the peak."""
    output = check("ms_print", "--threshold=0", export(recording, "massif"))
    totals = re.findall(r"^ *\d+ +[\d,]+ +([\d,]+) +[\d,]+ +0 +0$", output, re.MULTILINE)
    return output, list(map(number, totals)), int(re.search(r"(\d+) \(peak\)", output)[1])


@needs(shutil.which("ms_print"), "Valgrind's ms_print")
class TestMassif:
    def test_the_course_of_a_run(self):
        output, totals, peak = ms_print(phases())
        assert (totals[peak], max(totals), totals[-1]) == (4000000, 4000000, 0)
        assert 1000000 in totals[peak:]
        assert re.search(r"\(4,000,000B\) 0x[0-9A-F]+: xmalloc \(html_phases.c:11\)\n"
                         r".*\(4,000,000B\) 0x[0-9A-F]+: early \(html_phases.c:23\)", output)

    def test_a_number_sign_does_not_end_a_name(self):
        output, _, _ = ms_print(hostile_names())
        assert re.search(r"\(4,000B\) 0x[0-9A-F]+: main::{closure＃0}<\[u8; 4\]> \(in ", output)

    def test_a_ghc_profile(self):
        output, totals, peak = ms_print(heap_profile())
        assert (totals, peak) == ([1500, 9000, 4000], 1)
        assert "->66.67% (6,000B) THUNK" in output


@needs(DH_VIEW.exists(), "Valgrind's dh_view.html")
@pytest.mark.parametrize("recording", [shapes, hostile_names])
def test_dhat_opens_in_its_viewer(chromium, recording):
    report = dowse_json("report", recording())
    chromium.open(DH_VIEW, ready="input[type=file]")
    chromium.all("input[type=file]")[0].send_keys(str(export(recording(), "dhat")))
    shown = chromium.wait(lambda: next(
        (whole for whole in chromium.texts("body") if re.search("PP 1/1|Error", whole)), None))
    for line, key in (("Total", "total"), ("At t-end", "end")):
        found = re.search(line + r": +([\d,]+) bytes \(.*?\) in ([\d,]+) blocks", shown)
        assert found, shown
        assert list(map(number, found.groups())) == [report[key]["bytes"], report[key]["blocks"]]
    assert chromium.errors() == []


LOAD_IN_DEVTOOLS = """
const [text, done] = arguments;
import("./entrypoints/heap_snapshot_worker/heap_snapshot_worker.js").then(async worker => {
  const loader = new worker.HeapSnapshotLoader.HeapSnapshotLoader({sendEvent() {}});
  loader.write(text);
  loader.close();
  await loader.parsingComplete;
  const channel = new MessageChannel();
  new worker.HeapSnapshot.SecondaryInitManager(channel.port2);
  const heap = await loader.buildSnapshot(channel.port1);
  const classes = Object.values(heap.aggregatesWithFilter({}));
  done([heap.totalSize, classes.map(row => [row.name, row.count, row.self, row.maxRet])]);
}).catch(error => done([error.stack, []]));
"""


def in_devtools(chromium, recording):
    """The total size, and the count, own size and retained size of each class."""
    chromium.driver.get("devtools://devtools/bundled/js_app.html")
    total, classes = chromium.driver.execute_async_script(
        LOAD_IN_DEVTOOLS, export(recording, "heapsnapshot").read_text())
    chromium.driver.get("about:blank")
    chromium.errors()
    return total, {name: tuple(figures) for name, *figures in classes}


def test_devtools_finds_the_same_sizes_and_dominators(chromium, case):
    with ready(case("retained_cache")) as process:
        recording = snapshot(process.pid)
    total, classes = in_devtools(chromium, recording)
    holders = dowse_json("holders", recording)
    assert total == holders["total"]["bytes"]
    assert classes["struct page"][:2] == census(recording, "type")["struct page"]
    assert (holders["holders"][0]["name"], holders["holders"][0]["retained"]["bytes"]) == (
        "g_cache", classes["struct cache"][2])


def test_devtools_counts_what_is_lost(chromium, case):
    dowse("run", "--snapshot=exit", "-o", "it.dowse", case("leak_kinds"))
    total, classes = in_devtools(chromium, "it.dowse")
    assert total == dowse_json("holders", "it.dowse")["total"]["bytes"]
    assert classes["block from lose_list"] == (5, 240, 240)


def test_missing_data_names_the_command_that_records_it(case):
    with ready(case("retained_cache")) as process:
        untracked = snapshot(process.pid)
    killed = record(build("report_shapes.c"), "kill", name="killed.dowse")
    for recording, options, command in [
            (untracked, ["pprof"], "dowse run"), (untracked, ["dhat"], "dowse run"),
            (untracked, ["folded"], "dowse run"), (untracked, ["massif"], "dowse watch PID"),
            (heap_profile(), ["pprof"], "dowse run"),
            (killed, ["folded", "--measure=lost"], "dowse run"),
            (shapes(), ["heapsnapshot"], "dowse snapshot PID")]:
        result = dowse("export", recording, "-o", "out", "--format", *options)
        assert (result.returncode, f"'{command}" in result.stderr) == (1, True), result.stderr
        assert not Path("out").exists()


def test_standard_output_and_bad_requests():
    assert json.loads(text("export", shapes(), "--format=dhat"))["dhatFileVersion"] == 2
    assert dowse("export", shapes()).returncode == 2
    assert "pprof" in dowse("export", shapes(), "--format=prof").stderr
    assert dowse("export", shapes(), "--format=dhat", "--measure=end").returncode == 2
    full = dowse("export", shapes(), "--format=dhat", "-o", "/dev/full")
    assert (full.returncode, "No space left" in full.stderr) == (1, True)


@pytest.mark.parametrize("command", [["export", "--format=dhat"], ["html"]])
def test_the_recording_is_never_overwritten(command):
    shutil.copy(shapes(), "it.dowse")
    result = dowse(*command, "it.dowse", "-o", "./it.dowse")
    assert (result.returncode, "being read" in result.stderr) == (1, True)
    assert Path("it.dowse").read_bytes() == shapes().read_bytes()
