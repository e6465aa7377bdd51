"""why, holders, census, diff, explore and leaks, on snapshots whose answers are known."""

import os
import pty
import shlex
import subprocess
from pathlib import Path

import pytest
from snapshots import census, paths, ready, snapshot
from support import DOWSE, PROGRAMS, build, check, dowse, dowse_json


def take(program, name, *arguments, options=()):
    with ready(program, *arguments) as process:
        return Path(snapshot(process.pid, *options, name=name)).resolve()


def run_to_exit(program, name):
    check(DOWSE, "run", "-q", "--snapshot", "exit", "-o", name, "--", program)
    return name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("questions")


@pytest.fixture(scope="module")
def program(folder):
    return build("graph_shapes.c", output=folder / "shapes")


@pytest.fixture(scope="module")
def tracked(folder, program):
    return run_to_exit(program, folder / "tracked.dowse")


@pytest.fixture(scope="module")
def untracked(folder, program):
    return take(program, folder / "untracked.dowse", options=["--contents"])


def holders(recording, *options):
    return {row["name"]: row for row in dowse_json("holders", recording, *options)["holders"]}


def amount(size, blocks):
    return {"bytes": size, "blocks": blocks}


@pytest.mark.parametrize("size, expected", [
    (1000, {"g_tree(->left|->right)*->leaf": 127}),
    (1500, {"g_small->right->leaf": 1}),
    (2000, {"g_queue->head(->after)*->text": 50, "g_queue->tail(->before)*->text": 50}),
    (3000, {"g_folder(->children[i])*->name": 156}),
    (700, {"g_payloads[i]": 40}),
])
def test_lists_and_trees_fold(tracked, untracked, size, expected):
    assert paths(tracked, f"size = {size}") == paths(untracked, f"size = {size}") == expected


def test_without_types_paths_have_offsets_and_sites():
    program = build("graph_shapes.c", "-g0")
    recording = run_to_exit(program, "it.dowse")
    assert paths(recording, "size = 1000") == {"g_tree([+0]|[+8])*[+16]": 127}
    assert paths(recording, "size = 3000") == {"g_folder([+0][i])*[+8]": 156}
    steps = dowse_json("why", recording, "size = 4000")["paths"][0]["steps"]
    assert [(step["edge"], step["label"]) for step in steps] == [
        ("g_first", "g_first"), ("", "block from make_pairs"), ("[+0]", "block from make_pairs")]


def test_an_example_is_a_real_path_and_any_address_within_finds_its_object(tracked):
    steps = dowse_json("why", tracked, "size = 1500")["paths"][0]["steps"]
    assert "".join(step["edge"] for step in steps) == "g_small->right->leaf"
    assert [step["size"] for step in steps[1:]] == [24, 24, 1500]
    assert steps[1]["label"] == "struct tree" and "graph_shapes.c:" in steps[1]["src"]
    assert paths(tracked, hex(int(steps[-1]["address"], 16) + 1499)) == {"g_small->right->leaf": 1}


def test_from_takes_a_root_or_a_filter(tracked):
    def found(wanted, start):
        answer = dowse_json("why", tracked, wanted, "--from", start)
        return [path["text"] for path in answer["paths"]], answer["unreached"]["blocks"]

    assert found("size = 60000", "g_second") == (["g_second->common"], 0)
    assert found("size = 4000..5000", "g_first") == (["g_first->own"], 1)
    assert found("size = 4000", "type = pair") == (["(struct pair)->own"], 0)
    assert found("size = 9000", "leak = definite") == (["(block from lose_chain)[+0]"], 0)
    assert "no root" in dowse("why", tracked, "true", "--from", "g_nothing").stderr


def test_lost_objects_have_no_path(tracked):
    answer = dowse_json("why", tracked, "site = lose_chain")
    assert (answer["paths"], answer["unreached"]) == ([], amount(17000, 2))


def test_holders_retain_what_is_theirs_alone(tracked):
    found = holders(tracked)
    assert found["g_first"]["retained"] == amount(4016, 2)
    assert found["g_second"]["retained"] == amount(5016, 2)
    assert found["g_first + g_second"]["retained"] == amount(60000, 1)
    assert found["g_first + g_second"]["shared_by"] == ["g_first", "g_second"]
    assert found["(lost)"]["retained"] == amount(17000, 2)
    (queue,) = found["g_queue"]["children"]
    (items,) = queue["children"]
    assert (items["name"], items["own"]) == ("g_queue->head", amount(2400, 100))
    assert items["retained"] == amount(202400, 200)
    assert list(holders(tracked, "--where", "size = 2000")) == ["g_queue"]
    assert len(holders(tracked, "--limit", "2")) == 2
    assert paths(tracked, "retained = 202416") == {"g_queue": 1}


def test_a_census_by_one_key_or_two(tracked):
    assert census(tracked, "site")["make_folder"] == (343, 156 * 3016 + 31 * 40)
    assert census(tracked, "type", "--where", "holder = g_tree") == {
        "char[]": (127, 127000), "struct tree": (127, 127 * 24)}
    rows = dowse_json("census", tracked, "--by", "type,holder", "--where", "type = tree")["rows"]
    assert [(row["second_key"], row["count"]) for row in rows] == [("g_tree", 127), ("g_small", 3)]


@pytest.mark.parametrize("key", "size address retained holder leak site module thread src type "
                                "era age".split())
def test_every_key_counts_every_object_once(tracked, key):
    answer = dowse_json("census", tracked, "--by", key)
    rows = answer["rows"]
    assert amount(sum(row["bytes"] for row in rows), sum(row["count"] for row in rows)) == \
        answer["snapshot"]["live"]


@pytest.mark.parametrize("wanted, needs", [
    ("site = main", "dowse run"), ("era = 0", "dowse run"), ("age > 1s", "dowse run"),
    ("constructor = Bin", "Haskell"), ("bytes > 1", "'size'"), ("sise = 1", "A field is size")])
def test_a_question_that_cannot_be_answered_says_what_it_needs(untracked, wanted, needs):
    result = dowse("why", untracked, wanted)
    assert result.returncode == 2 and needs in result.stderr and not result.stdout


def test_leaks_of_a_snapshot(tracked, untracked):
    answer = dowse_json("leaks", untracked, "--kinds", "definite,indirect")
    assert answer["sizes"] == "usable"
    assert [(record["kind"], record["bytes"]) for record in answer["records"]] == [
        ("indirect", 9000), ("definite", 8008)]
    (record,) = dowse_json("leaks", tracked, "--where", "size = 9000")["records"]
    assert (record["kind"], record["stack"][1]["function"]) == ("indirect", "lose_chain")
    assert dowse_json("report", untracked)["leaks"]["definite"] == amount(8008, 1)


def test_diff_matches_names_across_a_rebuild(tracked):
    Path("moved.c").write_text("\n" * 7 + (PROGRAMS / "graph_shapes.c").read_text())
    rebuilt = run_to_exit(build(Path("moved.c").resolve(), "-DPAYLOADS=90"), "new.dowse")
    for options, key in [([], "make_payloads"), (["--by", "type"], "char[]"),
                         (["--by", "holder"], "g_payloads"),
                         (["--measure", "total"], "make_payloads")]:
        rows = dowse_json("diff", tracked, rebuilt, *options)["rows"]
        assert [(row["key"], row["count"], row["bytes"]) for row in rows] == [(key, 50, 35000)]
    assert dowse_json("diff", rebuilt, tracked)["rows"][0]["bytes"] == -35000


def test_diff_keeps_functions_of_one_name_apart(case, tracked):
    check(DOWSE, "run", "-q", "-o", "same.dowse", "--",
          case("same_name", "libalpha.so", "libbeta.so"))
    rows = dowse_json("diff", tracked, "same.dowse")["rows"]
    assert {row["detail"]: row["bytes"] for row in rows if row["key"] == "prepare"} == {
        "reader.c": 1111, "writer.c": 2222}


def test_a_snapshot_is_chosen_by_number_or_cause(tracked, program):
    assert paths(f"{tracked}@1", "size = 4000") == paths(f"{tracked}@exit", "size = 4000") != {}
    assert "no snapshot '2': it has 1" in dowse("holders", tracked, "--snapshot", "2").stderr
    check(DOWSE, "run", "-q", "-o", "plain.dowse", "--", program)
    assert "--snapshot exit" in dowse("why", "plain.dowse", "true").stderr


@pytest.mark.parametrize("command", ["holders", "census", "report", "leaks", "duplicates"])
def test_the_offered_next_command_works(untracked, command):
    offered = shlex.split(check(DOWSE, command, untracked).splitlines()[-1].split(": dowse ")[1])
    assert "matches." not in check(DOWSE, *offered)


def test_duplicates_among_malloc_blocks(untracked):
    rows = dowse_json("duplicates", untracked, "--where", "size = 700")["duplicates"]
    assert [(row["text"], row["copies"]) for row in rows] == [
        ("the same words", 30), ("other words", 10)]


def test_explore_follows_a_script_as_an_editor_saves_it(untracked):
    script = "\ufeffg_first\r\n\r\n1\r\nIN\r\nup\r\nback\r\nretains type\r\nfind size = 700\r\n" \
             "1\r\ndata\r\nwhy\r\n"
    text = check(DOWSE, "explore", untracked, input=script)
    assert "Its holder is g_first + g_second." in text
    assert text.count("->common  struct pair") == 2
    assert "the same words" in text and "g_payloads[i]: 1 block" in text
    result = dowse("explore", untracked, input="in\n99\nnonsense\n0x1\nfind size <\n")
    assert result.returncode == 1 and result.stderr.count("dowse: ") == 5


def test_explore_completes_and_remembers_on_a_terminal(untracked):
    ours, theirs = pty.openpty()
    with subprocess.Popen([DOWSE, "explore", untracked], stdin=theirs, stdout=theirs,
                          env={**os.environ, "TERM": "xterm", "NO_COLOR": "1"}) as process:
        os.close(theirs)

        def answer(keys, last_words):
            os.write(ours, keys)
            text = b""
            while b"dowse> " not in text.partition(last_words)[2]:
                text += os.read(ours, 65536)
            return text

        answer(b"", b"Tab completes")
        assert b"struct queue" in answer(b"g_qu\t\n", b"Its holder")
        assert b"struct queue" in answer(b"\x10\n", b"Its holder")
        os.write(ours, b"quit\n")
        assert process.wait(timeout=60) == 0
    os.close(ours)


def test_a_list_of_ten_million_nodes_is_one_short_path(program):
    recording = take(program, "long.dowse", 10_000_000)
    assert paths(recording, "type = link") == {"g_list(->next)*": 10_000_000}
    (path,) = dowse_json("why", recording, "type = link and retained = 24")["paths"]
    assert (path["text"], path["objects"]) == ("g_list(->next)*", 1)
    assert sum(1 + step.get("skipped", 0) for step in path["steps"][1:]) == 10_000_000
    assert len(path["steps"]) < 100
    recording.unlink()


def test_haskell_paths_and_thunk_chains(case):
    recording = take(case("SpaceLeak-g"), "it.dowse")
    ((text, count),) = paths(recording, "constructor = Session").items()
    assert text.endswith(" -> IORef -> (Bin)* -> Main.Session") and count == 5000
    chain = dowse_json("thunks", recording)["chains"][0]
    assert (chain["length"], chain["bytes"]) == (100_000, 2_400_000)
    assert chain["src"].endswith("SpaceLeak.hs:20")
    assert census(recording, "closure", "--where", "src = SpaceLeak.hs:20") == {
        "THUNK_1_0": (100_000, 2_400_000)}
    assert "A chain of 100,000 thunks" in check(DOWSE, "report", recording)
    for wanted, flag in [("cc = main", "-prof"), ("era = 1", "-he"), ("biography = used", "-hb")]:
        result = dowse("why", recording, wanted)
        assert result.returncode == 2 and flag in result.stderr


def test_haskell_duplicates_and_pinned_blocks():
    check("ghc", "-v0", "-O", "-outputdir", ".", PROGRAMS / "GraphWaste.hs", "-o", "waste")
    recording = take("./waste", "it.dowse")
    rows = dowse_json("duplicates", recording)["duplicates"]
    # The strings share their last cell.
    assert {(200, 5016), (300, 49 * 24), (500, 40)} <= {(r["copies"], r["bytes"]) for r in rows}
    pinned = dowse_json("pinned", recording)
    assert 490 <= pinned["bands"][0]["blocks"]["blocks"] <= 510
    assert "(:)*" in pinned["paths"][0]["text"] and pinned["paths"][0]["objects"] >= 490
