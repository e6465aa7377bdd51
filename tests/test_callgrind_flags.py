"""`dowse-valgrind --tool=callgrind` collects and dumps as Callgrind does, and so does `calls`."""

import re
from collections import Counter
from pathlib import Path

import pytest
from both_valgrinds import STAND_IN, both, under
from callgrind_file import parts_of
from profilers import accepted_flags, names_of, program, valgrinds_flags
from support import NEW_VALGRIND, check, dowse, dowse_json, needs_new_valgrind, shared

pytestmark = needs_new_valgrind


def costs():
    return program("costs.c", "-O1", "-no-pie", "-Wl,-z,now")


def arguments(case, *flags):
    return "--tool=callgrind", "--callgrind-out-file=out", *flags, costs(), case


@shared
def runs(case, *flags):
    return both(*arguments(case, *flags))


def files_of(run):
    return {path.name: parts_of(path.read_text()) for path in run.files("out*")}


def work_of(part):
    """What the part has of the functions that every tool counts alike, less any times."""
    def counted(rows):
        steady = ({event: n for event, n in cost.items() if "Time" not in event} for cost in rows)
        return [cost for cost in steady if set(cost) - {"calls"}]

    return {
        "header": [part.header.get(key) for key in
                   ("part", "thread", "Trigger", "positions", "events")],
        "own": {key: counted([cost]) for key, cost in part.own.items()
                if key[0].startswith("w_") and counted([cost])},
        # dowse counts what a recursive call spends only in the outermost one.
        "calls": {key: counted([cost]) for key, cost in part.calls.items()
                  if key[0].startswith("w_") and key[0] != key[2] and counted([cost])},
        "jumps": +Counter({key: n for key, n in part.jumps.items() if key[0].startswith("w_")}),
    }


def work_in(run):
    return {name: list(map(work_of, parts)) for name, parts in files_of(run).items()}


EXACT = [
    ("plain", "--toggle-collect=w_outer"),
    ("plain", "--toggle-collect=w_out?r", "--toggle-collect=*_inner"),
    ("plain", "--toggle-collect=w_outer", "--collect-atstart=yes"),
    ("plain", "--toggle-collect=w_recursive", "--toggle-collect=jumps_out"),
    ("plain", "--dump-before=w_rare", "--zero-before=w_recursive"),
    ("plain", "--dump-after=w_outer", "--dump-after=jumps_out"),
    ("exits", "--dump-after=exits"),
    ("plain", "--dump-instr=yes", "--collect-jumps=yes"),
    ("plain", "--dump-instr=yes", "--dump-line=no", "--trace-jump=yes", "--compress-pos=no"),
    ("plain", "--collect-bus=yes", "--collect-systime=nsec"),
    ("dumps",),
    ("dumps", "--combine-dumps=yes", "--collect-systime=yes", "--compress-strings=no"),
    ("toggles",),
    ("toggles", "--collect-atstart=no"),
    ("starts",),
    ("starts", "--instr-atstart=no"),
    ("starts", "--instr-atstart=no", "--collect-atstart=no"),
    ("cachegrind_starts",),
    ("threads",),
    ("threads", "--separate-threads=yes"),
    ("threads", "--separate-threads=yes", "--combine-dumps=yes", "--toggle-collect=w_middle"),
]
APART = ["--callgrind-out-file", "--dump-every-bb", "--skip-plt"]
REFUSED = ["--separate-callers=2", "--separate-callers3=main", "--separate-recs=3",
           "--separate-recs5=main", "--skip-direct-rec=no", "--fn-skip=main"]
# tests/test_caches.py has these.
SIMULATION = {"--cache-sim", "--simulate-cache", "--branch-sim", "--I1", "--D1", "--LL", "--L2",
              "--simulate-wb", "--simulate-hwpref", "--cacheuse"}


def test_every_flag_is_tried():
    tried = names_of([flag for _, *flags in EXACT for flag in flags] + APART)
    assert tried == accepted_flags("callgrind") - SIMULATION
    assert valgrinds_flags("callgrind") <= tried | names_of(REFUSED) | SIMULATION


@pytest.mark.parametrize("case", EXACT, ids=" ".join)
def test_the_files_and_their_counts_are_callgrinds(case):
    ours, theirs = runs(*case)
    assert work_in(ours) == work_in(theirs)
    assert any(work["own"] for parts in work_in(ours).values() for work in parts)
    assert ours.lines("Events") == theirs.lines("Events")
    assert not ours.lines("Warning")
    parts = sum(files_of(ours).values(), [])
    totals = [sum(part.by_function().values(), Counter()) for part in parts]
    events = parts[0].header["events"].split()
    for part, total in zip(parts, totals):
        assert part.header["summary"] == part.header["totals"] == " ".join(
            str(total[event]) for event in events)
    assert ours.lines("Collected") == [
        "Collected : " + " ".join(str(sum(totals, Counter())[event]) for event in events)]


@pytest.mark.parametrize("flag", REFUSED)
def test_a_refusal_says_what_to_use(flag):
    run = under(STAND_IN, *arguments("plain", flag))
    assert run.status and re.search(rf"{flag} is not supported\. .* --\w", run.stderr)


def test_a_dump_has_little_but_what_was_measured():
    ours, theirs = (int(files_of(run)["out.1"][0].header["totals"]) for run in runs("dumps"))
    assert ours == pytest.approx(theirs, abs=20)


def test_what_is_compressed():
    for run in runs("dumps"):
        assert re.search(r"(?m)^c?fn=\(\d+\) w_outer$", run.read("out.1"))
        assert re.search(r"(?m)^[-+*]", run.read("out.1"))
    for run in runs(*EXACT[11]):
        assert "\nfn=w_outer\n" in run.read("out") and "=(" not in run.read("out").replace(
            "=(below main)", "")
    for run in runs(*EXACT[8]):
        assert not re.search(r"(?m)^[-+*]", run.read("out"))


@pytest.mark.parametrize("case, name", [(EXACT[7], "out"), (EXACT[9], "out"), (EXACT[10], "out.1"),
                                        (EXACT[19], "out.1-02")], ids=str)
def test_callgrind_annotate_reads_the_same(case, name):
    def listing(run):
        result = check(NEW_VALGRIND / "bin/callgrind_annotate", "--inclusive=yes", "--auto=no",
                       "--threshold=100", "--show=Ir", "--show-percs=no", run.folder / name)
        return set(re.findall(r"([\d,]+) .*:(w_(?:outer|middle|inner))", result))

    ours, theirs = map(listing, runs(*case))
    assert ours == theirs != set()


CACHES = "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64", "--cache-sim=yes"
# The first is the command line of gungraun, and the second that of its forerunner iai-callgrind.
SIMULATED = [
    ("threads", *CACHES, "--compress-strings=no", "--compress-pos=no", "--dump-line=yes",
     "--dump-instr=no", "--combine-dumps=no", "--trace-children=yes", "--separate-threads=yes",
     "--fair-sched=try", "--toggle-collect=w_a*", "--toggle-collect=w_outer", "--log-file=log"),
    ("plain", *CACHES, "--collect-atstart=no", "--compress-strings=no", "--compress-pos=no",
     "--dump-line=yes", "--dump-instr=no", "--combine-dumps=yes", "--toggle-collect=*_outer"),
    ("dumps", *CACHES, "--branch-sim=yes", "--collect-jumps=yes", "--collect-bus=yes"),
    ("starts", *CACHES, "--instr-atstart=no", "--collect-systime=nsec", "--combine-dumps=yes"),
    ("toggles", *CACHES, "--branch-sim=yes"),
]


@pytest.mark.parametrize("case", SIMULATED, ids=lambda case: case[0])
def test_collecting_and_dumping_hold_for_every_event(case):
    def sums(run):
        figures = Counter()
        for name, parts in files_of(run).items():
            for part in parts:
                rows = [*(((function,), cost) for function, cost in part.by_function().items()),
                        *(((key[0], key[2]), cost) for key, cost in part.calls.items())]
                for names, cost in rows:
                    if names[0].startswith("w_") and len(set(names)) == len(names) and cost["Ir"]:
                        figures.update({(name, part.header["part"], *names, event): count
                                        for event, count in cost.items() if "Time" not in event})
        return figures

    ours, theirs = runs(*case)
    assert ours.lines("Events") == theirs.lines("Events")
    assert files_of(ours).keys() == files_of(theirs).keys()
    mine, wanted = sums(ours), sums(theirs)
    assert any(key[-1] == "D1mr" for key in wanted)
    for key in mine | wanted:
        # Valgrind turns each atomic instruction into a loop, with a read and a branch more.
        if key[-1] != "Ir" and {"w_atomics", "w_rare"} & set(key):
            continue
        is_miss = re.search("m[rw]?$", key[-1])
        assert mine[key] == pytest.approx(wanted[key], rel=0.02 if is_miss else 0,
                                          abs=12 if is_miss else 0), key
    for part in sum(files_of(ours).values(), []):
        assert part.header["summary"] == part.header["totals"]


def test_cachegrind_starts_and_stops_at_its_own_requests():
    def counted(run):
        functions = re.findall(r"(?m)^fn=(w_\w+)\n((?:\d.*\n)+)", run.read("out"))
        return {name: sum(int(line.split()[1]) for line in lines.splitlines())
                for name, lines in functions}

    for flag, case in ("no", "cachegrind_starts"), ("yes", "cachegrind_starts"), ("yes", "starts"):
        ours, theirs = map(counted, both("--tool=cachegrind", "--cachegrind-out-file=out",
                                         f"--instr-at-start={flag}", costs(), case))
        assert ours == theirs and ("w_before" in ours) == (flag == "yes")
        assert ("w_after" in ours) == (case == "starts")


def test_stubs_can_be_functions():
    def callees(run):
        (part,) = files_of(run)["out"]
        return {callee for caller, _, callee in part.calls if caller == "main"}

    for skipping, apart in zip(runs("toggles"), runs("toggles", "--skip-plt=no")):
        (routine,) = callees(skipping) - callees(apart)
        assert "strcmp" in routine and len(callees(apart) - callees(skipping)) == 1


def test_periodic_dumps_add_up():
    def sums(run):
        parts = sum(files_of(run).values(), [])
        assert {part.header["Trigger"] for part in parts} == {
            "--dump-every-bb=20000", "Program termination"}
        return len(parts), sum((part.by_function()["w_before"] for part in parts), Counter())

    (our_count, ours), (their_count, theirs) = map(sums, runs("plain", "--dump-every-bb=20000"))
    assert ours == theirs and abs(our_count - their_count) <= 1


def test_threads_that_dump_at_once_lose_nothing():
    parts = sum(files_of(under(STAND_IN, *arguments("crowd"))).values(), [])
    (once,) = files_of(runs("dumps")[1])["out.1"]
    assert len(parts) == 41
    assert sum(part.by_function()["w_middle"]["Ir"] for part in parts) == \
        2000 * once.by_function()["w_middle"]["Ir"]


def test_a_child_goes_on_within_the_toggled_function():
    for run in both("--tool=callgrind", "--toggle-collect=forks", costs(), "forked"):
        parts = [parts_of(path.read_text())[0] for path in run.files("callgrind.out.*")]
        assert sorted([name for name in part.by_function() if name.startswith("w_")]
                      for part in parts) == [[], ["w_inner"]]


@pytest.mark.parametrize("case", ["unknown", "monitor"])
def test_a_request_that_is_not_served_is_unchecked(case):
    run = under(STAND_IN, "--error-exitcode=3", *arguments(case))
    assert run.status == 3 and "does not serve that request" in run.stderr


def own_work(recording):
    return {row["function"]: row["self"] for row in dowse_json("costs", recording)["functions"]
            if (row["function"] or "").startswith("w_") and row["self"]}


def callgrinds_work(case, name="out"):
    (part,) = files_of(runs(*case)[1])[name]
    return {function: cost["Ir"] for function, cost in part.by_function().items()
            if function.startswith("w_") and cost}


@pytest.mark.parametrize("case, flags, like", [
    ("toggles", [], ("toggles",)),
    ("toggles", ["--start-paused"], ("toggles", "--collect-atstart=no")),
    ("starts", ["--start-stopped"], ("starts", "--instr-atstart=no")),
    ("cachegrind_starts", ["--start-stopped"], ("toggles", "--collect-atstart=no")),
    ("toggles", ["--ignore-requests"], ("cachegrind_starts",))])
def test_dowse_calls_serves_the_requests(case, flags, like):
    result = dowse("calls", "-o", "it.dowse", *flags, "--", costs(), case)
    assert own_work("it.dowse") == callgrinds_work(like)
    assert ("requests have chosen" in result.stderr) == (flags != ["--ignore-requests"])


def test_dowse_calls_saves_each_dump():
    assert "after dump 2" in dowse("calls", "-o", "it.dowse", "--", costs(), "dumps").stderr
    for ours, theirs in ("it.1.dowse", "out.1"), ("it.2.dowse", "out.2"), ("it.dowse", "out"):
        assert own_work(ours) == callgrinds_work(("dumps",), theirs)
    assert len(list(Path().iterdir())) == 3
    assert "the bench" in dowse("report", "it.1.dowse").stdout


def test_counting_that_never_begins_is_a_warning():
    run = under(STAND_IN, "-q", *arguments("plain", "--instr-atstart=no"))
    assert "made no request to begin" in run.stderr
