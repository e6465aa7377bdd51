"""`dowse usage` counts what DHAT counts, and gives the advice that a site deserves."""

import collections
import json
import re
from pathlib import Path

import pytest
from recorded import functions, text, waste
from support import DOWSE, ROOT, build, check, dowse, dowse_json


def sites_of(*command, options=()):
    dowse("usage", "-q", "-o", "it.dowse", *options, "--", *command)
    return sites_in("it.dowse")


def sites_in(recording):
    return {functions(site)[0]: site for site in dowse_json("top", recording)["sites"]}


def traffic(site):
    return site["read_bytes"], site["written_bytes"]


def test_biography(case):
    sites = sites_of(case("biography"))
    assert {name: (site["total"]["bytes"], *traffic(site)) for name, site in sites.items()} == {
        "make_busy": (1024, 10240, 10240), "make_void": (2048, 0, 0),
        "make_drag": (4096, 4096, 4096), "make_lag": (8192, 2048, 8192)}
    for name, phase in ("make_void", "void"), ("make_drag", "drag"), ("make_lag", "lag"):
        assert sites[name]["biography"][phase] > 0.95
        assert sum(sites[name]["biography"].values()) == pytest.approx(1)
        first = dowse_json("top", "it.dowse", "--sort", phase)["sites"][0]
        assert functions(first)[0] == name
    drag = sites["make_drag"]
    assert (drag["last_used"][0]["line"], drag["freed"][0]["line"]) == (21, 37)
    timeline = dowse_json("report", "it.dowse")["usage"]["timeline"]
    middle = timeline[len(timeline) // 2]
    assert [middle[phase] for phase in ("lag", "use", "drag", "void")] == [8192, 1024, 4096, 2048]
    zero = dowse_json("top", "it.dowse", "--only", "zero-access")["sites"]
    assert [functions(site)[0] for site in zero] == ["make_void"]


def test_inlined_frames(case):
    sites_of(case("inlined"))
    site = max(dowse_json("top", "it.dowse")["sites"], key=lambda s: s["total"]["blocks"])
    assert site["total"] == {"bytes": 88000, "blocks": 1000} and site["written_bytes"] == 88000
    names = [name for name in functions(site) if re.match("<?inlined::", name or "")]
    assert [re.search(r"\w+(?=(::)?(<[^>]*>)?$)", name)[0] for name in names] == [
        "boxed", "wrap", "stage", "register", "process", "main"]


@pytest.mark.parametrize("name", [
    "never_used", "never_read", "unused_tail", "freed_late", "allocated_early", "short_lived",
    "small_reallocs", "unread_fields", "clean"])
def test_each_planted_waste_gets_its_advice(name):
    sites_of(waste(), name)
    advice = dowse_json("advice", "it.dowse")["advice"]
    assert [a["kind"] for a in advice] == [name.replace("_", "-")] * (name != "clean")
    assert (f"> {name}  " if advice else "No advice") in text("advice", "it.dowse")


def test_offsets_are_fields():
    site = sites_of(waste(), "unread_fields")["unread_fields"]
    assert site["type"] == "struct record"
    assert [tuple(row.values()) for row in site["offsets"]] == [
        (0, 4, 1000, 1000, "key"), (4, 4, 0, 0, None), (8, 1, 0, 0, "audit.seen"),
        (9, 7, 0, 0, None), (16, 8, 0, 1000, "audit.stamp"), (24, 400, 0, 1000, "note")]
    assert "audit.stamp (written, never read)" in text("top", "it.dowse")


def test_no_count_is_lost_between_threads():
    site = sites_of(waste(), "shared")["shared"]
    assert traffic(site) == (8000000, 8000000)
    assert [row["writes"] for row in site["offsets"]] == [1000000, 0]


def test_a_fault_between_accesses_changes_no_count():
    sites = sites_of(build("check/hot_edges.c"), "faults")
    assert traffic(sites["resumed"]) == (4000, 8000) and traffic(sites["given_up"]) == (0, 8000)
    assert [row["reads"] for row in sites["resumed"]["offsets"]] == [0, 1000, 0]


def test_a_read_just_before_a_block_is_not_the_blocks():
    program = build("check/hot_edges.c")
    assert check(DOWSE, "usage", "-q", "-o", "it.dowse", program, "overread") == "caught\n"
    sites = sites_in("it.dowse")
    assert traffic(sites["overread"]) == (8, 0) and traffic(sites["neighbour"]) == (16000, 0)


def test_sigkill_and_fork():
    assert traffic(sites_of(waste(), "killed")["killed"]) == (70, 70)
    assert traffic(sites_of(waste(), "forked")["forked"]) == (100, 100)
    assert traffic(sites_in(next(Path().glob("it.dowse.*")))["forked"]) == (30, 30)


@pytest.mark.parametrize("ending", ["exit", "kill", "thread", "grandchild"])
def test_a_child_counts_the_blocks_that_it_inherits_whether_or_not_it_uses_them(ending):
    sites_of(build("check/inherited_use.c", "-O1", "-pthread"), ending)
    children = [dowse_json("top", path) for path in Path().glob("it.dowse.*")]
    parents = {child["process"]["parent_pid"] for child in children}
    last, = (child for child in children if child["process"]["pid"] not in parents)
    sites = {functions(site)[0].removeprefix("make_"): site for site in last["sites"]}
    expected = {"idle": (0, 0), "written": (0, 10), "uneven": (0, 1), "large": (0, 1),
                "freed": (0, 0), "resized": (2000, 2000), "late": (0, 1)}
    assert {name: traffic(sites[name]) for name in expected} == expected
    for name in "idle", "written", "uneven", "large":
        site = sites[name]
        assert site["lifetime_instructions"] == site["end"]["blocks"] * last["instructions"]
        assert site["byte_instructions"] == site["end"]["bytes"] * last["instructions"]
    assert sites["idle"]["biography"]["void"] == 1
    assert 0 < sites["freed"]["lifetime_instructions"] < last["instructions"]
    assert [row["writes"] for row in sites["written"]["offsets"]] == [0, 10, 0]
    assert sites["uneven"]["offsets"] == []


def test_the_copy_profile():
    sites_of(waste(), "copies")
    assert "usage --copies" in dowse("top", "it.dowse", "--copies").stderr
    sites_of(waste(), "copies", options=["--copies"])
    first = dowse_json("top", "it.dowse", "--copies")["sites"][0]
    assert (functions(first)[0], first["total"]) == ("copies", {"bytes": 2800, "blocks": 7})


def dhat_points(path, depth):
    """Figures by the names of the innermost frames below the allocator."""
    profile = json.loads(Path(path).read_text())
    points = collections.defaultdict(collections.Counter)
    for point in profile["pps"]:
        names = [re.sub(r"^0x\w+: | \(.*", "", profile["ftbl"][frame]) for frame in point["fs"]]
        if names[0] in ("malloc", "calloc", "realloc"):  # Later versions of DHAT leave it out.
            del names[0]
        points[tuple(names[:depth])].update({key: point[key] for key in ("tb", "tbk", "rb", "wb")})
    return points


def beside_dhat(*command, depth):
    check("valgrind", "--tool=dhat", "--dhat-out-file=theirs", "--num-callers=50", *command)
    sites_of(*command)
    text("export", "it.dowse", "--format", "dhat", "-o", "ours")
    return dhat_points("ours", depth), dhat_points("theirs", depth)


def test_the_counts_are_dhats():
    names = ["never_used", "unused_tail", "freed_late", "short_lived", "small_reallocs",
             "unread_fields", "clean", "kernel"]
    ours, theirs = beside_dhat(waste(), *names, depth=1)
    assert ours == theirs and len(ours) == len(names)


def test_the_counts_of_sqlite_are_dhats():
    script = (ROOT / "bench/workloads/orders.sql").read_text()
    Path("small.sql").write_text(re.sub(r"\b\d{6,}\b", "3000", script))
    ours, theirs = beside_dhat("sqlite3", ":memory:", ".read small.sql", depth=4)
    own = [key for key in theirs if any(name.startswith("sqlite3") for name in key)]
    assert len(own) > 30
    for key in own:
        for figure in "tb", "tbk", "wb":
            assert ours[key][figure] == theirs[key][figure], key
        # Valgrind's memcmp reads a word that differs twice, and its strrchr and strspn reread.
        assert ours[key]["rb"] == pytest.approx(theirs[key]["rb"], rel=0.25), key


def test_a_recording_without_counts_names_the_command():
    dowse("run", "-o", "it.dowse", "true")
    for command in ["advice"], ["top", "--sort", "drag"]:
        assert "'dowse usage" in dowse(*command, "it.dowse").stderr
