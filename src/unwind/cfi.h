/* Reads a loaded module's .eh_frame: how to get from a frame to its caller's.
 * Freestanding, without state, and safe in a signal handler. */
#pragma once

#include "arch/x86_64/registers.h"
#include "base/macros.h"

enum cfi_how {
    CFI_UNCHANGED,
    CFI_UNDEFINED,
    CFI_AT_OFFSET,     /* saved at the frame base plus offset */
    CFI_IS_OFFSET,     /* is the frame base plus offset */
    CFI_IS_REGISTER,   /* is register `base` plus offset */
    CFI_AT_EXPRESSION, /* saved where the expression says */
    CFI_IS_EXPRESSION,
};

struct cfi_rule {
    uint8_t how, base;
    uint16_t expression_bytes;
    union {
        int64_t offset;
        const uint8_t *expression;
    };
};

/** The rules at one instruction. */
struct cfi_row {
    struct cfi_rule frame_base; /* the caller's rsp; CFI_IS_REGISTER or CFI_IS_EXPRESSION */
    struct cfi_rule registers[CFI_REGISTER_COUNT];
    bool is_signal_frame; /* the next rip is an interrupted instruction, not a return address */
};

/** A function and its entry, as offsets. */
struct __attribute__((packed)) cfi_pair {
    int32_t start, entry;
};

struct cfi_module {
    struct range memory; /* nothing outside it is read */
    uint64_t eh_frame_hdr;
    /* From cfi_make_index, in place of that; counted from the start of `memory`. */
    const struct cfi_pair *index;
    uint32_t index_count;
    uint64_t only_entry; /* in place of either: the address of the one entry that is to be used */
};

/** For a module that has no .eh_frame_hdr, as a static program has none. @room has as many bytes as
 *  the section @eh_frame, and must outlive the module. */
void cfi_make_index(struct cfi_module *module, struct range eh_frame, struct cfi_pair *room);

/** False if no entry covers @pc, or if the tables are damaged. */
bool cfi_find_row(const struct cfi_module *module, uint64_t pc, struct cfi_row *out);

/** The code that the entry for @pc covers: a function, or the cold part of one. */
bool cfi_find_function(const struct cfi_module *module, uint64_t pc, struct range *out);

/** Reads the entry at @address, and returns where the next is; or 0 at the end of the table, or if
 *  it is damaged. *@code is what the entry covers, which is empty for a common one. */
uint64_t cfi_read_entry(const struct cfi_module *module, uint64_t address, struct range *code);
