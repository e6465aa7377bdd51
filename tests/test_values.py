"""Objects as their types have them, in a snapshot with --contents."""

import re
from pathlib import Path

import pytest
from snapshots import ready, snapshot
from support import build, dowse, dowse_json, shared

HOSTILE = r'"\x1b[2J\"quoted\"\\\n\xff\xe2\x80\xae café"'


@shared
def taken(source, *flags):
    """A snapshot with contents, and one without. The program is gone, so the file must do."""
    compiler = flags[0] if flags else None
    program = build(source, *flags[1:], compiler=compiler)
    with ready(program) as process:
        snapshot(process.pid, "--contents", name="full.dowse")
        snapshot(process.pid, name="bare.dowse")
    program.unlink()
    return Path("full.dowse").resolve()


def explore(recording, *commands, options=()):
    result = dowse("explore", recording, *options, input="\n".join(commands) + "\n")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fields(recording, root):
    """The value of each field, on one line."""
    text = explore(recording, root).split("It points to")[0]
    found = re.findall(r"^    (\w+) = (.*(?:\n(?:     .*|    [\]})]))*)", text, re.M)
    return {name: " ".join(value.split()) for name, value in found}


def saying(recording, wanted):
    """The last step of the path to each object that matches."""
    why = dowse_json("why", recording, wanted)
    assert why["matched"]["blocks"] == len(why["paths"])
    return {path["text"]: path["steps"][-1].get("value") for path in why["paths"]}


@pytest.mark.parametrize("flags", [("gcc",), ("gcc", "-O2", "-gdwarf-4"), ("clang", "-O2")])
def test_c(flags):
    found = fields(taken("values.c", *flags), "g_account")
    assert all(found.pop(name).startswith("0x") for name in ("series", "unknown", "binary"))
    assert found == {
        "id": "-7", "name": '"alice cooper"', "role": '"a literal role"', "none": "null",
        "code": '"AB12"', "mood": "MOOD_LOW", "is_open": "true", "initial": "'a'", "level": "200",
        "debt": "-3", "flags": "5", "rate": "0.25", "place": "{x = 1, y = -2}",
        "scores": "[1, 2, 3]", "extra": "{whole = 0 or real = 0}", "next": "null",
        "hostile": HOSTILE, "note": '"a note at the end"'}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx(compiler):
    recording = taken("values.cpp", compiler, "-std=c++17")
    assert fields(recording, "g_shop") == {
        "name": '"short"', "motto": '"a motto that is too long to be kept inline"',
        "view": '"seen through a view"', "colour": "green", "prices": "3 items [10, 20, 30]",
        "queue": "299 items", "list": "2 items", "stock": "1 item", "index": "4 items",
        "some": "5", "none": "nullopt", "either": '"the second"', "nothing": "null"}
    assert saying(recording, "text = apples") == {"g_shop->stock": 'key = "apples", value = 4'}
    assert saying(recording, "text ~ motto").keys() == {"g_shop->motto"}
    assert saying(recording, "size = 400") == {"g_shop->prices": "3 items [10, 20, 30]"}


def test_rust():
    recording = taken("values.rs")
    assert fields(recording, "values::SHOP") == {
        "name": '"corner shop"', "literal": '"a literal"', "boxed": '"in a box"',
        "shared": '"counted"', "some": "Some(5)", "none": "None", "named": 'Some("bob")',
        "colour": "Green",
        "messages": """[Quit, Move {x = 1, y = -2}, Write("hi"), Pair(1, 'z')]""",
        "prices": "3 items [10, 20, 30]", "stock": "1 item", "sorted": "2 items", "locked": "-9",
        "pair": "(3, 0.5)"}
    assert saying(recording, "text ~ corner") == {"values::SHOP.name": '"corner shop"'}
    assert saying(recording, "text ~ 'cut off'") == {}
    assert list(saying(recording, "type ~ 'HashMap<u32'").values()) == ['entry = (7, "apples")']
    assert list(saying(recording, "type ~ 'BTreeMap<u8'").values()) == [
        "keys = 2 items [1, 2], values = 2 items [true, false]"]


def test_text_finds_the_object_that_says_it():
    recording = taken("values.c", "gcc")
    assert saying(recording, "text ~ ^alice") == {"g_account->name": '"alice cooper"'}
    assert saying(recording, "text = alice") == {}
    assert saying(recording, "text = 'text of no type'") == {
        "g_account->unknown": '"text of no type"'}
    for words in ("AB12", "literal", "note at the end"):
        assert saying(recording, f"text ~ '{words}'").keys() == {"g_account"}
    assert dowse("census", recording, "--by", "text").returncode == 2


def test_data_is_escaped_everywhere():
    recording = taken("values.c", "gcc")
    assert saying(recording, "text ~ quoted") == {"g_account->hostile": HOSTILE}
    for text in (dowse("why", recording, "text ~ quoted").stdout,
                 explore(recording, "find text ~ quoted", "1", "data", "bytes")):
        assert HOSTILE in text and not re.search("[\x1b\u202e]", text)


def test_long_arrays_and_bytes():
    recording = taken("values.c", "gcc")
    commands = ("find size = 8008", "1")
    assert "999, 1000]" not in explore(recording, *commands)
    assert "999, 1000]" in explore(recording, *commands, options=["--all-frames"])
    assert "61 6c 69 63 65" in explore(recording, "find text ~ alice", "1", "bytes")
    assert "61 6c 69 63 65" not in explore(recording, "find text ~ alice", "1", "data")


def test_without_contents_there_is_no_data():
    bare = taken("values.c", "gcc").with_name("bare.dowse")
    result = dowse("why", bare, "text ~ alice")
    assert result.returncode == 2 and "--contents" in result.stderr
    shown = explore(bare, "g_account", "why") + dowse("why", bare, "true", "--json").stdout
    assert not re.search('alice|literal|AB12|"value"', shown)
