"""The page of `dowse html`, read in Chromium by clicks and keys."""

import re
import shutil
from pathlib import Path

import pytest
from recorded import heap_profile, hostile_names, phases, record, shapes, text
from snapshots import ready, snapshot
from support import PROGRAMS, build, dowse, dowse_json

Keys = pytest.importorskip("selenium.webdriver").Keys


@pytest.fixture
def show(chromium):
    """Opens the page of some recordings. No script may fail, and nothing may be fetched."""
    def open_page(*arguments, settings=""):
        text("html", *arguments, "-o", "page.html")
        chromium.open("page.html", settings)
        return chromium

    yield open_page
    assert chromium.errors() == []
    assert chromium.run("return performance.getEntriesByType('resource').length") == 0


def rows(page):
    """The cells of each row; of a size, its exact number of bytes."""
    return page.run("""
        return [...document.querySelectorAll("tbody tr:not(.details)")].map(row =>
            [...row.cells].map(cell => {
                const size = cell.querySelector("span[title$=bytes]");
                return size ? parseInt(size.title.replace(/,/g, "").replace("−", "-"))
                            : cell.textContent;
            }))""")


def cards(page):
    return dict(zip(page.texts(".card h3"), page.texts(".card strong")))


def readout(page):
    return page.texts(".readout strong")[0], page.texts(".readout code")[0]


def visit_every_view(page):
    titles = page.texts("nav a")
    for title in titles:
        page.click("nav a", title)
        assert page.texts("nav a[aria-current]") == [title]
        for choice in page.run("return [...document.querySelectorAll('.choices button')]"
                               ".map(button => button.id)"):
            page.click(f"#{choice}")
    return titles


def test_summary_and_leaks_agree_with_the_known_answer(show, case):
    page = show(record(case("leak_kinds")))
    assert cards(page)["Lost"] == "732 B"
    assert "exited with status 0" in page.texts("#ending")[0]
    page.click("nav a", "Leaks")
    assert [cards(page)[kind] for kind in ("Definitely lost", "Indirectly lost")] == [
        "412 B", "320 B"]
    page.click("#kind-definite")
    assert page.texts(".record strong") == ["300 bytes", "64 bytes", "48 bytes"]
    assert page.texts(".marked > code") == ["lose_plain", "lose_cycle", "lose_list"]
    assert "malloc(100)" in page.texts(".marked pre")[0]
    assert "_start" not in page.texts(".stack code")
    page.click(".record button", "in full")
    assert "_start" in page.texts(".stack code")


def test_no_leak_check_is_not_shown_as_no_leak(show):
    page = show(record(build("report_shapes.c"), "kill"))
    assert cards(page)["Lost"] == "Not checked"
    assert "killed by SIGKILL" in page.texts("#ending")[0]
    assert "Leaks" not in page.texts("nav a")


def test_source_is_quoted_only_if_wanted_and_unchanged(show):
    source = Path(shutil.copy(PROGRAMS / "report_shapes.c", ".")).resolve()
    recording = record(build(source))
    assert "calloc(10, tens)" in show(recording).texts("pre")[0]
    assert show(recording, "--no-source").texts("pre") == []
    source.write_text("\n" + source.read_text())
    page = show(recording)
    assert page.texts("pre") == []
    assert "changed since the run" in page.texts(".notes")[0]


def test_sites_sort_group_search_and_open(show):
    page = show(shapes(), settings="view=sites")
    page.click("#by-function")
    page.click("#sort-allocations")
    assert (rows(page)[0][1], rows(page)[0][4], rows(page)[0][7]) == (
        "churnreport_shapes.c", 9000, "100")
    assert sum(row[4] for row in rows(page)) == dowse_json("top", shapes())["total"]["bytes"]
    page.click("#sort-allocations")
    assert rows(page)[-1][7] == "100"
    page.press("/", "FROM_right")
    page.wait(lambda: len(rows(page)) == 1)
    assert (rows(page)[0][1], rows(page)[0][6]) == ("makereport_shapes.c", 5000)
    page.click("tr.opens")
    assert page.texts(".details .stack code") == ["make", "from_right", "main"] * 2


def test_the_flame_graph_zooms_searches_and_inverts(show):
    page = show(shapes(), settings="view=flame")
    page.click("#measure-lost")
    page.click(".flame div", "from_right")
    assert readout(page) == ("5,000 B", "from_right")
    assert page.texts(".flame div") == ["all", "main", "from_right", "make"]
    page.click("#unzoom")
    page.press("/", "descend")
    assert page.find("#matched", "700 B")
    page.click("#inverted")
    page.click(".flame div", "make")
    assert readout(page) == ("6,000 B", "make")
    assert page.texts(".flame div")[:3] == ["all", "make", "from_right"]


def test_the_keyboard_alone_reaches_and_works_the_flame_graph(show):
    page = show(phases())
    page.press(str(page.texts("nav a").index("Flame graph") + 1))
    while page.run("return document.activeElement.id") != "measure-total":
        page.press(Keys.TAB)
    page.press(Keys.ENTER)
    while page.run("return document.activeElement.id") != "flame":
        page.press(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert (readout(page), "early" in page.texts(".flame div")) == (("977 KiB", "late"), False)
    page.press(Keys.ESCAPE)
    assert readout(page) == ("4.77 MiB", "all")


def test_the_url_keeps_the_view_and_the_theme(show):
    page = show(shapes())
    background = "return getComputedStyle(document.body).backgroundColor"
    light = page.run(background)
    page.click("#theme")
    page.click("nav a", "Flame graph")
    page.click("#measure-lost")
    page.click(".flame div", "from_right")
    page.driver.refresh()
    assert page.wait(lambda: page.texts(".readout code")) == ["from_right"]
    assert page.run(background) != light
    page.driver.back()
    page.wait(lambda: page.texts(".readout code") == ["all"])


@pytest.mark.parametrize("view", ["nowhere", "time", "flame", "sites", "leaks"])
def test_a_garbled_url_gives_the_defaults(show, view):
    names = "by at band measure zoom sort rows open kind theme".split()
    page = show(phases(), settings=f"view={view}&" + "&".join(f"{n}=-1.%zz" for n in names))
    assert page.texts(".warning") == []
    assert page.texts("main")[0]


def test_a_run_is_charted_by_the_functions_that_held_the_heap(show):
    page = show(phases(), settings="view=time")
    assert page.texts("#moment")[0].startswith("3.81 MiB at")
    assert [(row[0].split()[0], row[3], row[4]) for row in rows(page)] == [
        ("early", 4000000, 4000000), ("late", 0, 1000000)]
    page.click("#chart")
    page.press(Keys.END, Keys.LEFT, Keys.LEFT)
    assert (rows(page)[0][0].split()[0], rows(page)[0][3]) == ("late", 1000000)


def test_a_ghc_profile(show):
    page = show(heap_profile())
    assert cards(page) == {"Largest census": "9,000 B", "Last census": "4,000 B"}
    assert visit_every_view(page) == ["Summary", "Over time"]
    assert [(row[0], *row[3:]) for row in rows(page)] == [
        ("THUNK", 6000, 6000, 0), ("Bin", 3000, 4000, 4000)]
    page = show(heap_profile(), heap_profile("twice.hp", 2), settings="view=compare")
    assert [(row[0], row[2]) for row in rows(page)] == [("THUNK", 6000), ("Bin", 3000)]


def test_holders_lead_down_from_the_root(show, case):
    with ready(case("retained_cache")) as process:
        recording = snapshot(process.pid)
    retained = dowse_json("holders", recording)["holders"][0]["retained"]["bytes"]
    page = show(recording)
    assert visit_every_view(page) == ["Summary", "Holders", "Census"]
    page.click("#by-type")
    assert [row[3] for row in rows(page) if row[0] == "struct page"] == ["250"]
    page.click("nav a", "Holders")
    assert (rows(page)[0][0], rows(page)[0][2]) == ("g_cachestruct cache", retained)
    page.click(".tile", "->body")
    assert page.texts("#path") == ["g_cache->store->newest(->older)*->body"]
    page.click(".path a", "->store")
    assert page.texts("#path") == ["g_cache->store"]


def test_two_runs_are_compared(show):
    program = build("html_stacks.c")
    old, new = (record(program, count, 5, name=f"{count}.dowse") for count in (1000, 3000))
    page = show(old, new)
    page.click(".panel a", "All changes")
    page.click("#by-total")
    change, = dowse_json("diff", old, new, "--measure=total")["rows"]
    assert [(row[2], row[5]) for row in rows(page)] == [(change["bytes"], "+2,000")]
    refused = dowse("html", old, heap_profile())
    assert (refused.returncode, "nothing in common" in refused.stderr) == (1, True)


def test_names_stay_text_in_every_view(show):
    dowse("run", "--snapshot=exit", "-o", "<i>.dowse", build("html_names.c", "-g0"), "<b>#1\n")
    page = show(hostile_names(), "<i>.dowse")
    for title in visit_every_view(page):
        page.click("nav a", title)
        assert page.all("img, b, i:not([class])") == []
    page.click("nav a", "Leaks")
    assert page.texts(".marked > code") == [
        "</script><img src=x onerror=document.title='owned'><!--", "main::{closure#0}<[u8; 4]>",
        "ends in 12", "left\\u202eright\ufffd", "__proto__"]
    assert "<b>#1" in page.texts("h1")[0]
    assert page.driver.title == "html_names · Leaks · dowse"


def test_a_program_that_allocates_nothing(show):
    page = show(record("true"))
    assert cards(page)["Lost"] == "Nothing"
    assert visit_every_view(page) == ["Summary", "Leaks"]


def test_100000_stacks_fit_with_exact_totals_and_a_word_on_the_rest(show):
    recording = record(build("html_stacks.c"), 100000, 20)
    page = show(recording)
    assert Path("page.html").stat().st_size < 10_000_000
    assert re.search(r"The callers in the [\d,]+ least of 100,000 stacks", page.texts(".notes")[0])
    page.click("nav a", "Sites")
    page.click("#by-function")
    report = dowse_json("report", recording)
    assert [(row[4], row[6], row[7]) for row in rows(page)] == [
        (report["total"]["bytes"], report["leaks"]["definite"]["bytes"], "100,000")]
    page.click("nav a", "Leaks")
    assert "(callers left out)" not in page.texts("main")[0]


def test_the_page_is_named_after_the_recording():
    assert text("html", shapes()) == "Wrote shapes.html\n"
    assert Path("shapes.html").read_text().startswith("<!DOCTYPE html>")


def test_errors_and_advice(show, case):
    dowse("check", "-o", "it.dowse", case("use_after_realloc"))
    page = show("it.dowse")
    assert cards(page)["Errors"] == "1"
    page.click("nav a", "Errors")
    assert page.texts(".marked > code") == ["census", "table_grow", "table_new"]
    assert "return table[0]" in page.texts(".marked pre")[0]
    dowse("usage", "-o", "it.dowse", case("biography"))
    page = show("it.dowse", settings="view=usage")
    assert page.texts(".record .badge") == [
        "Allocated long before its first use", "Kept long after its last use", "Never used"]
    assert len(page.all("canvas")) == 1
    visit_every_view(page)


def test_instructions(show, case):
    dowse("calls", "-o", "it.dowse", case("same_name", "libalpha.so", "libbeta.so"))
    page = show("it.dowse", settings="view=costs")
    assert [row[2] for row in rows(page)[:4]] == [
        "8,000,012", "6,000,012", "4,000,012", "2,000,016"]
    page.click("nav a", "Flame graph")
    assert readout(page)[0].startswith(f"{dowse_json('costs', 'it.dowse')['total']:,} instructions")


def test_events_and_data_misses(show):
    dowse("calls", "--cache-by-site", "--branches", "-o", "it.dowse",
          build("caches/fields.cpp", "-O2"))
    first = dowse_json("costs", "it.dowse", "--event", "D1mr")["functions"][0]
    page = show("it.dowse", settings="view=costs&sort=D1mr")
    assert f"{first['self']:,}" in rows(page)[0]
    page.click("nav a", "Data")
    page.click("tr.opens")
    assert "node.next" in page.texts("tr.details td")
    visit_every_view(page)
