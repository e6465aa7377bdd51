#include "engine/x86/vectors.h"

#include <cpuid.h>
#include <string.h>

#include "engine/x86/switch.h"

/* The components of an xsave area. */
enum {
    STATE_X87,
    STATE_SSE,
    STATE_AVX,
    STATE_OPMASK = 5,
    STATE_ZMM_UPPER,
    STATE_ZMM_16_TO_31,
    ALL_REGISTERS = 0xff, /* a bit for each of these */
};

enum {
    LEGACY_BYTES = 512,
    HEADER_BYTES = 64,
    SOFTWARE_OFFSET = 464,
    MMX_OFFSET = 32,
    REGISTERS_END = 2688, /* where zmm31 ends, at the most */
    DEFAULT_MXCSR = 0x1f80,
};

struct area {
    _Alignas(VECTOR_AREA_ALIGNMENT) struct _libc_fpstate legacy;
    uint64_t present, header_rest[7];
    uint8_t components[REGISTERS_END - LEGACY_BYTES - HEADER_BYTES];
};

static uint32_t offsets[STATE_ZMM_16_TO_31 + 1];

/* What the kernel writes at SOFTWARE_OFFSET. It grows if the process comes to use AMX. */
static struct _fpx_sw_bytes frame_form;

void vectors_init(void)
{
    for (unsigned state = STATE_AVX; state < ARRAY_COUNT(offsets); state++) {
        unsigned size, unused;
        __cpuid_count(0xd, state, size, offsets[state], unused, unused);
    }
    offsets[STATE_X87] = MMX_OFFSET;
    uint32_t enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    frame_form = (struct _fpx_sw_bytes){.magic1 = FP_XSTATE_MAGIC1,
                                        .extended_size = REGISTERS_END + FP_XSTATE_MAGIC2_SIZE,
                                        .xstate_bv = enabled & ALL_REGISTERS,
                                        .xstate_size = REGISTERS_END};
}

static void read_component(unsigned state, unsigned offset, void *out, size_t bytes)
{
    struct area area;
    area.present = 0;
    switch_save_vectors(&area, 1U << state);
    if (area.present >> state & 1)
        memcpy(out, (uint8_t *)&area + offsets[state] + offset, bytes);
    else
        memset(out, 0, bytes);
}

void vectors_read_part(unsigned number, uint8_t out[VECTOR_BYTES], unsigned bytes)
{
    if (number >= 16) {
        read_component(STATE_ZMM_16_TO_31, (number - 16) * 64, out, 64);
        return;
    }
    memcpy(out, thread_current()->xmm[number], 16);
    if (bytes > 16)
        read_component(STATE_AVX, number * 16, out + 16, 16);
    if (bytes > 32)
        read_component(STATE_ZMM_UPPER, number * 32, out + 32, 32);
}

/* This is the engine's one x87 instruction. It changes nothing, and raises no pending exception. */
unsigned vectors_x87_top(void)
{
    uint16_t status;
    __asm__ volatile("fnstsw %0" : "=a"(status));
    return status >> 11 & 7;
}

/* The area has these registers in the order of the x87 stack. */
void vectors_read_mmx(unsigned number, uint8_t out[VECTOR_BYTES])
{
    read_component(STATE_X87, (number - vectors_x87_top()) % 8 * 16, out, 8);
}

uint64_t vectors_read_opmask(unsigned number)
{
    uint64_t mask;
    read_component(STATE_OPMASK, number * 8, &mask, 8);
    return mask;
}

void vectors_learn(const struct _libc_fpstate *area)
{
    const struct _fpx_sw_bytes *form = (const void *)((const uint8_t *)area + SOFTWARE_OFFSET);
    if (form->magic1 == FP_XSTATE_MAGIC1 && form->xstate_bv > frame_form.xstate_bv)
        frame_form = *form;
}

uint64_t vectors_save_in_frame(uint64_t top)
{
    static const uint8_t zeros[HEADER_BYTES];
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes form = frame_form;
    uint64_t area = align_down(top - form.extended_size, VECTOR_AREA_ALIGNMENT);
    if (!program_write_untold(area + LEGACY_BYTES, zeros, sizeof zeros) ||
        !switch_save_vectors((void *)area, form.xstate_bv) ||
        !program_write_untold(area + SOFTWARE_OFFSET, &form, sizeof form) ||
        !program_write_untold(area + form.xstate_size, &end_mark, sizeof end_mark))
        return 0;
    /* So that a handler's changes to the legacy registers take effect, as the kernel has it. */
    ((struct area *)area)->present |= 1 << STATE_X87 | 1 << STATE_SSE;
    return area;
}

bool vectors_load_from_frame(uint64_t area)
{
    struct _fpx_sw_bytes form;
    if (!program_read(&form, area + SOFTWARE_OFFSET, sizeof form))
        return false;
    if (form.magic1 == FP_XSTATE_MAGIC1)
        return switch_load_vectors((const void *)area, form.xstate_bv & frame_form.xstate_bv);
    struct area legacy = {.present = 1 << STATE_X87 | 1 << STATE_SSE};
    return program_read(&legacy, area, LEGACY_BYTES) && switch_load_vectors(&legacy, ALL_REGISTERS);
}

void vectors_reset(void)
{
    static const struct area initial = {.legacy.mxcsr = DEFAULT_MXCSR};
    switch_load_vectors(&initial, ALL_REGISTERS);
}
