"""Makes the inputs of tests/fuzz with dowse itself, and runs libFuzzer on them for `make fuzz`:

    fuzzing.py SECONDS [TARGET...]
"""

import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recorded import child_of, mistakes, service, waste
from snapshots import gcore, ready, snapshot
from support import BUILD, DOWSE, PROGRAMS, ROOT, build, check, dowse, execute

EDITED = ["recording", "ledger", "costs", "blocks", "core", "glibc", "ghc", "elf"]
TARGETS = EDITED + ["eh_frame", "filter", "suppressions", "link_map", "hp", "eventlog", "names",
                    "packets"]
MISTAKES = ["other_thread", "bad_frees", "buffers", "overlap", "own_allocator"]
WASTES = ["freed_late", "unread_fields", "small_reallocs"]
PACKETS = [
    b"+$qSupported:multiprocess+#c6-\x03$g#67$QStartNoAckMode#b0$?#3f",
    b"qSupported:multiprocess+;exec-events+\nQPassSignals:e;10;97\nHgp1.2\nqC\nTp1.-1\n?\ng\np10\n"
    b"P18=00112233445566778899\nm1000,40\nM10,2:abcd\nX10,2:}]a\nZ0,10,1\nZ2,10,8\nz1,10,1\n"
    b"vCont;r10,20:p1.2;C0b:3;c\nS05\nqGetTLSAddr:p1.2,4,10\nD;1\nvKill;1\nk",
    b"qXfer:features:read:target.xml:0,1000\nqXfer:features:read:target.xml:1000,1000\n"
    b"qXfer:threads:read::0,fff\nqXfer:libraries-svr4:read::0,fff\nqXfer:auxv:read::0,10\n"
    b"qXfer:exec-file:read:1:0,10\nqXfer:siginfo:read::10,8\n"
    b"vFile:open:2f70726f632f302f6d617073,0,0\nvFile:pread:1,100,0\nvFile:close:1",
    b"monitor help\nmonitor v.info location 0x10\nmonitor xb 0x10[20]\nmonitor get_vbits 16 70\n"
    b"monitor check_memory defined 0x10 9\nmonitor make_memory noaccess 8 8\nmonitor why 0x10 8\n"
    b"monitor leak_check full kinds definite,all increased limited 3\nmonitor error"]


def keep_ledger(command, *program):
    """Copies of a program's ledger and of the tables that go with it, while the program waits."""
    folder = Path(f"{command}.folder").resolve()
    folder.mkdir()
    with ready(DOWSE, command, "-q", "-o", "/dev/null", "--", *program,
               env=dict(os.environ, DOWSE_TMPDIR=str(folder)),
               stderr=subprocess.DEVNULL) as process:
        check("cp", "--sparse=always", next(folder.glob("*/ledger.*")), f"{command}.ledger")
        if command == "calls":
            check("cp", "--sparse=always", *folder.glob("*/costs.*"), ".")
        if command == "run":
            gcore(child_of(process)).rename("run.core")


def make_recordings():
    dowse("check", "-o", "check.dowse", "--", mistakes(), *MISTAKES)
    dowse("usage", "-o", "usage.dowse", "--", waste(), *WASTES)
    dowse("calls", "-o", "calls.dowse", "--collect-in", "main", "--", waste(), "clean")
    dowse("calls", "-o", "caches.dowse", "--cache-by-site", "--branches", "--collect-in", "main",
          "--", waste(), "clean")
    dowse("run", "-o", "run.dowse", "--", waste(), "clean")
    check(DOWSE, "merge", "-o", "merged.dowse", "check.dowse", "run.dowse")
    keep_ledger("run", service(), "mixed")
    keep_ledger("usage", waste(), *WASTES, "waits")
    keep_ledger("calls", waste(), *WASTES, "waits")
    keep_ledger("check", mistakes(), *MISTAKES, "waits")


def make_heaps():
    source = ROOT / "tests/cases/retained_cache.c"
    with ready(build(source)) as process:
        snapshot(process.pid, name="snapshot.dowse")
        gcore(process.pid).rename("c.core")
    check("ghc", "-v0", "-O", "-rtsopts", "-eventlog", "-outputdir", "objects",
          PROGRAMS / "GraphWaste.hs", "-o", "haskell")
    with ready("./haskell", "+RTS", "-A64k") as process:
        snapshot(process.pid, name="haskell.dowse")
        check(DOWSE, "watch", "-q", "-i", "0.01", "-n", "3", "-o", "watch.dowse", process.pid)
        gcore(process.pid).rename("haskell.core")
    check("./haskell", "+RTS", "-hT", "-i0", "-A2m", "-l-a")


def seeds():
    """From each target to its first inputs."""
    program = build(ROOT / "examples/leaky.c", "-O2", "-Wl,-Map=ld.map", output="program")
    build(ROOT / "examples/leaky.c", "-O2", "-fuse-ld=lld", "-Wl,-Map=lld.map", output="other")
    check("objcopy", "-O", "binary", "--only-section=.eh_frame", program, "eh_frame")
    entries = dowse("check", "-q", "-o", "/dev/null", "--gen-suppressions", "--", mistakes(),
                    *MISTAKES)
    generated = entries.stderr[entries.stderr.index("{\n"):]
    rng = random.Random(1)
    names = [name
             for name in check("nm", "--format=just-symbols", "haskell").split() if "z" in name]
    found = {
        "eh_frame": [Path("eh_frame").read_bytes()],
        "filter": [b"size > 4k and not (site ~ 'a.*b' or era = 1..3)",
                   b'type = "x y" or age < 1.5s'],
        "suppressions": [generated[:generated.index("}\n") + 2].encode(), b"# c\nleak:ma*n$\n",
                         b"{\nn\nMemcheck:Leak\nmatch-leak-kinds: all\n"
                         b"...\nsrc:m*.c:3\nobj:*\n}\n"],
        "packets": PACKETS,
        "link_map": [Path(name).read_bytes() for name in ("ld.map", "lld.map")],
        "hp": [Path("haskell.hp").read_bytes()[:8000]],
        "eventlog": [Path("haskell.eventlog").read_bytes()[:30000]],
        "names": [name.encode() for name in rng.sample(names, 8)] + [
            b"main.isra.0.cold@@V2", b"==1==    by 0x1091B6: ??? (in /bin/prog)",
            b"./p(f+0x1c)[0x55]"],
    }
    return found | {target: [bytes([which, which]) + rng.randbytes(14) for which in range(7)]
                    for target in EDITED}


def prepare():
    """Fills the current folder. Each target gets a folder of seeds."""
    make_recordings()
    make_heaps()
    for target, inputs in seeds().items():
        Path(target + ".seeds").mkdir()
        for number, data in enumerate(inputs):
            Path(f"{target}.seeds/{number}").write_bytes(data)


def workplace(source, target, folder):
    """A target changes its base files in place, so each has copies."""
    folder.mkdir(exist_ok=True)
    wanted = {"ledger": "*.ledger", "costs": "calls.ledger costs.[0-9]*",
              "blocks": "run.ledger run.core", "core": "c.core", "glibc": "c.core",
              "ghc": "haskell.core", "elf": "program"}.get(target, "*.dowse")
    for pattern in wanted.split():
        check("cp", "--sparse=always", *source.glob(pattern), folder)
    return {"cwd": folder, "env": dict(os.environ, DOWSE_FUZZ_TARGET=target)}


def fuzz(seconds, target):
    result = execute(BUILD / "fuzzer/tests/fuzz/fuzz", f"-max_total_time={seconds}", "-timeout=20",
                     "-rss_limit_mb=3000", "-close_fd_mask=3", "-print_final_stats=1",
                     *["-max_len=96", "-len_control=0"] * (target in EDITED),
                     Path(f"{target}.seeds").resolve(), timeout=None,
                     **workplace(Path.cwd(), target, Path(f"{target}.run")))
    Path(f"{target}.log").write_text(result.stderr, errors="replace")
    runs = result.stderr.partition("number_of_executed_units:")[2].split()[:1]
    print(f"{target}: {'ok' if not result.returncode else 'FAILED'}, {''.join(runs)} inputs",
          flush=True)
    return result.returncode


def main(seconds, *targets):
    folder = BUILD / "fuzzing"
    if not (folder / "names.seeds").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chdir(folder)
        prepare()
    os.chdir(folder)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if any(list(pool.map(lambda target: fuzz(seconds, target), targets or TARGETS))):
            sys.exit(f"See the logs and the crash files in {folder}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
