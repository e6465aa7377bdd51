"""Every released option is still taken and still in the help, and values are read alike."""

import re

import pytest
from support import dowse

# Scripts rely on these. Add to the list at a release, and never take from it.
RELEASED = {
    "advice": "--json --process=1 --all-frames --limit=1",
    "calls": "-o1 --output=1 -q --quiet --debug-dir=1 --wait --collect-in=1 --toggle-collect=1",
    "census": "--json --process=1 --all-frames --snapshot=1 --limit=1 --where=true --by=line "
              "--depth=1",
    "check": "-o1 --output=1 -q --quiet --depth=1 --error-exitcode=1 --errors-for-leak-kinds=all "
             "--keep-leftovers --debug-dir=1 --children=1 --suppressions=/dev/null "
             "--gen-suppressions --gen-suppressions=all --snapshot=1 --contents --wait "
             "--red-zone=1 --quarantine=1 --stop-on-error --partial-loads-ok",
    "costs": "--json --process=1 --all-frames --by=line --depth=1 --where=true --limit=1 "
             "--sort=self --function=1 --graph --source --instructions --inlined --threads",
    "demangle": "--explain --haskell",
    "diff": "--json --process=1 --all-frames --where=true --by=line --measure=peak "
            "--fail-above=1 --depth=1 --limit=1",
    "duplicates": "--json --process=1 --all-frames --snapshot=1 --limit=1 --where=true",
    "errors": "--json --process=1 --all-frames --limit=1",
    "explore": "--all-frames --limit=1 --snapshot=1",
    "export": "--format=dhat --measure=peak --by=line --process=1 -o1 --output=1",
    "holders": "--json --process=1 --all-frames --snapshot=1 --limit=1 --where=true --depth=1",
    "html": "-o1 --output=1 --no-source",
    "leaks": "--json --process=1 --all-frames --by=line --depth=1 --where=true --limit=1 "
             "--snapshot=1 --sort=bytes --kinds=all --suppressions=/dev/null --no-suppressions "
             "--gen-suppressions",
    "merge": "-o1 --output=1 -q --quiet",
    "pinned": "--json --process=1 --all-frames --snapshot=1 --limit=1",
    "recover": "-o1 --output=1",
    "report": "--json --process=1 --all-frames --snapshot=1",
    "run": "-o1 --output=1 -q --quiet --depth=1 --error-exitcode=1 --errors-for-leak-kinds=all "
           "--keep-leftovers --debug-dir=1 --children=1 --suppressions=/dev/null "
           "--gen-suppressions --gen-suppressions=all --snapshot=1 --contents --wait --sample=1 "
           "--export-every=1",
    "snapshot": "-o1 --output=1 -q --quiet --contents --sysroot=1 --debug-dir=1",
    "sym": "-e1 --exe=1 -p1 --pid=1 --core=1 --map=1 --base=1 --perf-map=1 --debug-dir=1 "
           "--sysroot=1 --name=1 --annotate --json",
    "thunks": "--json --process=1 --all-frames --snapshot=1 --limit=1",
    "top": "--json --process=1 --all-frames --by=line --depth=1 --where=true --limit=1 "
           "--sort=peak --tree --mappings --pools --copies --only=all --threshold=1 --once",
    "usage": "-o1 --output=1 -q --quiet --depth=1 --error-exitcode=1 --errors-for-leak-kinds=all "
             "--keep-leftovers --debug-dir=1 --children=1 --suppressions=/dev/null "
             "--gen-suppressions --gen-suppressions=all --snapshot=1 --contents --wait --copies",
    "watch": "-o1 --output=1 -q --quiet -i1 --interval=1 -n1 --count=1",
    "why": "--json --process=1 --all-frames --snapshot=1 --limit=1 --from=1",
    "valgrind": "-q --quiet -v --verbose --log-file=1 --log-fd=1 --xml=yes --xml-file=1 "
                "--xml-fd=1 --callgrind-out-file=1 --dhat-out-file=1 --massif-out-file=1 "
                "--child-silent-after-fork=yes --num-callers=1 --depth=1 --gen-suppressions=all "
                "--leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all "
                "--show-reachable=yes --show-possibly-lost=yes --tool=dhat --error-exitcode=1 "
                "--exit-on-first-error=yes --suppressions=/dev/null --trace-children=yes "
                "--partial-loads-ok=yes --redzone-size=1 --freelist-vol=1 --run-libc-freeres=yes "
                "--run-cxx-freeres=yes --toggle-collect=1 --extra-debuginfo-path=1 "
                "--undef-value-errors=yes --track-origins=yes",
}


@pytest.mark.parametrize("command", RELEASED)
def test_released_options_are_taken_and_listed(command):
    words = RELEASED[command].split()
    # Options are served in turn, so the help is reached only if all before it were taken.
    result = dowse(command, *words, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    listed = re.findall(r"(?m)^  (?:(-\w), )?(--[a-z-]+)", result.stdout)
    names = {re.match(r"--[a-z-]+|-\w", word)[0] for word in words}
    assert names <= {name for pair in listed for name in pair}
    assert dowse(command, *words, "--no-such-option", "--help").returncode == 2


@pytest.mark.parametrize("command", RELEASED)
def test_the_help_of_options_is_aligned_and_wrapped(command):
    lines = dowse(command, "--help").stdout.split("\nOptions:\n")[1].split("\n\n")[0].splitlines()
    starts = {found.end() for line in lines
              if (found := re.match(r"(  -.*?)? {2,}(?=[^ -])", line))}
    assert len(starts) == 1 and max(map(len, lines)) <= 92


@pytest.mark.parametrize("words, complaint", [
    (["top", "--thr", "101"], "--threshold takes a percentage, such as 0.5, not '101'"),
    (["top", "--t"], "unknown option --t"),
    (["top", "--tree=1"], "unknown option --tree=1"),
    (["top", "-x"], "unknown option -x"),
    (["watch", "-n0"], "--count takes a number from 1 to 4294967295, not '0'"),
    (["merge", "-qo"], "-qo needs a value"),
    (["check", "--sample=1"], "unknown option --sample=1"),
    (["valgrind", "--leak=full"], "--leak=full is not supported"),
])
def test_complaints(words, complaint):
    result = dowse(*words)
    assert result.returncode == 2 and result.stderr.startswith(f"dowse {words[0]}: {complaint}")


@pytest.mark.parametrize("time, status", [
    *((time, 0) for time in "30 0.5 .5 1e3 0.001 1500us 250ms 10S 5m 5min 2h".split()),
    *((time, 2) for time in "s -1 nan inf 1e30 5x 5k".split())])
def test_options_and_filters_read_the_same_times(time, status):
    assert dowse("watch", "-i", time, "--help").returncode == status
    assert dowse("census", "--where", f"age > {time}", "--help").returncode == status
