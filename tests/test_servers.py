"""Debian's redis-server and nginx under load, on sockets of the test's own."""

import contextlib
import http.client
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from recorded import child_of, functions, leaks, wait_until
from support import DOWSE, check, dowse_json


@contextlib.contextmanager
def serving(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing: `tools/deps servers` installs it")
    with subprocess.Popen([DOWSE, "run", "-q", "-o", "it.dowse", "--", *command]) as process:
        try:
            wait_until(Path("socket").exists)
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def test_redis():
    client = ["redis-cli", "-s", "socket"]
    with serving("redis-server", "--port", "0", "--unixsocket", "socket", "--logfile", "log",
                 "--save", "") as process:
        with subprocess.Popen(["redis-benchmark", "-s", "socket", "-q", "-n", "20000", "-d", "500",
                               "-t", "lpush"], stdout=subprocess.DEVNULL) as load:
            check(DOWSE, "snapshot", "-o", "busy.dowse", child_of(process))
        assert load.returncode == 0 and check(*client, "llen", "mylist") == "20000\n"
        check(*client, "bgsave")
        wait_until(Path("dump.rdb").exists)
        used = int(check(*client, "info", "memory").split("used_memory:")[1].split()[0])
        live = dowse_json("top", process.pid, "--limit=0")["end"]["bytes"]
    assert 0.8 * used < live < 1.1 * used
    largest = dowse_json("top", "it.dowse", "--limit=1")["sites"][0]
    assert "quicklistPushHead" in functions(largest)
    assert dowse_json("holders", "busy.dowse")["holders"]
    assert leaks("it.dowse", "definite") == []
    saver, = Path().glob("it.dowse.*")
    assert dowse_json("report", saver)["inherited"]["bytes"] > 10_000_000


def fetch_page(_):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect("socket")
        connection.request("GET", "/page")
        return connection.getresponse().read()


def test_nginx_with_workers():
    temporary = "".join(f"{kind}_temp_path temporary;"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path("nginx.conf").write_text(
        f"daemon off; worker_processes 2; pid pid; events {{}} http {{ {temporary} access_log off;"
        'server { listen unix:socket; return 200 "you asked for $uri"; } }')
    with serving("/usr/sbin/nginx", "-p", os.getcwd(), "-c", "nginx.conf", "-e", "log") as process:
        with ThreadPoolExecutor(4) as pool:
            pages = pool.map(fetch_page, range(1000))
            master = child_of(process)
            children = Path(f"/proc/{master}/task/{master}/children")
            wait_until(lambda: len(children.read_text().split()) == 2)
            for worker in children.read_text().split():
                check(DOWSE, "snapshot", "-o", f"worker.{worker}", worker)
            assert set(pages) == {b"you asked for /page"}
    workers = [dowse_json("report", path)
               for path in Path().glob("it.dowse.*")]
    assert [worker["process"]["exit_status"] for worker in workers] == [0, 0]
    assert sum(
        worker["total"]["blocks"] - worker["inherited"]["blocks"] for worker in workers) > 2000
    assert all(worker["leaks"] for worker in workers)
