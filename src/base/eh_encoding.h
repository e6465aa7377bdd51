/* The numbers of .eh_frame, which say how they are encoded. Freestanding. */
#pragma once

#include <dwarf.h>

#include "base/cursor.h"

/** The number in a pointer of @encoding, before any base is added. */
static inline uint64_t eh_read_number(struct cursor *in, uint8_t encoding, unsigned word_bytes)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_fixed(in, word_bytes);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_fixed(in, 8);
    case DW_EH_PE_uleb128:
        return cursor_varint(in);
    case DW_EH_PE_sleb128:
        return cursor_signed_varint(in);
    case DW_EH_PE_udata2:
        return cursor_fixed(in, 2);
    case DW_EH_PE_sdata2:
        return (int16_t)cursor_fixed(in, 2);
    case DW_EH_PE_udata4:
        return cursor_fixed(in, 4);
    case DW_EH_PE_sdata4:
        return (int32_t)cursor_fixed(in, 4);
    default:
        in->failed = true;
        return 0;
    }
}
