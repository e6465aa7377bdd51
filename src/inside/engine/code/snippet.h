/* The operations that a probe has asked for, until they become code. */
#pragma once

#include "engine/code/ops.h"
#include "engine/x86/emit.h"

enum {
    SNIPPET_OPS_MAX = 128,
    SNIPPET_LABELS_MAX = 12,
    SNIPPET_REGISTERS_MAX = 4,
    SNIPPET_DATA_BYTES_MAX = 384,
};

enum {
    OPS_LAND = OPS_KINDS_OF_PROBES,
    OPS_JUMP,
    OPS_JUMP_IF_NEGATIVE,
    OPS_BRANCH,
    OPS_CATCH,
    OPS_CATCH_ALL,
    OPS_ROTATE_COPY,
    OPS_READ_FS_BASE,
    OPS_SWITCH_AREA,
    OPS_ENTER_LEAN,
    OPS_CALL_LEAN,
    OPS_LEAN_DATA,
    OPS_CALL,
    OPS_LEAVE
};

struct op {
    uint8_t kind, test, label;
    union {
        struct op_value values[2];
        struct {
            callout_function *function;
            const void *data;
            size_t data_bytes;
        };
    };
};

struct ops {
    struct emitter *code;
    unsigned count, register_count, label_count, data_bytes;
    uint16_t program_registers; /* that it reads */
    uint16_t kept_registers;    /* that are borrowed, and still in use */
    bool adds_constants;        /* which can be done without the flags, at a price */
    bool needs_flags, adds_to_counter, stores_counter;
    struct op list[SNIPPET_OPS_MAX];
    uint8_t data[SNIPPET_DATA_BYTES_MAX];
};

/** Makes @ops an empty snippet that will be written to @code. */
void snippet_begin(struct ops *ops, struct emitter *code);

/** Borrows what the snippet needs, and writes it. */
void snippet_emit(const struct ops *ops);
