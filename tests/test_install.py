"""The installed tree, the package, and help."""

import os
import re
import shutil
from pathlib import Path

import pytest
from recorded import amount
from support import BUILD, DOWSE, ROOT, build, check, dowse, dowse_json, execute

COMMANDS = re.findall(r"^  ([a-z]+)  ", check(DOWSE, "--help"), re.MULTILINE)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The .deb, and its contents unpacked where it was never meant to be."""
    folder = tmp_path_factory.mktemp("package")
    check(ROOT / "packaging/deb", folder / "dowse.deb")
    check("dpkg-deb", "-x", folder / "dowse.deb", folder / "a moved tree")
    return folder / "dowse.deb", folder / "a moved tree/usr"


def test_the_package(package):
    deb, prefix = package
    depends = check("dpkg-deb", "-f", deb, "Depends")
    assert all(name in depends for name in ("libc6", "libdw1", "libzstd1", "libzydis"))
    assert "Chart.js" in (prefix / "share/doc/dowse/copyright").read_text()

    program = build("run_endings.c", "-include", prefix / "include/dowse.h")
    for command in "run", "check":
        assert execute(prefix / "bin/dowse", command, "-o", command, program,
                       "exit").returncode == 3
        assert dowse_json("leaks", command)["totals"]["definite"] == amount(100, 1)

    for name in "dowse", *(f"dowse-{command}" for command in COMMANDS):
        shown = execute("man", "--warnings", "-l", prefix / f"share/man/man1/{name}.1.gz")
        assert shown.stderr == "" and "SYNOPSIS" in shown.stdout
    assert "--error-exitcode" in check("man", "-l", prefix / "share/man/man1/dowse-run.1.gz")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    assert re.search(f"dowse[ -]{command}", check(DOWSE, command, "--help").split("\nExample")[1])


@pytest.mark.parametrize("typed, meant", [("snpashot", "snapshot"), ("leak", "leaks"),
                                          ("RUN", "run"), ("dem", "demangle")])
def test_a_mistyped_command_suggests_the_right_one(typed, meant):
    result = dowse(typed)
    assert result.returncode == 2 and f"'dowse {meant}'" in result.stderr


def test_a_program_in_place_of_a_command_suggests_run():
    assert "'dowse run -- ./server'" in dowse("./server").stderr


@pytest.mark.parametrize("words, expected", [
    (["sna"], "snapshot"), (["run", "--error-e"], "--error-exitcode"),
    (["run", "--qu"], "--quiet")])
def test_completion(words, expected):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    script = (f"source {ROOT}/packaging/dowse.bash; COMP_WORDS=(dowse {' '.join(words)}); "
              f'COMP_CWORD={len(words)}; _dowse dowse {words[-1]}; echo "${{COMPREPLY[@]}}"')
    assert check("bash", "-c", script, env=environment) == expected + "\n"

    shutil.copy(ROOT / "packaging/_dowse", ".")
    Path(".zshrc").write_text("fpath=($PWD $fpath); autoload compinit; compinit -u -D; PS1=ready\n")
    script = ("zmodload zsh/zpty; zpty z zsh -i; zpty -r z line '*ready*'; "
              f"zpty -w z $'dowse {' '.join(words)}\\t\\C-aecho =: \\n'; "
              "zpty -r z line $'*\\n=: dowse*\\n*'; print -r $line").replace("=:", "done:")
    output = check("zsh", "-fc", script, env=environment | {"ZDOTDIR": ".", "TERM": "vt100"},
                   timeout=60)
    assert f"done: {' '.join(['dowse', *words[:-1], expected])}" in output
