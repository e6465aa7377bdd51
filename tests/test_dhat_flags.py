"""`dowse-valgrind --tool=dhat` has DHAT's modes, and serves the requests of dhat.h."""

import json
import re
from collections import Counter

import pytest
from both_valgrinds import both
from profilers import accepted_flags, program, valgrinds_flags
from support import check, needs_new_valgrind, DOWSE

pytestmark = needs_new_valgrind


def profiles(case, *flags):
    runs = both("--tool=dhat", "--dhat-out-file=d.%p.json", *flags, program("heap.c"), case)
    return runs, [json.loads(run.read("d.*.json")) for run in runs]


def own_frames(profile, point):
    return tuple(re.findall(r"\w+ \(heap\.c:\d+\)", " ".join(
        profile["ftbl"][frame] for frame in point["fs"])))


def totals(profile):
    return Counter((own_frames(profile, point), point["tb"], point["tbk"])
                   for point in profile["pps"] if own_frames(profile, point))


def test_every_flag_is_tried():
    assert {"--dhat-out-file", "--mode"} == accepted_flags("dhat") == valgrinds_flags("dhat")


@pytest.mark.parametrize("case, flags", [
    ("blocks", ["--mode=heap"]), ("blocks", ["--num-callers=3"]), ("copies", ["--mode=copy"]),
    ("events", ["--mode=ad-hoc"]), ("events", ["--mode=ad-hoc", "--num-callers=2"])])
def test_each_mode_has_dhats_points_and_members(case, flags):
    runs, (ours, theirs) = profiles(case, *flags)
    assert totals(ours) == totals(theirs) != Counter()
    assert ours.keys() == theirs.keys()
    for profile in ours, theirs:
        assert all(re.fullmatch(r"0x\w+: .+ \(.+\)", frame) for frame in profile["ftbl"][1:])
        assert not any("_start" in frame for frame in profile["ftbl"])
    for key in ours.keys() - {"pid", "te", "tg", "pps", "ftbl"}:
        assert ours[key] == theirs[key]
    assert ours["pps"][0].keys() - {"acc"} == theirs["pps"][0].keys() - {"acc"}
    assert runs[0].lines("Total|At t") == runs[1].lines("Total|At t") != []


def test_a_histogram_on_request():
    def histograms(profile):
        counts = {}
        for point in profile["pps"]:
            numbers = iter(point.get("acc", []))
            counts[own_frames(profile, point), "acc" in point] = [
                count for number in numbers
                for count in ([next(numbers)] * -number if number < 0 else [number])]
        return counts

    ours, theirs = map(histograms, profiles("histogram")[1])
    assert ours == theirs and sum(map(sum, ours.values())) == 300 * 16


def test_dowse_usage_takes_ad_hoc_events_for_no_copies():
    check(DOWSE, "usage", "--copies", "-o", "it.dowse", "--", program("heap.c"), "events", "copies")
    listing = check(DOWSE, "top", "--copies", "it.dowse")
    assert "copies" in listing and "event" not in listing.replace("events copies", "")


@pytest.mark.parametrize("flags", [[], ["--run-cxx-freeres=no"]])
def test_the_runtime_releases_what_it_keeps(flags):
    ours, theirs = both("--tool=dhat", *flags, program("pool.cpp"))
    assert ours.lines("At t-end") == theirs.lines("At t-end")
    assert (ours.lines("At t-end") == ["At t-end:  0 bytes in 0 blocks"]) == (not flags)
