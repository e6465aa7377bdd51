"""Each process of a run gets a recording of its own; and what `dowse run` says when it cannot."""

import os
import shutil
from pathlib import Path

import pytest
from recorded import amount, leaks, record, site_total
from support import BUILD, DOWSE, PROGRAMS, build, check, dowse, dowse_json, execute


def reports():
    return [dowse_json("report", path) for path in sorted(Path().glob("it.dowse*"))]


def by_program():
    return {os.path.basename(r["process"]["arguments"][0]): r for r in reports()}


def test_a_pipeline():
    script = f"{build('run_endings.c')} return | sort | wc -l"
    result = dowse("run", "-o", "it.dowse", "sh", "-c", script)
    found = by_program()
    assert (result.stdout, len(reports())) == ("0\n", 4)
    assert found["run_endings"]["leaks"]["definite"] == amount(100, 1)
    assert found["run_endings"]["process"]["exit_status"] == 3
    for name in "run_endings", "sort", "wc":
        process = found[name]["process"]
        assert process["parent_pid"] == found["sh"]["process"]["pid"]
        assert Path(f"it.dowse.{process['pid']}").exists()
    assert f"it.dowse.{found['run_endings']['process']['pid']}" in result.stderr


def test_a_compiler_driver():
    Path("a.cpp").write_text("int main() {}\n")
    record("g++", "a.cpp")
    found = by_program()
    assert set(found) == {"g++", "cc1plus", "as", "collect2", "ld"}
    assert all(report["total"]["blocks"] > 10 and report["leaks"] for report in found.values())
    assert execute("./a.out").returncode == 0


def test_a_forked_child_never_disturbs_its_parent():
    script = ("import os\nbefore = bytes(1_000_001)\nif os.fork():\n os.wait()\n"
              " parent = bytearray(2_000_001)\nelse:\n del before\n child = bytearray(3_000_001)\n")
    record("/usr/bin/python3", "-c", script)
    parent, child = sorted(Path().glob("it.dowse*"))

    def megabytes(path):
        sizes = [site["total"]["bytes"] for site in dowse_json("top", path)["sites"]]
        return sorted(size // 10**6 for size in sizes if size > 10**6 and size % 10**6 < 100)

    assert (megabytes(parent), megabytes(child)) == ([1, 2], [1, 3])
    assert dowse_json("top", child)["inherited"]["bytes"] > 10**6
    assert all(row["bytes"] < 1000 for row in leaks(child, "definite"))


@pytest.mark.parametrize("others", ["alone", "idle", "busy"])
@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_child_counts_exactly_what_it_inherits_of_a_large_heap(mode, others):
    """The leak check's sums come from the table of blocks, and the rest from the counters."""
    children = check(DOWSE, mode, "-q", "-o", "it.dowse", build("run_inherit.c", "-O1"), others, 7)
    assert len(children.split()) == 7
    for earlier, pid in enumerate(children.split()):
        child = f"it.dowse.{pid}"
        report = dowse_json("report", child)
        kinds = [report["leaks"][k] for k in ("definite", "indirect", "possible", "reachable")]
        found = amount(sum(k["bytes"] for k in kinds), sum(k["blocks"] for k in kinds))
        assert report["inherited"] == report["total"] == found
        kept, last = 60000 if others == "alone" else 59000, min(earlier + 1, 5)
        assert site_total(child, "keep", "end") == amount(40 * kept, kept)
        assert site_total(child, "keep_last", "end") == amount(7 * last, last)


def test_names_of_recordings():
    dowse("run", "-q", "/bin/true")
    dowse("run", "-o", "%q{RANK}.%p.100%%", "true", env=os.environ | {"RANK": "seven"})
    by_rank, default = sorted(Path().iterdir())
    assert default.name == f"true.{dowse_json('report', default)['process']['pid']}.dowse"
    assert by_rank.name == f"seven.{dowse_json('report', by_rank)['process']['pid']}.100%"


@pytest.mark.parametrize("options, program, status, message", [
    ([], "no-such-program", 127, "cannot run no-such-program: No such file or directory"),
    ([], "/etc/passwd", 126, "cannot run /etc/passwd: Permission denied"),
    (["-o", "no/folder/x"], "echo", 1, "cannot write no/folder/x: No such file or directory"),
    (["-o", "."], "echo", 1, "cannot write .: Is a directory"),
    (["-o", "%q{NOT_SET}"], "echo", 1, "the environment has no variable NOT_SET"),
    (["-o", "50%"], "echo", 1, "only %p"),
])
def test_one_clear_message_before_the_program_starts(options, program, status, message):
    result = dowse("run", *options, program)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr and not list(Path().iterdir())


def test_a_full_disk_keeps_the_summary():
    result = dowse("run", "-o", "/dev/full", build("run_endings.c"), "return")
    assert "cannot write /dev/full: No space left on device" in result.stderr
    assert "100 bytes in 1 block definitely lost" in result.stderr


def test_no_room_for_the_counters():
    if execute("unshare", "-rm", "true").returncode:
        pytest.skip("this user cannot mount a small filesystem")
    Path("small").mkdir()
    result = execute(
        "unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=200k none small && exec "$@"', "sh",
        DOWSE, "run", "-o", "it.dowse", "/usr/bin/python3", "-c", "print(6 * 7)",
        env=os.environ | {"DOWSE_TMPDIR": "small", "PYTHONMALLOC": "malloc"})
    assert (result.returncode, result.stdout) == (0, "42\n")
    assert "small is full" in " ".join(result.stderr.split())
    assert dowse_json("top", "it.dowse")["total"]["blocks"] > 0


def warning_of(*command):
    result = dowse("run", "-q", "-o", "it.dowse", *command)
    report = dowse_json("top", "it.dowse")
    assert report["unchecked"]
    assert result.stderr.splitlines() == [f"Warning: {text}" for text in report["warnings"]]
    return result.stderr


@pytest.mark.parametrize("before", [[], ["env"]])
def test_a_stripped_static_program_gets_a_warning(before):
    program = build("run_endings.c", "-static", "-s")
    assert "run_endings: it is statically linked" in warning_of(*before, program, "return")
    assert dowse_json("leaks", "it.dowse")["totals"] is None


def test_a_set_user_id_program_gets_a_warning():
    if os.getuid() != 0:
        pytest.skip("only root can give a file away")
    program = build("run_endings.c")
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("this filesystem ignores set-user-ID")
    assert "it is set-user-ID" in warning_of(program, "return")


def test_a_malloc_of_the_programs_own_is_recorded():
    result = dowse("run", "-q", "-o", "it.dowse", build("run_own_malloc.c", "-fno-builtin"))
    assert (result.stdout, result.stderr) == ("done\n", "")
    sites = dowse_json("top", "it.dowse")["sites"]
    assert {"bytes": len("done") + 1, "blocks": 1} in [site["end"] for site in sites]


def test_dowse_in_a_folder_with_a_space():
    Path("my tools").mkdir()
    for name in "dowse", "libdowse-tracker.so":
        shutil.copy(BUILD / name, "my tools")
    execute("my tools/dowse", "run", "-o", "it.dowse", "env", "-i",
            build(PROGRAMS / "run_endings.c"), "return")
    assert [r["bytes"] for r in leaks("it.dowse")] == [100]
