"""Makes recordings with `dowse run`, and picks figures out of them."""

import contextlib
import subprocess
import time
from pathlib import Path

from support import DOWSE, ROOT, build, check, dowse, dowse_json, shared

MODES = ["run", "check", "usage"]  # those that watch the heap


def record(*command, name="it.dowse"):
    dowse("run", "-q", "-o", name, "--", *command)
    return Path(name).resolve()


@shared
def shapes():
    """A recording of report_shapes.c, made once and never changed."""
    return record(build("report_shapes.c"), name="shapes.dowse")


def text(*arguments, **options):
    return check(DOWSE, *arguments, **options)


def functions(row):
    return [frame["function"] for frame in row["stack"]]


def amount(bytes, blocks):
    return {"bytes": bytes, "blocks": blocks}


def leaks(recording, *kinds):
    """The records of the given kinds; by default, of all that are lost."""
    records = dowse_json("leaks", recording)["records"]
    return [r for r in records if r["kind"] in (kinds or ("definite", "indirect", "possible"))]


def site_total(recording, function, field="total"):
    """The sum over the sites whose innermost frame is the function."""
    rows = [s[field] for s in dowse_json("top", recording)["sites"] if functions(s)[0] == function]
    return amount(sum(row["bytes"] for row in rows), sum(row["blocks"] for row in rows))


@contextlib.contextmanager
def waiting(*command, options=("-o", "it.dowse"), **popen_options):
    """A program under `dowse run`, once it has printed "ready". It goes on when its input ends."""
    with subprocess.Popen(
            [DOWSE, "run", *options, "--", *command], stdin=subprocess.PIPE, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen_options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@shared
def service(*flags):
    return build("run_service.c", "-O2", "-rdynamic", f"-I{ROOT}/include", *flags,
                 output="service" + "".join(flags))


@shared
def hostile_names():
    """A recording of html_names.c, which has symbols but no DWARF to name its functions."""
    return record(build("html_names.c", "-g0"), "<b>#1\n", name="names.dowse")


@shared
def phases():
    return record(build("html_phases.c"), name="phases.dowse")


def heap_profile(name="it.hp", scale=1):
    """A GHC heap profile in which `Bin` grows and `THUNK` comes and goes."""
    censuses = [{"Bin": 1000, "THUNK": 500}, {"Bin": 3000, "THUNK": 6000}, {"Bin": 4000}]
    lines = ['JOB "prog"', 'DATE "Mon Jan  1 00:00 2024"', 'SAMPLE_UNIT "seconds"',
             'VALUE_UNIT "bytes"']
    for second, bands in enumerate(censuses, 1):
        lines += [f"BEGIN_SAMPLE {second}.0", *(f"{k}\t{v * scale}" for k, v in bands.items()),
                  f"END_SAMPLE {second}.0"]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


@shared
def mistakes(*flags):
    return build("check/mistakes.c", "-O2", "-fno-builtin", "-w", *flags,
                 output="mistakes" + "".join(flags).replace("/", "_"))


@shared
def waste():
    return build("check/waste.c", "-O1", "-fno-builtin")
