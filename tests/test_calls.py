"""`dowse calls`, and the commands that read what it counts."""

import json
import re
import resource
import signal
from collections import Counter
from pathlib import Path

import pytest
from support import DOWSE, ROOT, build, check, dowse, dowse_json, execute

SLACK = 400  # instructions around a SPIN: prologues, calls and the like


def record(*command, options=(), output="run.dowse", **more):
    return dowse("calls", "-o", output, *options, "--", *command, **more)


def rows(*options, file="run.dowse"):
    return {row["function"]: row for row in dowse_json("costs", file, *options)["functions"]}


def near(figure, expected, slack=SLACK):
    return expected <= figure <= expected + slack


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    return build("engine/flows.cpp", "-O2", "-Wl,-z,now",
                 output=tmp_path_factory.mktemp("flows") / "flows")


@pytest.fixture(scope="module")
def plain(flows):
    assert record(flows, output=flows.with_suffix(".dowse")).returncode == 0
    return flows.with_suffix(".dowse")


def read_callgrind(path, module):
    """The count of each instruction of the module, from either tool's uncompressed positions."""
    counts, names, inside, in_call = Counter(), {}, False, False
    for line in Path(path).read_text().splitlines():
        if match := re.match(r"(c?ob)=\((\d+)\) ?(.*)", line):
            name = names.setdefault(match[2], match[3])
            inside = inside if match[1] == "cob" else name == str(module)
        elif line.startswith("0x") and inside and not in_call:
            counts[int(line.split()[0], 16)] += int(line.split()[2])
        in_call = line.startswith("calls=")
    return counts


def callgrind_counts(program, *arguments):
    check("valgrind", "-q", "--tool=callgrind", "--dump-instr=yes", "--compress-pos=no",
          "--callgrind-out-file=oracle", program, *arguments)
    return read_callgrind("oracle", program)


def own_instructions(program):
    costs = dowse_json("costs", "run.dowse", "--instructions")
    return {int(row["offset"], 16): row["self"] for row in costs["instructions"]
            if row["module"] == str(program)}


def assert_counts_equal_callgrinds(program, *arguments):
    assert record(program, *arguments).returncode == 0
    # Callgrind knows only .text as a file's code, and misses the call that ends the process.
    text = re.search(r"\.text +PROGBITS +(\w+) \w+ (\w+)", check("readelf", "-SW", program))
    start, size = int(text[1], 16), int(text[2], 16)
    ours = {at: count for at, count in own_instructions(program).items() if 0 <= at - start < size}
    assert len(ours) > 20 and ours == dict(callgrind_counts(program, *arguments))


def test_same_name_gives_four_rows(case):
    program = case("same_name", "libalpha.so", "libbeta.so")
    assert record(program, cwd=program.parent, output=Path("run.dowse").resolve()).returncode == 0
    top = dowse_json("costs", "run.dowse", "--limit", 4)["functions"]
    assert [(row["function"], Path(row["file"] or row["module"]).name, row["self"], row["calls"])
            for row in top] == [
        ("plugin_run", "libbeta.so", 8000012, 1), ("plugin_run", "alpha.c", 6000012, 1),
        ("prepare", "writer.c", 4000012, 1), ("prepare", "reader.c", 2000016, 1)]
    check(DOWSE, "export", "run.dowse", "--format", "callgrind", "-o", "out")
    annotated = check("callgrind_annotate", "--auto=no", "out")
    figures = re.findall(r"^ *([\d,]+) .*:(?:prepare|plugin_run) \[", annotated, re.M)
    assert figures == ["8,000,012", "6,000,012", "4,000,012", "2,000,016"]


@pytest.mark.parametrize("compiler, flags", [
    ("g++", ["-O0"]), ("g++", ["-O2", "-no-pie"]), ("g++", ["-Os", "-fno-plt"])])
def test_each_instruction_counts_as_in_callgrind(compiler, flags):
    assert_counts_equal_callgrinds(build("engine/flows.cpp", *flags, compiler=compiler))


def test_rust_counts_as_in_callgrind():
    assert_counts_equal_callgrinds(build(ROOT / "tests/cases/inlined.rs", "-O"))


def test_rows_add_up(plain):
    total = dowse_json("costs", plain)["total"]
    for options, key in [([], "functions"), (["--inlined"], "functions"),
                         (["--by", "line"], "lines"),
                         (["--by", "module"], "modules"), (["--instructions"], "instructions")]:
        listed = dowse_json("costs", plain, *options)[key]
        assert sum(row["self"] for row in listed) == total
        assert all(row["self"] <= row.get("inclusive", total) <= total for row in listed)


def test_instructions_have_the_names_that_sym_gives(plain):
    listed = dowse_json("costs", plain, "--instructions", "--inlined")["instructions"]
    for module in {row["module"] for row in listed if row["module"].startswith("/")}:
        own = [row for row in listed if row["module"] == module]
        answers = check(DOWSE, "sym", "-e", module, "--json",
                        input="\n".join(row["offset"] for row in own)).splitlines()
        for row, answer in zip(own, map(json.loads, answers), strict=True):
            assert all(row[key] == answer["frames"][0][key] for key in ("file", "line")), row
            # That label lies within the loader's _start, which has no size.
            name = answer["frames"][0]["function"]
            assert {"_dl_start_user": "_start"}.get(name, name) in (row["function"], None), row


def test_recursion_counts_once(plain):
    found = rows("--graph", file=plain)
    fibonacci, leaf = found["fibonacci"], found["leaf"]
    assert (fibonacci["calls"], fibonacci["recursive_calls"], leaf["calls"]) == (177, 176, 90)
    assert fibonacci["inclusive"] == fibonacci["self"] + 89 * leaf["self"] // 90
    assert [(row["function"], row["calls"]) for row in leaf["callers"]] == [
        ("fibonacci", 89), ("host", 1)]
    even, odd = found["is_even"], found["is_odd"]
    assert (even["calls"], odd["calls"]) == (50001, 50001)
    assert even["inclusive"] == even["self"] + odd["self"]


@pytest.mark.parametrize("view", ["--by=line", "--instructions"])
def test_no_part_of_a_recursive_function_costs_more_than_the_whole(view):
    record(build("valgrind/mutual.c"))
    whole = rows()["array"]["inclusive"]
    listing = dowse_json("costs", "run.dowse", view, "--function", "array")
    parts = listing["lines" if view == "--by=line" else "instructions"]
    assert whole - SLACK < max(part["inclusive"] for part in parts) <= whole


def test_tail_calls(plain):
    found = rows("--graph", file=plain)
    assert {row["function"] for row in found["tail_target"]["callers"]} == {
        "tail_caller", "tail_through"}
    for name in ("tail_caller", "tail_through"):
        assert found[name]["inclusive"] == 1 + found["tail_target"]["self"] // 2


def test_calls_end_at_longjmp_and_exceptions(plain):
    found = rows(file=plain)
    assert near(found["jumper"]["inclusive"], 2000)
    assert found["thrower"]["inclusive"] < 500000
    assert found["catcher"]["inclusive"] > 4000000 + found["thrower"]["inclusive"]


def test_coroutines_count_only_while_they_run(plain):
    found = rows(file=plain)
    assert found["step"]["calls"] == 10
    assert near(found["step"]["inclusive"], 18 * 20000, 2000)
    assert near(found["coroutine"]["inclusive"], 18 * 20000, 2000)
    assert near(found["schedule"]["inclusive"], 18 * 20000 + 10 * 200000, 4000)


def test_inlined_functions(plain):
    assert "inlined" not in rows(file=plain)
    found = rows("--inlined", file=plain)
    inlined = next(row for name, row in found.items() if name and name.startswith("inlined"))
    assert inlined["inlined"] and near(inlined["self"], 14000, 9)
    assert near(inlined["inclusive"], 16000, 19)
    assert near(found["host"]["self"], 600, 9) and near(found["host"]["inclusive"], 16600, 29)


def test_fault_counts_its_instruction_once(flows):
    record(flows, "faults")
    found = rows("--graph")
    assert found["fault_early"]["self"] == found["fault_late"]["self"] == 5
    assert [(row["function"], row["calls"]) for row in found["on_fault"]["callers"]] == [(None, 2)]


with_and_without_limits = pytest.mark.parametrize(
    "before", [[], ["prlimit", "--as=4000000000"], ["prlimit", "--data=4000000000"]])


@with_and_without_limits
def test_threads_together_and_apart(flows, before):
    check(*before, DOWSE, "calls", "-o", "run.dowse", "--", flows, "threads")
    once = rows()["tail_target"]["self"] // 300
    assert near(once, 100000, 9)
    costs = dowse_json("costs", "run.dowse", "--threads", "--function", "tail_target")
    assert [(row["thread"], row["self"], row["calls"]) for row in costs["functions"]] == [
        (3, 200 * once, 200), (2, 100 * once, 100)]
    assert [thread["name"] for thread in costs["threads"]] == ["flows", "worker", "worker"]
    assert rows("--where", "thread = 2")["tail_target"]["calls"] == 100


@with_and_without_limits
def test_many_threads_lose_nothing(flows, before):
    check(*before, DOWSE, "calls", "-o", "run.dowse", "--", flows, "many-threads")
    found = rows()
    assert found["worker"]["calls"] == found["tail_target"]["calls"] == 600
    assert found["tail_target"]["inclusive"] == found["tail_target"]["self"]


def test_child_counts_from_its_fork(flows):
    record(flows, "fork")
    assert "in_child" not in rows()
    [file] = Path().glob("run.dowse.*")
    costs, child = dowse_json("costs", file), rows(file=file)
    assert near(costs["total"], 80000, 2000) and costs["process"]["exit_status"] == 7
    assert (child["main"]["inclusive"], child["main"]["calls"]) == (costs["total"], 0)


def test_counts_survive_sigkill(flows):
    assert record(flows, "kill").returncode == -signal.SIGKILL
    found = rows()
    assert near(found["die"]["self"], 1000000) and near(found["main"]["inclusive"], 1000000, 1000)


def test_recursion_deeper_than_the_shadow_stack(flows):
    limit = (256 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1])
    record(flows, "deep", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, limit))
    descend = rows()["descend"]
    assert (descend["calls"], descend["inclusive"]) == (4000001, descend["self"])


@pytest.mark.parametrize("names", [["fibonacci"], ["tail_c*"], ["step"], ["host", "catcher"]])
def test_collection_within_functions(flows, plain, names):
    whole = rows(file=plain)
    record(flows, options=[word for name in names for word in ("--collect-in", name)])
    expected = sum(whole[name.replace("*", "aller")]["inclusive"] for name in names)
    # An exception searches the modules by address, and their order differs from run to run.
    slack = 16 if "catcher" in names else 0
    assert dowse_json("costs", "run.dowse")["total"] == pytest.approx(expected, abs=slack)
    assert rows()["main"]["self"] == 0 and "between_turns" not in rows()


def test_collection_that_never_starts_is_a_warning(flows):
    result = record(flows, options=["-q", "--toggle-collect", "absent"])
    assert "no function called 'absent' was entered" in result.stderr


@pytest.mark.parametrize("tables", [[], ["-R", ".eh_frame", "-R", ".eh_frame_hdr"]])
def test_functions_in_stripped_code_are_told_apart(flows, plain, tables):
    check("strip", *tables, flows, "-o", "stripped")
    record("./stripped", "threads")
    named = rows(file=plain)["tail_target"]
    top = dowse_json("costs", "run.dowse")["functions"][0]
    assert (top["function"], top["offset"], top["calls"]) == (None, named["offset"], 300)
    assert top["self"] == named["self"] * 150
    record("./stripped", "threads", options=["--collect-in", f"stripped+{top['offset']}"])
    assert dowse_json("costs", "run.dowse")["total"] == top["self"]


def test_text(plain):
    assert re.search(r"4,000,0\d\d +\d+% .* 1  catcher  flows.cpp:\d+",
                     check(DOWSE, "report", plain))
    graph = check(DOWSE, "costs", plain, "--function", "leaf")
    assert re.search(r"89    <- fibonacci", graph)
    source = check(DOWSE, "costs", plain, "--function", "tail_target", "--source")
    assert re.search(r"200,00\d +\d+ \|     SPIN\(50000\);", source)
    listed = check(DOWSE, "costs", plain, "--function", "tail_target", "--instructions")
    assert re.search(r"100,000 .* 0x\w+ +\+0x\w+ +tail_target", listed)


def test_export_keeps_every_count(flows, plain):
    check(DOWSE, "export", plain, "--format", "callgrind", "-o", "out")
    Path("run.dowse").symlink_to(plain)
    assert dict(read_callgrind("out", flows)) == own_instructions(flows)
    annotated = execute("callgrind_annotate", "--inclusive=yes", "--threshold=100", "out")
    assert annotated.stderr == ""
    assert re.search(f"{rows()['fibonacci']['inclusive']:,} .*:fibonacci", annotated.stdout)


def test_diff_fails_on_a_regression():
    for name, rounds in (("old", 1000000), ("new", 1100000)):
        Path("spin.c").write_text(f'#include "support.h"\nvoid {name}(void) {{}}\n'
                                  f"int main(void) {{ {name}(); SPIN({rounds}); }}")
        record(build(Path("spin.c").resolve(), output=name), output=f"{name}.dowse")
    own = ["old.dowse", "new.dowse", "--where", "site = main or site = old or site = new"]
    changes = dowse_json("diff", *own)
    assert changes["change"] == 200000
    assert [(row["function"], row["change"]) for row in changes["functions"]][0] == ("main", 200000)
    assert {row["function"] for row in changes["functions"]} == {"main", "old", "new"}
    failed = dowse("diff", *own, "--fail-above", "9.9%")
    assert failed.returncode == 1 and "rose by 10.00%" in failed.stderr
    assert re.search(r"\+200,000 +2,000,\d+ +2,200,\d+ +main", failed.stdout)
    assert dowse("diff", *own, "--fail-above", "10.1").returncode == 0
    assert dowse("diff", "new.dowse", "old.dowse", "--fail-above", "0").returncode == 0
    assert dowse("diff", *own, "--fail-above", "much").returncode == 2


def test_wrong_requests_are_explained(plain):
    check(DOWSE, "run", "-q", "-o", "heap.dowse", "true")
    for command in (["costs", "heap.dowse"], ["diff", "heap.dowse", plain],
                    ["export", "heap.dowse", "--format", "callgrind"]):
        result = dowse(*command)
        assert result.returncode == 1 and "no instruction counts" in result.stderr
    assert "no function called 'absent'" in dowse("costs", plain, "--function", "absent").stderr
    assert dowse("costs", plain, "--where", "size > 1").returncode == 2
    assert dowse("costs", plain, "--graph", "--by", "line").returncode == 2


@pytest.mark.parametrize("options", [[], ["--collect-in", "fibonacci"]])
def test_the_loaders_start_leads_to_the_programs(flows, options):
    record(flows, options=options)
    graph = dowse_json("costs", "run.dowse", "--graph")["functions"]
    (own,) = (row for row in graph if (row["function"], row["module"]) == ("_start", str(flows)))
    (caller,) = own["callers"]
    (root,) = (row for row in graph if row["module"] == caller["module"] and
               row["inclusive"] == max(row["inclusive"] for row in graph))
    assert (caller["module"], caller["offset"]) == (root["module"], root["offset"])
    assert root["inclusive"] == root["self"] + sum(row["inclusive"] for row in root["callees"])
