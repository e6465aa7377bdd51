"""Which frame answers for a block: wrappers, dependencies, and what the user says of them."""

import json
import re
import shutil
from pathlib import Path

import pytest
from recorded import functions, record, text
from support import build, check, dowse, dowse_json, shared

SIZES = [1001, 1002, 1003, 1005, 1006, 1007, 1008, 1009, 1010, 11,
         112, 2001, 2004, 2005, 2006, 2007, 2008, 2009]


@shared
def wrappers(compiler="gcc", *flags):
    """The program is gone afterwards, so all that is known of it is in the recording."""
    program = build("wrappers.c", *flags, compiler=compiler)
    recording = record(program)
    program.unlink()
    return recording


def site_of(recording, size, *options):
    rows = dowse_json("top", recording, "--by", "line", "--where", f"bytes = {size}", *options)
    [frame] = {json.dumps(row["stack"][0]) for row in rows["sites"]}
    return json.loads(frame)


def sites(recording, *options):
    """The frame of each line that allocates, by the bytes that it allocates."""
    rows = dowse_json("top", recording, "--by", "line", *options)["sites"]
    return {row["total"]["bytes"]: row["stack"][0] for row in rows}


def names(recording, *options):
    return {size: frame["function"] for size, frame in sites(recording, *options).items()}


def expected():
    return {size: f"site_{size}" for size in SIZES} | {2009: "site_2009_malloc", 3001: "refill"}


@pytest.mark.parametrize("how", [
    "gcc -O0", "gcc -O2", "gcc -O2 -g0 -fno-plt", "gcc -O2 -DINLINE_WRAPPERS",
    "gcc -O1 -no-pie -fno-pie -fstack-protector-all",
    "clang -O0 -g0", "clang -O2", "clang -O2 -DINLINE_WRAPPERS"])
def test_wrappers_are_known_by_what_they_do(how):
    assert names(wrappers(*how.split())) == expected()


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_wrappers_are_found_in_a_stripped_program(level):
    program = build("wrappers.c", level)
    check("strip", "-o", "stripped", program)
    recording = record("./stripped")
    found = {size: check("addr2line", "-fe", program, frame["offset"]).split()[0]
             for size, frame in sites(recording).items()}
    assert found == expected()
    by_call = f"stripped+{sites(recording)[3001]['offset']}"
    offset = sites(recording, "--alloc-fn", by_call)[3001]["offset"]
    assert check("addr2line", "-fe", program, offset).split()[0] == "pool_take"


def test_alloc_fn_takes_in_all_that_the_function_calls():
    recording = wrappers("gcc", "-O0")
    assert names(recording, "--alloc-fn", "pool_take") == expected() | {3001: "site_3001"}
    chosen = names(recording, "--alloc-fn", "pool_*", "--alloc-fn=site_112")
    assert (chosen[3001], chosen[112]) == ("site_3001", "main")
    shown = text("top", recording, "--alloc-fn", "pool_take", "--alloc-fn", "absent")
    assert "--alloc-fn absent names no function" in shown
    assert "--alloc-fn pool_take" in shown.splitlines()[-1]


@pytest.mark.parametrize("options, site, callee", [
    ([], "refill", "checked"), (["--alloc-fn", "pool_take"], "site_3001", "pool_take")])
def test_every_report_names_the_same_site(options, site, callee, chromium):
    recording = wrappers("gcc", "-O0")
    assert site_of(recording, 3001, *options)["function"] == site
    for command in "top", "leaks":
        shown = text(command, recording, "--where", "bytes = 3001", *options)
        assert re.search(rf"from {callee}\n(  \w.*\n)*  > {site} ", shown), shown
    lost = dowse_json("leaks", recording, "--by", "function", "--where", "bytes = 3001", *options)
    assert [functions(row) for row in lost["records"]] == [[site]]
    assert re.search(rf"3,001 B +\d+%  {site} ", text("report", recording, *options))
    assert re.search(rf"\+3,001 .* {site} ", text("diff", record("true"), recording, *options))
    sarif = json.loads(text("export", recording, "--format", "sarif", *options))
    [result] = [r for r in sarif["runs"][0]["results"] if "3,001" in r["message"]["text"]]
    assert site in json.dumps(result["locations"])

    text("html", recording, "-o", "page.html", *options)
    chromium.open("page.html", "view=sites&by=function")
    assert chromium.texts("tbody tr code")[0] == site
    chromium.click("tr.opens")
    assert chromium.texts(".details .stack code")[0] == site
    assert f"from {callee};" in chromium.texts(".details .record p")[0]
    assert chromium.errors() == []


def test_whole_stacks_keep_their_wrappers():
    recording = wrappers("gcc", "-O0")
    whole = ["checked", "zeroed", "site_1002", "main"]
    for options in [], ["--alloc-fn", "zeroed"]:
        [row] = dowse_json("top", recording, "--where", "bytes = 1002", *options)["sites"]
        assert functions(row)[:4] == whole
    assert site_of(recording, 1002, "--all-frames")["function"] == "checked"
    for name in "massif", "folded":
        assert "zeroed" in text("export", recording, "--format", name)
    Path("own.supp").write_text("{\nwrapped\nMemcheck:Leak\nfun:malloc\n"
                                + "".join(f"fun:{name}\n" for name in whole) + "}\n")
    left = dowse_json("leaks", recording, "--suppressions", "own.supp")["records"]
    assert {1001, 1002} & {row["bytes"] for row in left} == {1001}


def test_a_merged_recording_keeps_what_was_learnt():
    text("merge", "-o", "sum.dowse", wrappers("gcc", "-O0"), record("true"))
    assert names("sum.dowse")[1003] == "site_1003"


def test_an_error_names_the_site_of_its_block_and_the_wrapper_that_made_it():
    Path("past.c").write_text("""#include <stdlib.h>
        static void *get(size_t size) { char *block = malloc(size); block[size] = 0; return block; }
        static void *ask(void) { return get(10); }
        int main(void) { free(ask()); }""")
    shown = dowse("check", "-o", "it.dowse", "--", build(Path("past.c").resolve())).stderr
    assert re.findall(r"^  > (\w+)", shown, re.M)[:2] == ["get", "ask"]


def test_the_wrappers_of_glib():
    flags = check("pkg-config", "--cflags", "--libs", "glib-2.0").split()
    recording = record(build("wrappers_glib.c", *flags))
    rows = dowse_json("top", recording, "--by", "function", "--where", "bytes = 4999..5010")
    assert [(functions(row), row["total"]["blocks"]) for row in rows["sites"]] == [
        (["uses_glib"], 8)]


def test_a_system_header_folds_until_it_is_mine():
    header = Path("usr/include/shelves/shelf.h")
    header.parent.mkdir(parents=True)
    header.write_text("#include <stdlib.h>\nstatic void *shelf(void) { return malloc(77); }\n")
    Path("user.c").write_text(f'#include "{header}"\nint main(void) {{ return !shelf(); }}\n')
    recording = record(build(Path("user.c").resolve()))
    assert names(recording)[77] == names(recording, "--mine", "user")[77] == "main"
    for pattern in "shelves", "shelf.h", "include/shel*", f"{header.parent.resolve()}/":
        assert names(recording, "--mine", pattern)[77] == "shelf"
    assert "--mine shel matches no code" in text("top", recording, "--mine", "shel")


@shared
def crates(registry):
    if not shutil.which("rustc"):
        pytest.skip("needs rustc")
    source = Path(registry, "shelf-kit-1.2.0/src/lib.rs").resolve()
    source.parent.mkdir(parents=True)
    source.write_text("#[inline(never)] pub fn make_shelf() -> Vec<u8> { vec![7; 7001] }\n")
    check("rustc", "-g", "-O", "--crate-type=rlib", "--crate-name=shelf_kit", source)
    return record(build("own_crate.rs", "-O", "--extern", "shelf_kit=libshelf_kit.rlib"))


@pytest.mark.parametrize("registry", [".cargo/registry/src/index", "usr/share/cargo/registry"])
def test_a_crate_from_a_registry_folds_until_it_is_mine(registry):
    recording = crates(registry)
    assert names(recording)[7001] == names(recording, "--mine", "own_crate")[7001] == (
        "own_crate::fill_shelf")
    shown = text("leaks", recording, "--where", "bytes = 7001")
    assert "from shelf_kit::make_shelf\n  > own_crate::fill_shelf" in shown
    for pattern in "shelf_kit", "shelf-kit":
        assert names(recording, "--mine", pattern)[7001] == "shelf_kit::make_shelf"


def test_rust_frames_keep_their_type_arguments():
    recording = crates("usr/share/cargo/registry")
    for size, argument in (400, "<[u64; 50]>"), (401, "<[u8; 401]>"):
        assert names(recording)[size] == "own_crate::register" + argument
        [row] = dowse_json("top", recording, "--where", f"bytes = {size}")["sites"]
        assert any(name.endswith("::new" + argument) for name in functions(row))
    both = dowse_json("top", recording, "--where", "site = own_crate::register")["sites"]
    assert len(both) == 2
    assert len(dowse_json("top", recording, "--where", "site = 'Box<T>::new'")["sites"]) >= 2
    assert names(recording, "--alloc-fn", "register")[401] == "own_crate::main"
    assert "own_crate::register (own_crate.rs" in text("export", recording, "--format", "massif")
    Path("own.supp").write_text("{\nold\nMemcheck:Leak\n...\nfun:own_crate::register\n}\n")
    left = dowse_json("leaks", recording, "--suppressions", "own.supp")["records"]
    assert {400, 401, 7001} & {row["bytes"] for row in left} == {7001}


@pytest.mark.skipif(not shutil.which("ghc"), reason="needs ghc")
def test_a_haskell_package_folds_until_it_is_mine():
    Path("Own.hs").write_text(
        "import Foreign.C.String\nmain = newCAString (replicate 7000 'x') >>= print\n")
    check("ghc", "-v0", "-O", "-g", "Own.hs")
    recording = record("./Own")
    assert site_of(recording, 7001)["function"].startswith("Main.")
    assert site_of(recording, 7001, "--mine", "base")["function"].startswith("Foreign.")
