"""A growth that is planted in a real program under load, which was started without dowse."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attaching import attached, started, tell
from recorded import child_of, functions, leaks, wait_until
from support import build, check, dowse_json


@contextlib.contextmanager
def alone(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing: `tools/deps servers` installs it")
    with subprocess.Popen(command) as process:
        try:
            wait_until(Path("socket").exists)
            yield process
            assert process.poll() is None
        finally:
            process.terminate()


def largest_growth():
    return dowse_json("top", "it.dowse", "--sort=end", "--limit=1")["sites"][0]


def ask(request):
    """Returns the connection, which stays open, and the first line of the answer."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("socket")
    connection.sendall(request)
    return connection, connection.makefile("rb").readline()


@contextlib.contextmanager
def load(request, answer, count):
    """Asks that often in other threads meanwhile."""
    def ask_once(_):
        connection, line = ask(request)
        connection.close()
        return line

    with ThreadPoolExecutor(3) as pool:
        lines = pool.map(ask_once, range(count))
        yield
        assert set(lines) == {answer}


def test_redis():
    with alone("redis-server", "--port", "0", "--unixsocket", "socket", "--logfile", "log",
               "--save", "") as process:
        with load(b"SET key value\r\n", b"+OK\r\n", 1500), attached(process.pid):
            check("redis-benchmark", "-s", "socket", "-q", "-n", "5000", "-d", "500", "-t", "lpush")
        assert check("redis-cli", "-s", "socket", "llen", "mylist") == "5000\n"
    assert "quicklistPushHead" in functions(largest_growth())
    assert 2_200_000 < largest_growth()["end"]["bytes"] < 3_000_000
    assert leaks("it.dowse", "definite") == []
    assert "libjemalloc" in dowse_json("report", "it.dowse")["unchecked"][0]["what"]


def test_a_worker_of_nginx():
    """Clients that never finish their requests each hold a buffer."""
    temporary = "".join(f"{kind}_temp_path temporary;"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path("nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ {temporary} access_log off;"
        'client_header_buffer_size 32k; server { listen unix:socket; return 200 "here"; } }')
    request, answer = b"GET / HTTP/1.0\r\n\r\n", b"HTTP/1.1 200 OK\r\n"
    with alone("/usr/sbin/nginx", "-p", os.getcwd(), "-c", "nginx.conf", "-e", "log") as process:
        with contextlib.ExitStack() as slow, load(request, answer, 1500):
            assert ask(request)[1] == answer
            with attached(child_of(process)):
                for _ in range(100):
                    client = slow.enter_context(socket.socket(socket.AF_UNIX))
                    client.connect("socket")
                    client.sendall(b"GET / HTTP/1.0\r\n")
                assert ask(request)[1] == answer
    assert "ngx_create_temp_buf" in functions(largest_growth())
    assert 100 <= largest_growth()["end"]["bytes"] // 32768 <= 103
    assert leaks("it.dowse", "definite") == []


def test_a_python_loop():
    script = """if True:
        import json, sys, threading, time
        def work():
            while True:
                json.loads(json.dumps(list(range(300))))
                time.sleep(0.001)
        threading.Thread(target=work, daemon=True).start()
        kept = []
        while print("ready", flush=True) or sys.stdin.read(1):
            kept += [bytearray(10000) for _ in range(300)]"""
    with started(sys.executable, "-c", script) as process:
        with attached(process.pid):
            tell(process, "g")
        tell(process, "g")
    assert "PyByteArray_Resize" in functions(largest_growth())
    assert largest_growth()["end"] == {"bytes": 300 * 10001, "blocks": 300}
    assert leaks("it.dowse", "definite") == []


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_a_threaded_rust_program():
    with alone(build("attach/echo.rs", "-O")) as process:
        with load(b"hello\n", b"HELLO\n", 1500), attached(process.pid):
            with load(b"keep\n", b"KEEP\n", 200):
                pass
    assert any("remember_request" in name for name in functions(largest_growth()))
    assert largest_growth()["end"] == {"bytes": 200 * 2000, "blocks": 200}
    assert leaks("it.dowse", "definite") == []
