"""GHC's .hp files and eventlogs: read whole and cut short, and .hp written."""

import re
import struct
from collections import Counter
from pathlib import Path

import pytest
from recorded import shapes, text
from support import PROGRAMS, check, dowse, dowse_json, shared

KEYS = {"c": "cc", "m": "module", "d": "constructor", "y": "type", "r": "holder",
        "b": "biography", "T": "type"}


@shared
def program():
    check("ghc", "-v0", "-O", "-prof", "-fprof-auto", "-eventlog", "-rtsopts", "-outputdir", ".",
          PROGRAMS / "HeapShapes.hs", "-o", "shapes")
    return Path("shapes").resolve()


@shared
def profile(*flags):
    """The .hp file and the eventlog of one run."""
    check(program(), 'a "word"', "+RTS", *flags, "-i0", "-A16m", "-l")
    name = "".join(flags)[1:]
    return [Path(f"shapes.{suffix}").rename(f"{name}.{suffix}").resolve()
            for suffix in ("hp", "eventlog")]


def samples_in(content):
    """The whole samples that have bands, each as bytes by label."""
    samples = []
    for body in re.findall(r"^BEGIN_SAMPLE \S+\n((?:.*\t\d+\n)+)END_SAMPLE", content, re.M):
        samples.append(Counter())
        for line in body.splitlines():
            label, size = line.split("\t")
            samples[-1] += {label: int(size)}
    return samples


def census(operand, *options):
    return {row["key"]: row["bytes"] for row in dowse_json("census", operand, *options)["rows"]}


def exported(path, *options):
    return samples_in(text("export", path, "--format", "hp", *options))


@pytest.mark.parametrize("letter", KEYS)
def test_every_breakdown_in_both_files(letter):
    hp, eventlog = profile(f"-h{letter}")
    samples = samples_in(hp.read_text())
    assert len(samples) >= 4
    for number, sample in enumerate(samples, 1):
        assert census(f"{hp}@{number}", "--by", KEYS[letter]) == sample
        logged = census(f"{eventlog}@{number}")
        if letter == "c":
            assert sorted(logged.values()) == sorted(sample.values())
        else:
            assert logged == sample
    assert exported(hp) == samples
    for path in hp, eventlog:
        report = dowse_json("report", path)
        assert not report["warnings"] and 'a "word"' in " ".join(report["process"]["arguments"])


def test_labels_give_further_keys():
    hp, _ = profile("-hT")
    assert census(f"{hp}@4", "--by", "constructor")["Main.Entry"] == 8000 * 24
    growth = dowse_json("diff", f"{hp}@1", f"{hp}@4", "--by", "constructor")["rows"]
    assert {row["key"]: row["bytes"] for row in growth}["Main.Entry"] == 6000 * 24
    _, eventlog = profile("-hc")
    assert census(f"{eventlog}@4", "--by", "module") == samples_in(
        profile("-hm")[0].read_text())[3]
    assert any(key.endswith("Main.grow/Main.main") for key in census(f"{eventlog}@4"))


def test_a_restricted_profile_says_so():
    for path in profile("-hy", "-hmMain"):
        assert dowse_json("report", path)["warnings"] == [
            "GHC counted only the part of the heap that matches -hmMain."]


def read_cut(data, size):
    """The samples in the first bytes of a file, once dowse has said where it ends."""
    Path("cut").write_bytes(data[:size])
    result = dowse("export", "cut", "--format", "hp")
    assert f"cut short at byte {size}" in result.stderr
    samples = samples_in(result.stdout)
    assert result.returncode == (0 if samples else 1)
    return samples


def test_a_hp_file_cut_at_any_byte():
    data = profile("-hm")[0].read_bytes()
    for size in range(1, data.rindex(b"END_SAMPLE") + len("END_SAMPLE")):
        assert read_cut(data, size) == samples_in(data[:size].decode())


def test_an_eventlog_cut_anywhere():
    hp, eventlog = profile("-hm")
    samples, data = samples_in(hp.read_text()), eventlog.read_bytes()
    # An end of a sample is event 165, a time of under 2 ** 40 ns, and era 0.
    ends = [found.end() for found in re.finditer(rb"\0\xa5\0\0\0.{5}\0{8}", data, re.S)]
    assert len(ends) == len(samples)
    for size in [*range(1, len(data), 211), *range(ends[0] - 40, ends[1] + 20), len(data) - 1]:
        assert read_cut(data, size) == samples[:sum(end <= size for end in ends)]
    Path("spoiled").write_bytes(data[:ends[1]] + b"\x77\x77" + data[ends[1] + 2:])
    assert exported("spoiled") == samples[:2]
    assert f"damaged at byte {ends[1]}" in text("report", "spoiled")


def eventlog_of(sizes, events):
    """The events, each a type, a payload and the size that it claims beyond that."""
    log = b"hdrbhetb"
    for number, size in sizes.items():
        log += b"etb\0" + struct.pack(">HhII", number, size, 0, 0) + b"ete\0"
    log += b"hetehdredatb"
    for time, (number, payload, excess) in enumerate(events):
        log += struct.pack(">HQ", number, time * 10 ** 9)
        log += (struct.pack(">H", len(payload) + excess) if sizes[number] < 0 else b"") + payload
    return log + b"\xff\xff"


@pytest.mark.parametrize("excess", [0, 1])
def test_info_tables_are_named_and_old_samples_have_no_end(excess):
    """GHC 9.6 and 9.10 overstate the size of an info table's event; 8.2 ends no sample."""
    def sample(size):
        return [(162, bytes(8), 0), (164, struct.pack(">BQ", 0, size) + b"0x4010\0", 0)]

    table = struct.pack(">Q", 0x4010) + b"sat_info\x0015\0Int\0go\0Main\0Main.hs:3:1\0"
    log = eventlog_of({160: -1, 162: 8, 164: -1, 169: -1, 999: 3}, [
        (160, struct.pack(">BQI", 0, 0, 8) + bytes(7), 0), *sample(24), (999, b"new", 0),
        (169, table, excess), *sample(48)])
    Path("it").write_bytes(log)
    assert exported("it") == [{"sat_info": 24}, {"sat_info": 48}]
    assert census("it", "--by", "src") == {"Main.hs:3:1": 48}
    assert read_cut(log, len(log) - 2) == [{"sat_info": 24}]


@pytest.mark.parametrize("respell", [
    lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    lambda s: "Last night's run\n\n" + s.replace("\n", "  \n\n").replace("\t", "   ").rstrip(),
    lambda s: re.sub(r"(SAMPLE \d+)\.", r"\1,", s).replace("BEGIN_", "MARK 0.5\nbegin_"),
    lambda s: s.replace(" +RTS", "\nmore +RTS", 1) + "\0" * 100,
])
def test_other_spellings_read_the_same(respell):
    content = profile("-hy")[0].read_text()
    Path("it.hp").write_bytes(respell(content).encode())
    assert exported("it.hp") == samples_in(content)
    assert not dowse_json("report", "it.hp")["warnings"]


@pytest.mark.parametrize("old, new, cause", [
    ('"bytes"', '"words"', 'it.hp:4: the unit must be "bytes"'),
    ("\t", "\tx", "it.hp:8: expected a label and a whole number"),
    ("END_SAMPLE 0.000000\n", "", "it.hp:6: expected END_SAMPLE"),
])
def test_a_bad_line_is_named(old, new, cause):
    Path("it.hp").write_text(profile("-hy")[0].read_text().replace(old, new, 1))
    result = dowse("report", "it.hp")
    assert result.returncode == 1 and cause in result.stderr


def test_questions_that_a_profile_cannot_answer():
    hp, _ = profile("-hT")
    for command in ["top"], ["leaks"], ["holders"]:
        result = dowse(command[0], hp, *command[1:])
        assert result.returncode == 1 and "is a GHC heap profile" in result.stderr
    assert "cannot be added up" in dowse("merge", "-o", "all.dowse", hp).stderr
    assert "only by type" in dowse("export", hp, "--format", "hp", "--by", "cc").stderr
    check(program(), "+RTS", "-l")
    assert "without a heap profile" in dowse("report", "shapes.eventlog").stderr
    check(program(), "+RTS", "-hT", "-i100")
    assert "before its first census" in dowse("report", "shapes.hp").stderr


def test_hp2ps_draws_what_is_exported():
    awkward = profile("-hm")[0].read_text().replace("\nMain\t", '\n3 "odd" words\t')
    Path("awkward.hp").write_text(awkward)
    for source, label in ((profile("-hT")[1], "Main.Entry"), ("awkward.hp", '_3_"odd"_words'),
                          (shapes(), "malloc")):
        text("export", source, "--format", "hp", "-o", "out.hp")
        check("hp2ps", "out.hp")
        assert label in Path("out.ps").read_text()
