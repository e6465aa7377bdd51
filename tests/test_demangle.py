"""`dowse demangle`, with c++filt and GHC's own decoder as oracles."""

import re
import subprocess
from pathlib import Path

import pytest
from support import DOWSE, check, dowse

GHC_SYMBOL = re.compile(r"(?!stg_)(?:[^_]+_)?([A-Z][^_]*)_([^_]+)_"
                        r"(?:con_info|closure_tbl|info|closure|bytes|slow)")


def through(names, *command):
    return check(*command, input="".join(name + "\n" for name in names)).splitlines()


def demangle(names):
    return through(names, DOWSE, "demangle")


def library(name):
    return check("g++", f"-print-file-name={name}").strip()


def exported(path):
    return check("nm", "-Dj", "--defined-only", path).split()


@pytest.mark.parametrize("text, expected", [
    ("call <_Z3barv@plt>, then _Z3foov.isra.0.", "call <bar()@plt>, then foo() [clone .isra.0]."),
    ("_ZN4core3ptr28drop_in_place$LT$a..b..C$GT$17h0123456789abcdefE.llvm.7",
     "core::ptr::drop_in_place<a::b::C> [clone .llvm.7]"),
    ("(GHCziBase_zdszddmmin_info)", "(GHC.Base.$s$dmmin)"),
    ("ghczmprim_GHCziTuple_Z2T_con_info", "GHC.Tuple.(,)"),
    ("_RINvC1a1fKo1234567890abcdef1_E", "a::f::<0x1234567890abcdef1>"),
    (".text._Z3foov", ".text.foo()"),
])
def test_symbols_in_text(text, expected):
    assert demangle([text]) == [expected]
    assert check(DOWSE, "demangle", text) == expected + "\n"


def test_other_text_is_left_alone():
    text = b"i f SSL_get_info Tcl_size_info _Zebra a.b.\r\n\0\xff\t$x main.cold\n\nno end"
    assert subprocess.check_output([DOWSE, "demangle"], input=text) == text
    assert check(DOWSE, "demangle", "--haskell", "DB_open_info") == "DB.open\n"


def test_libstdcxx_decodes_as_cxxfilt_has_it():
    names = exported(library("libstdc++.so"))
    assert demangle(names) == through(names, "c++filt", "--no-verbose")


def test_no_symbol_of_libc_is_taken_for_haskell():
    names = exported(library("libc.so.6")) + check("nm", "-j", library("libc.a")).split()
    assert len(names) > 5000 and demangle(names) == names


def test_every_symbol_of_the_rust_toolchain_decodes():
    root = Path(check("rustc", "--print", "sysroot").strip())
    files = [*root.glob("lib/librustc_driver-*.so"),
             *Path(check("rustc", "--print", "target-libdir").strip()).glob("*.rlib")]
    listing = check("llvm-nm-19", "-j", "--no-sort", "--no-llvm-bc", *files).split()
    names = [name for name in set(listing) if re.match(r"_R|_ZN.*17h[0-9a-f]{16}E", name)]
    assert len(names) > 1000
    assert not [name for name in demangle(names) if name.startswith(("_R", "_Z"))]


def test_pandoc_decodes_as_ghc_has_it():
    names = exported("/usr/bin/pandoc")
    matches = [GHC_SYMBOL.fullmatch(name) for name in names]
    parts = sorted({part for match in matches if match for part in match.groups()})
    decode = "interact (unlines . map GHC.Utils.Encoding.zDecodeString . lines)"
    decoded = dict(zip(parts, through(parts, "env", "LC_ALL=C.UTF-8", "ghc", "-v0", "-package",
                                      "ghc", "-e", decode)))
    assert len(parts) > 10000
    assert not [(name, ours) for name, match, ours in zip(names, matches, demangle(names))
                if ours != (f"{decoded[match[1]]}.{decoded[match[2]]}" if match else name)]


@pytest.mark.parametrize("name, words", [
    ("GHCziBase_zdszddmmin_info", "the code of a specialisation of the default method min"),
    ("base_GHCziShow_zdfShowIntzuzdcshow_closure", "method show in the instance ShowInt"),
    ("Main_zdwgo_info", "the worker"),
    ("base_GHCziBase_zdzn_info", "the code of $!"),
    ("parse.isra.0", ".isra.0: a copy that takes fields"),
    ("parse.constprop.0.cold", ".cold: the part of the function that rarely runs"),
    ("parse.constprop.0.cold", ".constprop.0: a copy specialised"),
    ("_RNvC1a1f.llvm.123", "ThinLTO"),
    ("_RNSNvC1a1f6vtable", "through dyn"),
    ("_ZN1a9call_once20$u7b$reify.shim$u7d$17h0123456789abcdefE",
     "through a function pointer"),
    ("_ZN3FooD0Ev", "deleting destructor"),
    ("_ZThn8_N3Foo3barEv", "a thunk"),
    ("main", "not a name that a compiler made"),
])
def test_explain(name, words):
    assert words in check(DOWSE, "demangle", "--explain", name)


@pytest.mark.parametrize("name", [
    "_Z" + "a" * 2**20, "_Z1f" + "P" * 10000 + "i", "_Z1f" + "1aI" * 10000 + "i" + "E" * 10000,
    "_RINvC1a1f" + "R" * 10000 + "lE", "_Z." * 300000,
], ids=range(5))
def test_a_name_past_the_limits_is_left_and_reported(name):
    result = dowse("demangle", input=f"{name}\n_Z3foov\n", timeout=10)
    assert result.returncode == 0 and result.stdout == f"{name}\nfoo()\n"
    assert "as it is" in result.stderr and len(result.stderr) < 300
