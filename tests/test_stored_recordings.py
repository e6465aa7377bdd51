"""Recordings that a release has written give the answers of tests/cases/EXPECTED.md for ever.

tests/recordings/VERSION-KIND.dowse is never remade.
"""

import pytest
from recorded import amount, functions, text
from support import ROOT, dowse_json

FOLDER = ROOT / "tests/recordings"


def read(command, kind, *options):
    return dowse_json(command, FOLDER / f"1-{kind}.dowse", *options)


@pytest.mark.parametrize("file", sorted(FOLDER.iterdir()), ids=lambda file: file.stem)
def test_each_makes_a_summary_and_a_page(file):
    program = dowse_json("report", file)["process"]["executable"].split("/")[-1]
    assert program in text("report", file)
    text("html", file, "-o", "page.html")


def test_run():
    result = read("leaks", "run")
    assert result["totals"]["definite"] == amount(412, 5)
    (plain,) = [r for r in result["records"] if r["bytes"] == 300]
    assert functions(plain)[:2] == ["lose_plain", "main"] and plain["stack"][0]["line"] == 21


def test_check():
    (error,) = read("errors", "check")["errors"]
    assert [error[key] for key in ("kind", "access", "size", "offset", "block_size")] == [
        "use-after-free", "read", 4, 0, 8]
    assert [error[key][0]["function"] for key in ("stack", "allocated", "freed")] == [
        "census", "table_new", "table_grow"]


def test_usage():
    sites = {functions(site)[0]: site for site in read("top", "usage")["sites"]}
    assert {name: (s["written_bytes"], s["read_bytes"]) for name, s in sites.items()} == {
        "make_busy": (10240, 10240), "make_void": (0, 0), "make_drag": (4096, 4096),
        "make_lag": (8192, 2048)}
    assert sites["make_drag"]["biography"]["drag"] > 0.95
    assert [advice["kind"] for advice in read("advice", "usage")["advice"]] == [
        "allocated-early", "freed-late", "never-used"]


def test_calls():
    rows = read("costs", "calls")["functions"][:4]
    assert [(row["function"], row["self"], row["calls"]) for row in rows] == [
        ("plugin_run", 8000012, 1), ("plugin_run", 6000012, 1), ("prepare", 4000012, 1),
        ("prepare", 2000016, 1)]


def test_snapshot():
    path = read("why", "snapshot", "site = buffer_new and era = 0")["paths"][0]
    assert (path["text"], path["bytes"]) == ("g_cache->store->newest(->older)*->body", 1024000)
    assert read("holders", "snapshot")["holders"][0]["retained"] == amount(1028048, 503)


def test_haskell():
    path = read("why", "haskell", "size = 512")["paths"][0]
    assert path["objects"] == 200 and "-> IORef -> (Bin)* -> " in path["text"]


def test_watch():
    censuses = read("report", "watch")["censuses"]
    assert [census["total"]["blocks"] for census in censuses] == [506, 506]


def test_merged():
    report = read("report", "merged")
    assert report["leaks"]["definite"] == amount(50000, 50)
    assert report["outliers"][0]["rank"] == 2
    assert read("leaks", "merged", "--process", "1")["totals"]["definite"] == amount(0, 0)


def test_a_recording_with_a_gap():
    entry, = dowse_json("report", FOLDER / "2-unchecked.dowse")["unchecked"]
    assert entry["what"] == "./sealed" and "statically linked" in entry["why"]
