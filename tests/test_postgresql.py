"""Debian's PostgreSQL, which forks a backend for each client, beside Memcheck."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from recorded import wait_until
from support import DOWSE, check, dowse_json, execute

STARTS = 20 if os.environ.get("DOWSE_LONG_TESTS") else 2
# It refuses to run as root.
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.getuid() == 0)
# It loses a copy of its environment, so that must have the variables that any of the tools adds.
ENVIRONMENT = {"PATH": os.environ["PATH"], "PWD": "/"} | dict.fromkeys(
    ["LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBCPP_FORCE_NEW", "GLIBCXX_FORCE_NEW", "DOWSE_RUN"], "")


class Cluster:
    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        if AS_USER:
            os.chown(folder, 65534, 65534)
        check(*AS_USER, programs / "initdb", "--no-sync", "--no-locale", "--auth=trust",
              "--username=it", "data", cwd=folder)
        self.serve([], "--initialize")

    def serve(self, tool, *bench_options):
        """Runs pgbench. Returns the backends' process IDs, and what the tool printed."""
        log = self.folder / "log"
        log.unlink(missing_ok=True)
        settings = ["listen_addresses=", f"unix_socket_directories={self.folder}", "fsync=off",
                    "autovacuum=off", "log_connections=on", "log_line_prefix=LOG %p "]
        command = [*tool, self.programs / "postgres", "-D", "data", *(f"--{s}" for s in settings)]
        command = [*AS_USER, *command] if not tool or tool[0] != DOWSE else [
            *tool, *AS_USER, *command[len(tool):]]
        with log.open("w") as out, subprocess.Popen(command, cwd=self.folder, stderr=out,
                                                    env=ENVIRONMENT) as server:
            try:
                wait_until(lambda: "ready to accept" in log.read_text())
                check(self.programs / "pgbench", "--host", self.folder, "--username=it",
                      *bench_options, "postgres", timeout=600)
            finally:
                server.send_signal(signal.SIGTERM)  # which lets each backend end by itself
        assert server.returncode == 0, log.read_text()
        lines = log.read_text().splitlines()
        return (re.findall(r"LOG (\d+) .*connection authorized", "\n".join(lines)),
                [line for line in lines if not line.startswith("LOG ")])

    def bench(self, *tool):
        return self.serve(tool, "--client=2", "--transactions=10", "--random-seed=1")


@pytest.fixture(scope="module")
def cluster():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/pgbench"), default=None)
    if not programs:
        pytest.skip("PostgreSQL is missing: `tools/deps servers` installs it")
    with tempfile.TemporaryDirectory() as folder:
        yield Cluster(programs.parent, Path(folder))


def lost_by_memcheck(cluster):
    backends, _ = cluster.bench(shutil.which("valgrind"), "--leak-check=full",
                                "--run-libc-freeres=no", "--log-file=memcheck.%p")
    logs = [(cluster.folder / f"memcheck.{pid}").read_text().replace(",", "") for pid in backends]
    return sorted([int(re.search(rf"{kind} lost: (\d+) bytes", log)[1])
                   for kind in ("definitely", "indirectly")] for log in logs)


def test_each_backend_loses_what_memcheck_says(cluster):
    expected = lost_by_memcheck(cluster)
    assert len(expected) == 3 and all(definite for definite, _ in expected)
    for mode in ["run", "check"] * STARTS:
        out = Path(tempfile.mkdtemp(dir=Path.cwd()))
        # PostgreSQL writes the unset padding of its structs to the file of its relation cache.
        options = ["--no-uninitialised"] * (mode == "check")
        backends, said = cluster.bench(DOWSE, mode, "-q", *options, "-o", out / "%p", "--")
        assert said == []
        totals = [dowse_json("leaks", out / pid)["totals"] for pid in backends]
        assert sorted([total[kind]["bytes"] for kind in ("definite", "indirect")]
                      for total in totals) == expected, mode


def test_pg_ctl_starts_and_stops_it_through_a_wrapper(cluster):
    """pg_ctl waits for the process ID that it has started to turn up in postmaster.pid."""
    # The server's user may be unable to reach the build.
    for name in "dowse", "dowse-engine":
        shutil.copy(DOWSE.with_name(name), cluster.folder)
    (cluster.folder / "dowse-valgrind").symlink_to("dowse")
    wrapper = cluster.folder / "wrapper"
    wrapper.write_text(
        f"#!/bin/sh\nexec {cluster.folder}/dowse-valgrind --trace-children=yes --time-stamp=yes "
        "--error-markers=VALGRINDERROR-BEGIN,VALGRINDERROR-END --undef-value-errors=no "
        f'--log-file={cluster.folder}/valgrind.%p {cluster.programs}/postgres "$@"\n')
    wrapper.chmod(0o755)
    control = [*AS_USER, cluster.programs / "pg_ctl", "-D", "data", "--timeout=100"]
    options = {"cwd": cluster.folder, "env": ENVIRONMENT}
    try:
        check(*control, "start", "-p", wrapper, "-l", "started", "-o",
              f"--listen_addresses= --unix_socket_directories={cluster.folder}", **options)
        server = (cluster.folder / "data/postmaster.pid").read_text().split()[0]
        backend = check(cluster.programs / "psql", "--host", cluster.folder, "--username=it",
                        "-Atc", "select pg_backend_pid()", "postgres").strip()
    finally:
        stopped = execute(*control, "stop", **options)
    assert stopped.returncode == 0
    for pid in backend, server:
        log = cluster.folder / f"valgrind.{pid}"
        wait_until(lambda: "ERROR SUMMARY" in log.read_text())
        assert "ERROR SUMMARY: 0 errors" in log.read_text()
