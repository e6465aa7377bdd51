"""Allocators that are linked in, static programs, musl, generated code, and memfds."""

import os
import shutil
from pathlib import Path

import pytest
from recorded import amount, child_of, functions, leaks, waiting
from support import MIMALLOC, build, check, dowse, dowse_json, execute, shared

JEMALLOC = ("-l:libjemalloc_pic.a", "-lm")
TCMALLOC = ("-l:libtcmalloc_minimal.a", "-lstdc++", "-lm")
FORMS = {
    "glibc": (), "jemalloc": JEMALLOC, "tcmalloc": TCMALLOC, "no-pie": ("-no-pie", *JEMALLOC),
    "stripped": ("-s", *JEMALLOC), "static": ("-static",), "static-pie": ("-static-pie",),
    "static-jemalloc": ("-static", *JEMALLOC), "musl": (), "musl-static": ("-static",),
}
LOST = amount(50 * (32 + 5000) + 3000000, 101)


@shared
def built(source, form):
    if "musl" in form and not shutil.which("musl-gcc"):
        pytest.skip("needs the package musl-tools")
    return build(f"allocators/{source}", "-O1", "-w", "-fno-builtin", *FORMS[form],
                 compiler="musl-gcc" if "musl" in form else None)


def record(*command, mode="run", output="done\n", options=(), **more):
    result = dowse(mode, "-q", "-o", "it.dowse", *options, "--", *command, **more)
    assert (result.returncode, result.stdout) == (0, output), result.stderr
    return dowse_json("report", "it.dowse")["unchecked"]


def total(rows):
    rows = list(rows)
    return amount(sum(row["bytes"] for row in rows), sum(row["blocks"] for row in rows))


def totals_within(function, file="it.dowse"):
    sites = [site for site in dowse_json("top", file)["sites"] if function in functions(site)]
    return {field: total(site[field] for site in sites) for field in ("total", "end")}


def lost_within(function, file="it.dowse"):
    return total(row for row in leaks(file) if function in functions(row))


@shared
def totals_when_preloaded():
    record(built("losing.c", "glibc"), env=os.environ | {"LD_PRELOAD": "libjemalloc.so.2"})
    return totals_within("work")


def assert_losing_is_known(file="it.dowse"):
    assert totals_within("work", file) == totals_when_preloaded()
    assert lost_within("keep", file) == lost_within("churn", file) == amount(0, 0)
    assert lost_within("lose", file) == LOST


@pytest.mark.parametrize("form", [form for form in FORMS if form != "stripped"])
def test_totals_and_leaks_are_those_with_a_preloaded_allocator(form):
    assert record(built("losing.c", form)) == []
    assert_losing_is_known()


@pytest.mark.parametrize("form", ["static", "musl"])
def test_the_engine_takes_over_at_an_exec_and_for_a_script(form):
    program = built("losing.c", form)
    assert record("env", program) == []
    assert_losing_is_known()
    assert record("env", "-i", f"A={'a' * 9000}", *(f"B{i}=" for i in range(999)), program) == []
    assert_losing_is_known()
    script = Path("script")
    script.write_text(f"#!{program} wait\n")
    script.chmod(0o755)
    for before in [], ["env"]:
        assert record(*before, "./script", output="ready\ndone\n") == []
        assert_losing_is_known()


@pytest.mark.parametrize("form", ["jemalloc", "static", "musl", "musl-static"])
def test_a_snapshot_says_why_a_block_is_alive(form):
    with waiting(built("losing.c", form), "wait") as process:
        assert dowse("snapshot", "-o", "now.dowse", child_of(process)).returncode == 0
    assert "g_list" in dowse("why", "now.dowse", "size = 56").stdout
    assert "t_kept" in dowse("why", "now.dowse", "size = 1001").stdout
    assert lost_within("lose", "now.dowse") == LOST


@pytest.mark.parametrize("form", ["musl", "musl-static"])
def test_check_on_musl(form):
    assert record(built("losing.c", form), "misuse", mode="check") == []
    assert [error["kind"] for error in dowse_json("errors", "it.dowse")["errors"]] == [
        "use-after-free"]
    assert_losing_is_known()
    strings = built("musl_strings.c", form)
    record(strings, mode="check", output=check(strings))
    assert dowse_json("errors", "it.dowse")["errors"] == []
    record(strings, "wrong", mode="check", output=check(strings))
    assert [error["kind"] for error in dowse_json("errors", "it.dowse")["errors"]] == [
        "overflow"] * 2


@pytest.mark.parametrize("form", ["jemalloc", "tcmalloc", "static"])
def test_an_exception_and_a_new_handler(form):
    assert record(built("throwing.cpp", form), output="caught\n") == []
    assert totals_within("lose()")["total"] == amount(3 * 888, 3)
    assert [site["end"] for site in dowse_json("top", "it.dowse")["sites"]
            if site["total"]["bytes"] == 7777] == [amount(0, 0)]


@pytest.mark.parametrize("form", ["jemalloc", "static", "musl"])
def test_the_child_of_a_fork_goes_on_with_the_allocator(form):
    result = dowse("run", "-q", "-o", "%p.dowse", built("losing.c", form), "fork")
    assert (result.returncode, result.stdout) == (0, "done\n" * 2)
    lost = sorted(lost_within("lose", file)["blocks"] for file in Path().glob("*.dowse"))
    assert lost == [LOST["blocks"], 2 * LOST["blocks"]]


def test_a_sample_of_a_linked_in_allocator():
    record(built("losing.c", "jemalloc"), options=("--sample", "1024"))
    assert totals_within("work")["total"]["bytes"] == pytest.approx(
        totals_when_preloaded()["total"]["bytes"], rel=0.02)


@shared
def plugin(*flags):
    return build("allocators/plugin.c", "-DPLUGIN", "-shared", "-fPIC", *JEMALLOC, *flags,
                 output="libgrow.so")


HIDDEN = "-Wl,--exclude-libs,ALL"
# Debian's jemalloc has more thread-local data than a library may bring later.
ROOMY = os.environ | {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


@pytest.mark.parametrize("flags", [(), (HIDDEN,)])
@pytest.mark.parametrize("at_start", [False, True])
def test_a_library_with_an_allocator_of_its_own(flags, at_start):
    library = plugin(*flags)
    environment = ROOMY | {"LD_PRELOAD": str(library)} if at_start else ROOMY
    assert record(built("plugin.c", "glibc"), library, env=environment) == []
    assert totals_within("grow") == {"total": amount(5000400, 100), "end": amount(5000000, 50)}
    assert total(leaks("it.dowse")) == amount(5000000, 50)


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_stripped_library_is_named_in_the_verdict(mode):
    entry, = record(built("plugin.c", "glibc"), plugin(HIDDEN, "-s"), mode=mode, env=ROOMY)
    assert entry["what"] == "the heap of libgrow.so" and "jemalloc" in entry["why"]


def test_a_stripped_program_has_what_goes_through_malloc():
    entry, = record(built("losing.c", "stripped"))
    assert "stripped" in entry["why"]
    assert any(site["end"] == amount(3000000, 1) for site in dowse_json("top", "it.dowse")["sites"])


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_separate_heaps_and_awkward_first_instructions(flags):
    program = build("allocators/heaps.c", "-O1", *flags)
    assert record(program, output="20 calls, 10 frees\n") == []
    sites = [site for site in dowse_json("top", "it.dowse")["sites"]
             if functions(site)[0] == "main"]
    assert sorted((site["total"]["bytes"], site["end"]["bytes"]) for site in sites) == [
        (480, 0), (1600, 0), (3200, 3200)]


def test_an_allocator_that_cannot_be_changed_is_named_in_the_verdict():
    entries = record(build("allocators/heaps.c", "-O1", "-DLOOPS"), output="20 calls, 10 frees\n")
    assert "instructions of mi_free cannot be moved" in entries[0]["why"]


def test_a_destroyed_heap_of_a_real_mimalloc():
    copy = shutil.copy(check("gcc", f"-print-file-name={MIMALLOC}").strip(), "libown.so")
    script = (f"import ctypes as c; m = c.CDLL('./{copy}'); m.mi_heap_new.restype = c.c_void_p\n"
              "for size, ends in (70001, True), (70002, False):\n"
              "    heap = c.c_void_p(m.mi_heap_new())\n"
              "    [m.mi_heap_malloc(heap, size) for _ in range(10)]\n"
              "    ends and m.mi_heap_destroy(heap)\n")
    record("/usr/bin/python3", "-S", "-c", script, output="")
    # A newer Python makes its first call from another place than the rest.
    sites = [site for site in dowse_json("top", "it.dowse")["sites"]
             if 70001 <= site["total"]["bytes"] / site["total"]["blocks"] <= 70002]
    assert sum(site["total"]["bytes"] for site in sites) == 1400030
    assert [site["end"] for site in sites if site["end"]["blocks"]] == [amount(700020, 10)]


@shared
def rust_program():
    if not shutil.which("rustc"):
        pytest.skip("needs rustc")
    shutil.copy(check("gcc", "-print-file-name=libjemalloc_pic.a").strip(), "librjem.a")
    check("ar", "d", "librjem.a", "jemalloc_cpp.pic.o")
    names = ("malloc calloc realloc free mallocx rallocx xallocx sallocx dallocx sdallocx "
             "posix_memalign aligned_alloc memalign valloc pvalloc malloc_usable_size").split()
    check("objcopy", *(f"--redefine-sym={name}=_rjem_{name}" for name in names), "librjem.a")
    return build("allocators/global.rs", "-O", "-L.", "-lstatic=rjem")


@pytest.mark.parametrize("mode", ["run", "check"])
def test_rusts_global_allocator_is_never_the_owner(mode):
    assert record(rust_program(), mode=mode, output="1000\n") == []
    assert total(leaks("it.dowse")) == amount(1000000, 100)
    table = dowse("top", "it.dowse", "--by", "function").stdout
    assert "global::leak" in table and "helper" not in table and "GlobalAlloc" not in table


@pytest.mark.parametrize("mode, flags", [
    ("run", ()), ("run", ("-static-libgcc",)), ("run", ("-static",)), ("check", ())])
def test_stacks_go_on_through_generated_code(mode, flags):
    record(build("allocators/generated.c", "-O1", *flags), mode=mode, output="")
    stacks = {row["bytes"]: functions(row)[:4] for row in leaks("it.dowse")}
    whole = ["called_back", None, "generate", "main"]
    assert stacks == {1008: whole, 1040: whole, 1072: whole[:2]}


@pytest.mark.parametrize("mode", ["run", "check"])
@pytest.mark.parametrize("way, form", [("exec", "glibc"), ("path", "jemalloc"), ("exec", "static"),
                                       ("load", None)])
def test_code_from_a_memfd_has_its_names(mode, way, form):
    file = (built("losing.c", form) if form else
            build("allocators/from_memory.c", "-DPLUGIN", "-shared", "-fPIC"))
    assert record(built("from_memory.c", "glibc"), way, file, mode=mode) == []
    assert lost_within("lose")["bytes"] >= 3000000


def test_a_crash_inside_a_static_programs_allocator():
    source = Path("twice.c")
    source.write_text("#include <stdlib.h>\nint main(void) { void *p = malloc(9); "
                      "free(p); free(p); }")
    program = build(source.resolve(), "-static", "-w")
    assert dowse("run", "-o", "it.dowse", program).returncode == execute(program).returncode == -6
    stack = dowse_json("report", "it.dowse")["ending_stack"]
    assert "main" in [frame["function"] for frame in stack]
