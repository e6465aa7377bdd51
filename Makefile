# A thin front for Meson. See docs/development.md.
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3

all: build/build.ninja
	@ninja -C build

build/build.ninja:
	@command -v meson >/dev/null || { echo "meson is missing: run 'make deps'" >&2; exit 1; }
	meson setup build

deps:
	@tools/deps build test lint bench deb

demo:
	@tools/deps build
	@$(MAKE) --no-print-directory all
	$(CC) -O2 -g -o build/leaky examples/leaky.c
	build/dowse run -o build/leaky.dowse -- build/leaky

units: build/build.ninja
	@test -e build/tests/unit || meson configure build -Dtests=true
	@ninja -C build

sanitized: build/build.ninja
	@test -e build/sanitized/build.ninja || meson setup build/sanitized -Dtests=true \
	    -Db_sanitize=address,undefined -Doptimization=1 -Dc_args=-fno-sanitize-recover=all
	@ninja -C build/sanitized

# Debian 12's Valgrind lacks the newer flags and requests. Without this one, their tests are skipped.
build/valgrind: | build/build.ninja
	@! command -v micromamba >/dev/null || micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge valgrind=3.27

test:
	@tools/deps build test deb
	@$(MAKE) --no-print-directory units sanitized build/valgrind
	$(PYTHON) -m pytest -n auto $(TESTS)

# The Haskell tests on other versions of GHC, which it fetches into build/ghc.
GHC_VERSIONS ?= 8.10 9.6 9.10
test-ghc:
	@tools/deps build test test-ghc
	@$(MAKE) --no-print-directory all $(GHC_VERSIONS:%=build/ghc/%/ghc)
	for version in $(GHC_VERSIONS); do \
	    DOWSE_TEST_GHC=$(CURDIR)/build/ghc/$$version/ghc $(PYTHON) -m pytest tests/test_ghc*.py || exit; \
	done

build/ghc/%/ghc:
	tools/get-ghc $* $(@D)

# Debian 13 and the newest glibc, each in a root of its own. SYSTEMS and TESTS pick some.
SYSTEMS ?= trixie experimental
test-systems:
	@tools/test-systems "$(SYSTEMS)" $(TESTS)

# Each of the readers under libFuzzer. FUZZ picks some.
FUZZ_SECONDS ?= 300
fuzz:
	@tools/deps build test fuzz
	@$(MAKE) --no-print-directory all
	@test -e build/fuzzer/build.ninja || CC=clang meson setup build/fuzzer -Dtests=true -Dfuzzer=true \
	    -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
	    -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
	@ninja -C build/fuzzer tests/fuzz/fuzz
	$(PYTHON) tests/fuzzing.py $(FUZZ_SECONDS) $(FUZZ)

# Only here is a warning of gcc's an error: a newer compiler's must not stop a user's build.
lint:
	@tools/deps build test lint
	@$(MAKE) --no-print-directory units
	@test -e build/strict/build.ninja || CC=gcc meson setup build/strict -Dtests=true -Dwerror=true \
	    -Ddebug=false
	@ninja -C build/strict
	tools/lint

bench:
	@tools/deps build bench
	@$(MAKE) --no-print-directory all
	$(PYTHON) bench/main.py $(BENCH)

install: all
	meson configure build --prefix $(PREFIX)
	meson install -C build

deb:
	@tools/deps build deb
	@$(MAKE) --no-print-directory all
	packaging/deb

clean:
	rm -rf build

.PHONY: all deps demo units sanitized test test-ghc test-systems fuzz lint bench install deb clean
