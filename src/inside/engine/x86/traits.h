/* What Zydis does not tell about a mnemonic, or tells wrongly. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>

enum {
    TRAIT_CLASS = 7,             /* the bits that hold an enum computation_class */
    TRAIT_SAME_CANCELS = 1 << 3, /* one register as both sources does not matter */
    TRAIT_PUSHES = 1 << 4,       /* on the x87 stack */
    TRAIT_POPS = 1 << 5,
    TRAIT_POPS_AGAIN = 1 << 6,
    TRAIT_SAVES_X87 = 1 << 7,
    TRAIT_LOADS_X87 = 1 << 8,
    TRAIT_AND_VECTORS = 1 << 9,    /* It saves or loads the vector and mask registers too. */
    TRAIT_WHOLE_VECTORS = 1 << 10, /* It uses other bytes than the lowest, which Zydis gives. */
    TRAIT_KNOWN = 1 << 15,
};

/** Needs the engine's lock, and its own %fs. */
unsigned traits_of(ZydisMnemonic mnemonic);

/** Whether the mnemonic @name is one of @names, which spaces divide. In those, ? is any one letter
 *  and * is any ending, and each also stands for itself after a v. */
bool traits_is_among(const char *name, const char *names);
