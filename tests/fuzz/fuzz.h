/* The fuzz targets. DOWSE_FUZZ_TARGET names one; the current folder has what tests/fuzzing.py made.
 *
 * A small input is the file itself. A large one is a list of edits to a base file, so that no
 * checksum and no sheer size keeps the fuzzer from the parser. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/** Ends the process: the harness itself has failed. */
void fuzz_require(struct error *error);

/** Runs a command of dowse's, whose words are separated by spaces. */
void fuzz_command(const char *line);

/** A file that is changed in place, and put back. */
struct base {
    uint8_t *start;
    size_t count;
    struct u64_vector places; /* of its words that are not zero */
    struct u64_vector undo;   /* pairs of a place and a word */
};

struct base base_map(const char *path);
struct base base_over(void *start, size_t count);
void base_list_places(struct base *base, struct range range);

/** Each edit takes 8 bytes of @edits. With @near_ends, only the first and last places change. */
void base_edit(struct base *base, struct bytes edits, bool near_ends);
void base_restore(struct base *base);

void fuzz_recording(struct bytes input);
void fuzz_ledger(struct bytes input);
void fuzz_costs(struct bytes input);
void fuzz_blocks(struct bytes input);
void fuzz_core(struct bytes input);
void fuzz_glibc(struct bytes input);
void fuzz_ghc(struct bytes input);
void fuzz_elf(struct bytes input);
void fuzz_packets(struct bytes input);
