"""--where, on the recording of a real program."""

import pytest
from recorded import functions, shapes, text
from support import dowse, dowse_json


@pytest.mark.parametrize("where, sizes", [
    ("site = from_right", [3000, 2000]),
    ("site = make and not site = from_right", [1000]),
    ("site ~ '^from_(left|right)$' AND bytes = 1k..2.5k", [2000]),
    ("site ~ '^(^|x)?[]{+[:alpha:]]{3,40}_(r[a-z]+)+$'", [3000, 2000]),
    ("site = from", []),
    ("site = copy_name or site = compare and blocks > 1", [28]),
    ("(site = copy_name or site = compare) and blocks <= 1", [500, 28]),
    ("thread != 1", [1400]),
    ("module != libc", [300]),
    ("module = report_shapes and bytes >= 3000", [3000]),
    ("false", []),
])
def test_leaks_that_match(where, sizes):
    result = dowse_json("leaks", shapes(), "--where", f"leak = definite and ({where})")
    assert [record["bytes"] for record in result["records"]] == sizes
    assert result["selected"]["bytes"] == sum(sizes)
    assert result["totals"]["definite"]["bytes"] == 8628


def test_sites_that_match():
    (site,) = dowse_json("top", shapes(), "--where", "blocks = 100")["sites"]
    assert functions(site)[0] == "churn"


def test_a_filter_on_kinds_shows_reachable_blocks_in_text():
    assert "50,000 bytes in 1 block" not in text("leaks", shapes()).split("\n\n", 1)[1]
    shown = text("leaks", shapes(), "--where", "leak = reachable")
    assert "50,000 bytes in 1 block still reachable" in shown


def test_a_bad_filter_is_shown_with_the_place_and_the_fields():
    result = dowse("top", shapes(), "--where", "true and sight = main")
    assert result.returncode == 2 and not result.stdout
    assert "\n  true and sight = main\n           ^\n" in result.stderr
    assert "site, module, thread" in " ".join(result.stderr.split())


@pytest.mark.parametrize("pattern, cause", [
    ("a" + "+" * 80, "more than 500 characters"), ("(a{255}){255}", "more than 500 characters"),
    ("(" * 30000, "more than 64 deep"), (r"(\b|\B|\<|\>)*{9}", "repeats an anchor")])
def test_a_pattern_that_would_take_too_long_is_refused(pattern, cause):
    assert cause in dowse("top", shapes(), "--where", f"site ~ '{pattern}'").stderr
    assert cause in dowse("run", "--children", pattern, "true").stderr


@pytest.mark.parametrize("command, where, need", [
    ("top", "size > 4k", "a heap snapshot"),
    ("top", "leak = definite", "dowse leaks"),
    ("leaks", "false and constructor = Session", "Haskell"),
    ("leaks", "age > 10s", "a tracked process"),
])
def test_a_field_without_an_answer_is_an_error(command, where, need):
    result = dowse(command, shapes(), "--where", where, "--json")
    assert result.returncode == 2 and not result.stdout
    assert need in result.stderr
