"""Owners in holders, why, diff, census and watch, and --ignore-edge."""

import re
from pathlib import Path

import pytest
from recorded import child_of, waiting
from snapshots import census, paths, ready, snapshot, tell
from support import DOWSE, ROOT, build, check, dowse, dowse_json, shared

MODES = pytest.mark.parametrize("tracked", [False, True], ids=["untouched", "run"])


@shared
def program(name, *flags):
    return build(f"owners/{name if '.' in name else name + '.c'}", *flags)


@shared
def moments(name, tracked=True, *flags):
    """Two snapshots, with one character of input between them."""
    command = program(name, *flags)
    with waiting(command, options=("-o", "run.dowse")) if tracked else ready(command) as process:
        pid = child_of(process) if tracked else process.pid
        old = snapshot(pid, name="old.dowse")
        tell(process, "+")
        return Path(old).resolve(), Path(snapshot(pid, name="new.dowse")).resolve()


def owners(recording, *options):
    return {row["name"]: row for row in dowse_json("holders", recording, *options)["owners"]}


def only_path(recording, wanted, *options):
    (path,) = dowse_json("why", recording, wanted, *options)["paths"]
    return path


@MODES
@pytest.mark.parametrize("wanted, owner, count", [
    ("type = page", "g_store", 100),
    ("size = 4000", "g_db", 1),
    ("size = 5000", "main::session", 1),
    ("type = item", "g_items", 100),
    ("type = entry", "g_cache", 100),
    ("type = branch", "g_tree", 63),
])
def test_no_bystander_takes_what_another_owns(tracked, wanted, owner, count):
    for recording in moments("rivals", tracked):
        assert {key: row[0] for key, row in census(recording, "owner", "--where", wanted).items()} \
            == {owner: count}


@MODES
def test_only_what_grew_is_in_a_diff(tracked):
    rows = dowse_json("diff", *moments("rivals", tracked), "--by", "owner",
                      "--where", "not owner ~ _IO_ and not owner ~ libc")["rows"]
    assert [(row["key"], row["count"]) for row in rows] == [("a_late", 1)]
    text = check(DOWSE, "diff", *moments("rivals", tracked))
    titles = re.findall(r"(?m)^ *Bytes .* (\w+)$", text)
    assert titles[0] == "Owner" and "Type" in titles


def test_a_shared_holder_goes_by_its_owner_too():
    old, new = moments("rivals")
    assert dowse_json("diff", old, new, "--by", "holder", "--where", "type = page")["rows"] == []
    assert dowse_json("why", new, "holder = g_store")["matched"]["bytes"] == 1000808
    (name,) = census(new, "holder", "--where", "type = page")
    assert dowse_json("why", new, f'holder = "{name}"')["matched"]["bytes"] == 1000808


def test_without_types_the_nearest_root_owns():
    for recording in moments("rivals", False, "-g0"):
        assert list(census(recording, "owner", "--where", "size = 10008")) == ["g_store"]
        assert list(census(recording, "owner", "--where", "size = 712")) == ["g_items"]


@MODES
def test_owners_add_up_to_what_is_reachable(tracked):
    recording = moments("rivals", tracked)[1]
    reachable = dowse_json("census", recording, "--where", "leak = reachable or leak = possible")
    found = owners(recording).values()
    assert {key: sum(row["owned"][key] for row in found) for key in ("bytes", "blocks")} == \
        reachable["total"]
    for row in found:
        assert sum(child["owned"]["bytes"] for child in row["children"]) == row["owned"]["bytes"]


def test_what_each_alone_retains_stands_beside():
    recording = moments("rivals")[1]
    answer = dowse_json("holders", recording)
    retained = {row["name"]: row["retained"] for row in answer["holders"]}
    for row in answer["owners"]:
        assert row["retained"] == retained.get(row["name"], {"bytes": 0, "blocks": 0})
    for command in "holders", "report":
        assert re.search(r"Owned +Blocks +Retained +Owner\n1,000,808 +\d+% +101 +0 +g_store ",
                         check(DOWSE, command, recording))
    assert "shared by " in check(DOWSE, "holders", recording, "--retained")
    assert dowse_json("why", recording, "owner = g_store")["matched"]["bytes"] == 1000808


@MODES
def test_why_shows_the_owner_and_marks_a_guess(tracked):
    recording = moments("rivals", tracked)[1]
    found = [only_path(recording, f"size = {size}") for size in (4000, 5000, 3000)]
    assert [(path["text"], path["guess"]) for path in found] == [
        ("g_db->table->rows", False), ("main::session->table->rows", False),
        ("g_db->secret", True)]
    assert "a guess: ->secret is a void *" in check(DOWSE, "why", recording, "size = 3000")
    assert "guess" not in check(DOWSE, "why", recording, "size = 4000")


def test_the_other_ways_to_an_object():
    recording = moments("rivals")[1]
    ways = only_path(recording, "size = 4000", "--other-ways")["other_ways"]
    assert {("serve::rows", False), ("a_opaque", True), ("a_cursor->arg", True),
            ("a_inside", True)} <= {(way["text"], way["guess"]) for way in ways}
    assert not ways[0]["guess"]
    text = check(DOWSE, "why", recording, "type = page and retained = 10008", "--other-ways")
    assert "        a_late->store->pages(->next)*\n" in text
    assert "No other way" in check(DOWSE, "why", recording, "type = timer", "--other-ways")


def test_every_step():
    arguments = moments("rivals")[1], "type = page and retained = 10008"
    assert len(only_path(*arguments)["steps"]) == 1 + 64
    assert len(only_path(*arguments, "--all-steps")["steps"]) == 1 + 101
    assert check(DOWSE, "why", *arguments, "--all-steps").count("struct page") == 100


def test_the_cycle_of_a_lost_object():
    recording = moments("rivals")[1]
    (lost,) = dowse_json("why", recording, "size = 6000")["lost"]
    first, second, last = (step["address"] for step in lost["cycle"]["steps"])
    assert first == last == lost["steps"][0]["address"] != second
    assert "a cycle of 2 blocks" in check(DOWSE, "why", recording, "size = 6000")
    assert dowse_json("why", recording, "size = 7000")["lost"][0]["cycle"] is None


def test_watch_leads_with_owners():
    with ready(program("rivals")) as process:
        text = dowse("watch", "-n", "2", "-i", "10ms", "-o", "it.dowse", process.pid).stderr
    assert re.search(r"Retained .* By owner\n.*the whole heap\n.* 0 B .* g_store\n", text)
    assert census("it.dowse", "owner", "--where", "type = page") == {"g_store": (100, 1000800)}
    assert "By owner, nothing changed" in check(DOWSE, "diff", "it.dowse", "--where", "owner ~ ^g_")


@MODES
@pytest.mark.parametrize("pointer", ["object.next", "*.next"])
def test_a_collectors_list_can_be_ignored(tracked, pointer):
    old, new = moments("collected", tracked)
    ignoring = "--ignore-edge", pointer
    assert "g_all" in census(new, "owner", "--where", "size = 3000")
    assert census(new, "owner", "--where", "size = 5000", *ignoring) == {"g_machine": (20, 100000)}
    assert dowse_json("diff", old, new, "--by", "owner", *ignoring)["rows"][0]["key"] == "g_machine"
    assert list(census(new, "owner", "--where", "size = 3000", *ignoring)) == [
        "(behind ignored pointers)"]
    assert dowse_json("why", new, "size = 3000", *ignoring)["unreached"]["blocks"] == 2
    assert dowse_json("report", new, *ignoring)["leaks"] == dowse_json("report", new)["leaks"]


@pytest.mark.parametrize("pointer, size, left", [
    ("Object.next", 3000, 1), ("Link.next", 5000, 1), ("Cell.gc.next", 5000, 1),
    ("Heap.cells", 5000, 0), ("g_heap.objects", 3000, 0)])
def test_a_field_goes_by_the_type_that_declares_it(pointer, size, left):
    found = dowse_json("census", moments("heirs.cpp")[1], "--by", "size,owner", "--where",
                       "size = 3000..7000 and size != 4096 and owner ~ ^g_",
                       "--ignore-edge", pointer)
    assert {int(row["key"]): row["count"] for row in found["rows"]} == {
        key: count for key, count in {3000: 4, 5000: 4, 7000: 4, size: left}.items() if count}


@pytest.mark.parametrize("flags", [("-O0",), ("-O2",), ("-O2", "-no-pie", "-fno-pie")], ids=str)
def test_a_stripped_array_is_one_owner_at_its_own_offset(flags):
    symbols = {line.split()[-1]: line.split()[0] for line in
               check("nm", program("buckets", *flags)).splitlines()}
    names = {key: f"buckets+{int(symbols[key], 16):#x}" for key in symbols if key[:2] == "g_"}
    old, new = moments("buckets", False, *flags, "-s")
    assert census(old, "owner", "--where", "size = 1000") == {names["g_buckets"]: (7, 7000)}
    assert census(new, "owner", "--where", "size = 1000") == {names["g_buckets"]: (63, 63000)}
    assert census(new, "owner", "--where", "size = 3000").keys() == {names["g_before"],
                                                                     names["g_after"]}


def test_watch_ignores_pointers_too():
    with ready(program("collected")) as process:
        check(DOWSE, "watch", "-n", "1", "-o", "it.dowse", "--ignore-edge", "*.next", process.pid)
    assert list(census("it.dowse", "owner", "--where", "size = 3000")) == [
        "(behind ignored pointers)"]
    assert "'dowse watch' itself" in dowse("census", "it.dowse", "--ignore-edge", "a.b").stderr


def test_a_pointer_without_a_name_goes_by_its_offset():
    recording = moments("collected", False, "-g0")[1]
    assert "give an offset" in dowse("holders", recording, "--ignore-edge", "a.b").stderr
    assert paths(recording, "size = 3000")
    assert not dowse_json("why", recording, "size = 3000", "--ignore-edge", "*.+0")["paths"]


@pytest.mark.parametrize("pointer, complaint", [
    ("next", "takes TYPE.FIELD"), ("object.", "takes TYPE.FIELD"),
    ("object.nxt", "no pointer in the snapshot is object.nxt"),
    ("scope.rest", "that field is in struct slot")])
def test_a_pointer_that_is_not_there(pointer, complaint):
    result = dowse("holders", moments("collected")[1], "--ignore-edge", pointer)
    assert result.returncode == 2 and complaint in result.stderr and not result.stdout


def test_a_snapshot_of_an_earlier_release_has_owners():
    found = owners(ROOT / "tests/recordings/1-snapshot.dowse")
    assert found["g_cache"]["owned"] == {"bytes": 1028048, "blocks": 503}


def test_stripped_modules_share_one_note():
    Path("make.c").write_text("#include <stdlib.h>\nvoid *make(void) { return calloc(1, 500); }\n")
    Path("keep.c").write_text("#include <stdlib.h>\nvoid *make(void), *kept[2];\n"
                              "int main(void) { kept[0] = make(); kept[1] = calloc(1, 600); }\n")
    check("gcc", "-s", "-shared", "-fPIC", "make.c", "-o", "libmake.so")
    check("gcc", "-s", "keep.c", "./libmake.so", "-o", "keep")
    check(DOWSE, "run", "-q", "--snapshot", "exit", "-o", "it.dowse", "--", "./keep")
    (note,) = [line for line in check(DOWSE, "why", "it.dowse", "true").splitlines()
               if "--debug-dir" in line]
    assert note.startswith("keep and libmake.so have no debug information")
