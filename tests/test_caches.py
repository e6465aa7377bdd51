"""`dowse calls --cache --branches`, and Cachegrind's and Callgrind's simulations."""

import re
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from both_valgrinds import STAND_IN, both, under
from callgrind_file import parts_of
from profilers import accepted_flags, names_of, valgrinds_flags
from profilers import program as profiled
from support import (DOWSE, NEW_VALGRIND, PROGRAMS, ROOT, VALGRIND, build, check, dowse,
                     dowse_json, needs_new_valgrind, shared)

EVENTS = "Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw Bc Bcm Bi Bim".split()
BOTH = "--cache-sim=yes", "--branch-sim=yes"
USUAL = "--I1=32768,8,64", "--D1=32768,8,64", "--LL=262144,8,64"
TINY = "--I1=4096,2,32", "--D1=8192,1,32", "--LL=786432,12,128"
WIDE = "--I1=2048,32,64", "--D1=49152,12,64", "--L2=1048576,1,64"
SIZES = [word for flag in USUAL for word in ("--cache-size", flag[2:])]
LINES = 4096  # that a sweep of flows.c misses


@shared
def patterns(level):
    return build("caches/patterns.c", level, "-static", "-nostdlib", "-fno-pie",
                 "-fno-stack-protector")


@shared
def flows():
    return build("caches/flows.c", "-O1", "-fno-optimize-sibling-calls")


@shared
def recorded(*command):
    check(DOWSE, "calls", "-q", "-o", "it.dowse", "--cache", "--branches", *SIZES, "--", *command)
    return Path("it.dowse").resolve()


def rows(file, *options):
    return {row["function"]: row for row in dowse_json("costs", file, *options)["functions"]}


def read_cachegrind(text):
    """The costs by function, and within that by line."""
    costs = defaultdict(lambda: defaultdict(Counter))
    events = re.search(r"(?m)^events: (.*)", text)[1].split()
    for line in text.splitlines():
        if line.startswith("fn="):
            function = line[3:]
        elif line[0].isdigit():
            number, *counts = map(int, line.split())
            # Valgrind forgets a line that has as much code as a filler's.
            number *= "filler_" not in function
            costs[function][number] += Counter(dict(zip(events, counts)))
    return costs


def in_source(costs):
    """Only the functions of patterns.c, without the few instructions that start it."""
    source = (PROGRAMS / "caches/patterns.c").read_text()
    names = re.findall(r"(?m)^(?:CASE \w+|int) (\w+)\(", source)
    chosen = {name: cost for name, cost in costs.items() if name in names or "filler_" in name}
    assert len(chosen) == 23
    return chosen


def cachegrind(*arguments):
    return both("--tool=cachegrind", "--cachegrind-out-file=out", *arguments)


def closing(run):
    return re.findall(r"(?m)^==\d+== (.*)", run.stderr[re.search(r"==\d+== I +refs", run.stderr)
                                                       .start():])


def head_of(run):
    return re.findall(r"(?m)^(?:desc|events|summary): .*\S", run.read("out"))


@needs_new_valgrind
@pytest.mark.parametrize("level, flags", [
    ("-O2", BOTH + USUAL), ("-O0", BOTH + USUAL), ("-O2", BOTH + TINY), ("-O2", BOTH + WIDE),
    ("-O2", BOTH[:1]), ("-O2", BOTH[1:] + TINY), ("-O2", ())], ids=str)
def test_every_line_has_cachegrinds_counts(level, flags):
    ours, theirs = cachegrind(*flags, patterns(level))
    assert in_source(read_cachegrind(ours.read("out"))) == in_source(
        read_cachegrind(theirs.read("out")))
    assert head_of(ours) == head_of(theirs)
    assert closing(ours) == closing(theirs)


@needs_new_valgrind
def test_an_ordinary_program_is_within_two_per_cent():
    program = build("caches/patterns.c", "-O2", "-DHOSTED")
    theirs = under(VALGRIND, "--tool=cachegrind", "--cachegrind-out-file=out", *BOTH, *USUAL,
                   program)
    ours, compared = rows(recorded(program)), Counter()
    functions = in_source(read_cachegrind(theirs.read("out")))
    del functions["recursing"]  # Its misses depend on where in a line the stack begins.
    for name, lines in functions.items():
        for event, count in sum(lines.values(), Counter()).items():
            # The stack and the libraries lie elsewhere under Valgrind, which moves a few misses.
            assert abs(ours[name]["events"][event] - count) <= max(count / 50, 60), (name, event)
            compared[event] += count >= 3000
    assert set(+compared) >= set(EVENTS) - {"ILmr"}


def assert_alike(ours, callgrinds):
    """Callgrind and Cachegrind disagree about which way the second branch of a repe goes."""
    assert ours["Bcm"] == pytest.approx(callgrinds["Bcm"], rel=0.02, abs=2)
    assert dict(ours, Bcm=0) == dict(callgrinds, Bcm=0)


@needs_new_valgrind
def test_callgrind_has_the_same_own_and_inclusive_costs():
    ours, theirs = both("--tool=callgrind", "--callgrind-out-file=out", "--simulate-cache=yes",
                        "--branch-sim=yes", *USUAL, patterns("-O2"))
    (our,), (their,) = parts_of(ours.read("out")), parts_of(theirs.read("out"))
    for name, cost in in_source(their.by_function()).items():
        assert_alike(our.by_function()[name], cost)
    assert in_source(our.by_function())["updates"]["D1mw"] > 10000, "to Callgrind, they write"
    from_main = [{key: cost for key, cost in part.calls.items() if key[0] == "main"}
                 for part in (our, their)]
    assert set(from_main[0]) == set(from_main[1]) and len(from_main[0]) == 16
    for key, cost in from_main[1].items():
        assert_alike(from_main[0][key], cost)
    assert [our.header[key] for key in ("events", "I1 cache", "LL cache")] == [
        their.header[key] for key in ("events", "I1 cache", "LL cache")]
    assert [re.sub(r"\d", "0", line) for line in closing(ours)] == [
        re.sub(r"\d", "0", line) for line in closing(theirs)]


@needs_new_valgrind
def test_counting_can_wait_for_a_request():
    program = profiled("costs.c", "-O1", "-no-pie", "-Wl,-z,now")
    ours, theirs = ({name: sum(lines.values(), Counter())
                     for name, lines in read_cachegrind(run.read("out")).items()
                     if name.startswith("w_")}
                    for run in cachegrind("--instr-at-start=no", *BOTH, *USUAL, program,
                                          "cachegrind_starts"))
    assert set(ours) == set(theirs) != set()
    for name, cost in theirs.items():
        assert all(ours[name][event] == cost[event] for event in ("Ir", "Dr", "Dw", "Bc")), name
    assert sum(ours.values(), Counter())["ILmr"], "the caches were cold"


@needs_new_valgrind
def test_every_flag_of_cachegrind_is_tried():
    tried = names_of([*BOTH, *USUAL, *WIDE, "--cachegrind-out-file", "--instr-at-start"])
    assert valgrinds_flags("cachegrind") <= tried == accepted_flags("cachegrind")


@needs_new_valgrind
def test_valgrinds_scripts_read_the_exports():
    recording = recorded(patterns("-O2"))
    own = rows(recording)["by_columns"]["events"]
    for format in "cachegrind", "callgrind":
        check(DOWSE, "export", recording, "--format", format, "-o", format)
    for script, file in ("cg_annotate", "cachegrind"), ("callgrind_annotate", "callgrind"):
        text = check("/usr/bin/python3" if script == "cg_annotate" else "perl",
                     NEW_VALGRIND / "bin" / script, "--show=D1mw", "--sort=D1mw", file)
        assert re.search(rf"{own['D1mw']:,} .*by_columns", text)
        assert "matrix[i][k] = i;" in text
    default = under(STAND_IN, "--tool=cachegrind", "-q", patterns("-O2"))
    assert default.stderr == "" and default.read("cachegrind.out.[0-9]*").startswith("cmd: ")


def test_the_instructions_are_those_of_a_plain_run():
    plain = dowse("calls", "-o", "plain.dowse", "--", flows(), "calls")
    assert plain.returncode == 0 and "D1mr" not in plain.stderr
    simulated = rows(recorded(flows(), "calls"))
    for name, row in rows("plain.dowse").items():
        assert row["events"] == {"Ir": row["self"]}
        if row["module"] == str(flows()):
            assert all(row[key] == simulated[name][key] for key in ("self", "calls")), name


def sweeps_in(events):
    return round(events["D1mr"] / LINES, 1)


def test_inclusive_events_however_a_call_ends():
    costs = dowse_json("costs", recorded(flows(), "calls"), "--graph")
    found = {row["function"]: row for row in costs["functions"]}
    assert [sweeps_in(found[name]["inclusive_events"]) for name in
            ("often", "jumping", "faulting", "yielding")] == [30, 7, 12, 10]
    within = Counter(found["often"]["events"]) + Counter(found["briefly"]["events"])
    assert +Counter(found["often"]["inclusive_events"]) == within
    (link,) = found["often"]["callees"]
    assert link["inclusive_events"] == found["briefly"]["events"]
    (bottom,) = (link for link in found["descend"]["callees"] if link["function"] == "sweep")
    parts = found["deeply"]["events"], found["descend"]["events"], bottom["inclusive_events"]
    assert found["deeply"]["inclusive_events"] == {
        event: sum(part[event] for part in parts) for event in EVENTS}
    assert max(costs["functions"], key=lambda row: row["inclusive"])["inclusive_events"] == \
        costs["events"]


def test_each_thread_has_its_own_first_level_and_predictor():
    costs = dowse_json("costs", recorded(flows(), "threads"), "--threads", "--function", "sweep")
    events = [row["events"] for row in costs["functions"]]
    assert len(events) == 3
    assert {(sweeps_in(each), each["Bcm"] // 50) for each in events} == {(200, 4)}
    assert sum(each["DLmr"] for each in events) < 600 * LINES


def test_a_forked_child_counts_from_its_fork():
    check(DOWSE, "calls", "--cache", "-o", "it.%p.dowse", "--", flows(), "forking")
    assert sorted(sweeps_in(rows(path)["forking"]["inclusive_events"]) // 1
                  for path in Path().glob("it.*.dowse")) == [5, 10]


def test_the_counts_survive_a_kill():
    assert dowse("calls", "--cache", "-o", "it.dowse", flows(), "dying").returncode == \
        -signal.SIGKILL
    found = rows("it.dowse")
    assert sweeps_in(found["dying"]["inclusive_events"]) == 11
    assert found["main"]["inclusive_events"]["Dr"] > found["dying"]["inclusive_events"]["Dr"]


def test_signals_arrive_during_a_miss():
    assert rows(recorded(flows(), "interrupted"))["on_alarm"]["calls"] >= 500


def test_collecting_in_a_function_leaves_the_caches_warm():
    whole = rows(recorded(patterns("-O2")))
    check(DOWSE, "calls", "--cache", "--branches", *SIZES, "--collect-in", "deep_stack",
          "--collect-in", "*repeats", "--collect-in", "switching", "-o", "it.dowse",
          patterns("-O2"))
    part = {name: row for name, row in rows("it.dowse").items() if row["self"]}
    assert set(part) == {"deep_stack", "recursing", "repeats", "comparing_repeats", "switching"}
    for name, row in part.items():
        assert (row["events"], row["inclusive_events"]) == (
            whole[name]["events"], whole[name]["inclusive_events"])


def test_costs_counts_and_sorts_by_an_event():
    recording = recorded(patterns("-O2"))
    costs = dowse_json("costs", recording, "--event", "D1mw")
    first = costs["functions"][0]
    assert (first["function"], first["self"]) == ("by_columns", 256 * 256)
    assert costs["total"] == costs["events"]["D1mw"] and list(costs["events"]) == EVENTS
    assert costs["caches"]["LL"] == {"bytes": 262144, "ways": 8, "line_bytes": 64}
    text = check(DOWSE, "costs", recording, "--event", "D1mw", "--show", "Dw,Bc", "--limit", 1)
    assert re.search(r"Dw +Bc  function\n +65,536 .* 65,536 +65,792  by_columns", text)
    assert re.search(r"65,536 .*matrix\[i\]\[k\] = i;", check(
        DOWSE, "costs", recording, "--event", "D1mw", "--source", "--function", "by_columns"))
    assert re.search(rf"Bcm +{costs['events']['Bcm']:,} ", check(DOWSE, "report", recording))


def test_diff_judges_an_event_and_merge_adds_them():
    old, new = recorded(flows(), "calls"), recorded(flows(), "calls", "threads")
    failed = dowse("diff", old, new, "--event", "D1mr", "--fail-above", 100)
    assert failed.returncode == 1 and "the D1mr rose by" in failed.stderr
    assert dowse("diff", old, new, "--event", "Bi", "--fail-above", 100).returncode == 0
    change = dowse_json("diff", old, new, "--event", "D1mr")["functions"][0]
    assert (change["function"], round(change["change"] / LINES)) == ("sweep", 600)
    check(DOWSE, "merge", "-o", "sum.dowse", old, new)
    total, *parts = (rows(file)["often"] for file in ("sum.dowse", old, new))
    for key in "events", "inclusive_events":
        assert total[key] == {event: sum(part[key][event] for part in parts) for event in EVENTS}
    check(DOWSE, "calls", "--cache-size", "D1=16k,4,64", "-o", "small.dowse", flows())
    assert "different shapes" in dowse("diff", old, "small.dowse", "--event", "D1mr").stderr
    assert "differ in what they simulate" in dowse("merge", "-o", "x", old, "small.dowse").stderr
    assert dowse("diff", old, "small.dowse").returncode == 0


def test_an_old_recording_has_only_instructions():
    old = ROOT / "tests/recordings/1-calls.dowse"
    assert all(row["events"] == {"Ir": row["self"]} for row in rows(old).values())
    assert "'dowse calls --branches -- PROGRAM'" in dowse("costs", old, "--event", "Bcm").stderr
    assert "--cache-by-site" in dowse("costs", old, "--data").stderr


@pytest.mark.parametrize("shape, complaint", [
    ("L3=32768,8,64", "I1, D1 or LL"), ("D1=32768,8", "BYTES,WAYS,LINE"),
    ("D1=32768,8,64,1", "BYTES,WAYS,LINE"), ("LL=8g,8,64", "below 2g"),
    ("D1=32768,0,64", "number of sets"), ("D1=49152,8,64", "number of sets"),
    ("I1=32768,8,8", "from 16 to 4096"), ("D1=8m,8,64", "at most 65536 lines")])
def test_a_shape_that_cannot_be_is_refused(shape, complaint):
    result = dowse("calls", "--cache-size", shape, "true")
    assert result.returncode == 2 and complaint in result.stderr


def test_misses_by_site_and_field():
    program = build("caches/fields.cpp", "-O2")
    assert check(DOWSE, "calls", "--cache-by-site", *SIZES, "-o", "it.dowse", program) == check(
        program), "the blocks lie as they do alone"
    data = dowse_json("costs", "it.dowse", "--data")
    found = {(site["stack"][0]["function"], field["type"], field["field"], event):
             round(field["events"][event] / 4000)
             for site in data["sites"] for field in site["fields"] for event in ("D1mr", "D1mw")
             if field["events"][event] > 3 * 4000}
    assert {(function.split("(")[0], *rest): passes
            for (function, *rest), passes in found.items()} == {
        ("checked", "node", ".next", "D1mr"): 11,
        ("checked", "node", ".weight", "D1mr"): 5,
        ("make_particles", "particle", ".mass", "D1mr"): 10,
        ("main", "account", ".balance", "D1mw"): 10,
        ("main", None, None, "D1mr"): 10}
    totals = dowse_json("costs", "it.dowse", "--limit", 0)["events"]
    assert data["elsewhere"]["events"]["D1mr"] > 10 * 2000, "freed memory is no block's"
    assert totals["D1mr"] == sum(part["events"]["D1mr"] for part in (*data["sites"],
                                                                     data["elsewhere"]))
    text = check(DOWSE, "costs", "it.dowse", "--data", "--depth", 2)
    assert re.search(r"checked.*<- make_list.*\n.* node\.next", text)
    misses = [field["events"]["D1mr"] + field["events"]["D1mw"]
              for site in data["sites"] for field in site["fields"]]
    text = check(DOWSE, "costs", "it.dowse", "--data", "--limit", 1000)
    notable = sum(1000 * count >= sum(misses) for count in misses)
    shown = len(re.findall(r"(?m)^(?: *[\d,]+  ){4}    \S", text))
    assert notable <= shown <= notable + len(data["sites"]), "one row has a site's small parts"
    check(DOWSE, "merge", "-o", "twice.dowse", "it.dowse", "it.dowse")
    assert dowse_json("costs", "twice.dowse", "--data")["sites"][0]["events"] == {
        event: 2 * count for event, count in data["sites"][0]["events"].items()}
    check(DOWSE, "calls", "--cache-by-site", *SIZES, "-o", "late.dowse", program, "zeroing")
    assert [round(field["events"]["D1mr"] / 4000)
            for site in dowse_json("costs", "late.dowse", "--data")["sites"]
            for field in site["fields"] if field["field"] == ".mass"] == [3]


def test_under_a_limit_on_addresses():
    check("bash", "-c", 'ulimit -v 300000; exec "$@"', "-", DOWSE, "calls", "--cache-by-site",
          "--branches", "-o", "it.dowse", flows(), "threads")
    assert sweeps_in(rows("it.dowse")["sweep"]["events"]) == 600
