#include "capture/gdb/register_set.h"

#include <cpuid.h>
#include <string.h>

/* The components of an xsave area. */
enum {
    PART_X87,
    PART_SSE,
    PART_AVX,
    PART_OPMASK = 5,
    PART_ZMM_UPPER,
    PART_ZMM_16_TO_31,
    PART_COUNT
};

enum {
    X87_INITIAL_CONTROL = 0x37f,
    X87_TAG_EMPTY = 3,
    MXCSR_BITS = 0xffff,
    CORE_FEATURES_OFFSET = 464,
};

/** The registers, and what gdb wants besides. */
struct register_image {
    union {
        struct debug_registers own;
        struct _libc_fpstate legacy;
    };
    uint32_t cs, ss, null_segment, full_tags;
    uint64_t orig_rax;
};

#define AT(member) offsetof(struct register_image, member)
#define GENERAL(name, reg, type)                                          \
    {                                                                     \
        "core", name, 1, 0, 8, type, PART_X87, AT(own.general[reg]), 8, 0 \
    }
#define SMALL(name, member, bytes)                                 \
    {                                                              \
        "core", name, 1, 0, 4, "int32", PART_X87, member, bytes, 0 \
    }

/* A row stands for `count` registers, which have their numbers between the two parts of the name.
 * Within the parts from AVX on, the offset counts from the part's start. */
static const struct register_row {
    const char *feature, *name;
    uint8_t count, first, bytes;
    const char *type;
    uint8_t part;
    uint16_t offset;
    uint8_t stored_bytes, stride;
} rows[] = {
    GENERAL("rax", RAX, "int64"),
    GENERAL("rbx", RBX, "int64"),
    GENERAL("rcx", RCX, "int64"),
    GENERAL("rdx", RDX, "int64"),
    GENERAL("rsi", RSI, "int64"),
    GENERAL("rdi", RDI, "int64"),
    GENERAL("rbp", RBP, "data_ptr"),
    GENERAL("rsp", RSP, "data_ptr"),
    {"core", "r#", 8, 8, 8, "int64", PART_X87, AT(own.general[R8]), 8, 8},
    {"core", "rip", 1, 0, 8, "code_ptr", PART_X87, AT(own.rip), 8, 0},
    {"core", "eflags", 1, 0, 4, "i386_eflags", PART_X87, AT(own.rflags), 4, 0},
    SMALL("cs", AT(cs), 4),
    SMALL("ss", AT(ss), 4),
    SMALL("ds", AT(null_segment), 4),
    SMALL("es", AT(null_segment), 4),
    SMALL("fs", AT(null_segment), 4),
    SMALL("gs", AT(null_segment), 4),
    {"core", "st#", 8, 0, 10, "i387_ext", PART_X87, AT(legacy._st), 10, 16},
    SMALL("fctrl", AT(legacy.cwd), 2),
    SMALL("fstat", AT(legacy.swd), 2),
    SMALL("ftag", AT(full_tags), 2),
    SMALL("fiseg", AT(legacy.rip) + 4, 4),
    SMALL("fioff", AT(legacy.rip), 4),
    SMALL("foseg", AT(legacy.rdp) + 4, 4),
    SMALL("fooff", AT(legacy.rdp), 4),
    SMALL("fop", AT(legacy.fop), 2),
    {"sse", "xmm#", 16, 0, 16, "vec128", PART_SSE, AT(legacy._xmm), 16, 16},
    {"sse", "mxcsr", 1, 0, 4, "i386_mxcsr", PART_SSE, AT(legacy.mxcsr), 4, 0},
    {"linux", "orig_rax", 1, 0, 8, "int64", PART_X87, AT(orig_rax), 8, 0},
    {"segments", "fs_base", 1, 0, 8, "int64", PART_X87, AT(own.fs_base), 8, 0},
    {"segments", "gs_base", 1, 0, 8, "int64", PART_X87, AT(own.gs_base), 8, 0},
    {"avx", "ymm#h", 16, 0, 16, "uint128", PART_AVX, 0, 16, 16},
    {"avx512", "xmm#", 16, 16, 16, "vec128", PART_ZMM_16_TO_31, 0, 16, 64},
    {"avx512", "ymm#h", 16, 16, 16, "uint128", PART_ZMM_16_TO_31, 16, 16, 64},
    {"avx512", "k#", 8, 0, 8, "uint64", PART_OPMASK, 0, 8, 8},
    {"avx512", "zmm#h", 16, 0, 32, "halves", PART_ZMM_UPPER, 0, 32, 32},
    {"avx512", "zmm#h", 16, 16, 32, "halves", PART_ZMM_16_TO_31, 32, 32, 64},
};

/** Where each part from AVX on lies in the area. */
struct vector_layout {
    uint64_t features;
    struct range parts[PART_COUNT];
};

/* cpuid takes microseconds in a virtual machine, and gdb asks for registers at every step. */
static const struct vector_layout *vector_layout(void)
{
    static _Thread_local struct vector_layout layout;
    if (layout.features)
        return &layout;
    uint32_t enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    layout.features = enabled & DEBUG_VECTOR_FEATURES;
    for (unsigned part = PART_AVX; part < PART_COUNT; part++) {
        unsigned bytes, offset, unused;
        if (!(layout.features >> part & 1))
            continue;
        __cpuid_count(0xd, part, bytes, offset, unused, unused);
        layout.parts[part] = range_at(offset, bytes);
    }
    return &layout;
}

#define ROWS_EACH(row)                                                                       \
    for (const struct register_row *(row) = rows; (row) < rows + ARRAY_COUNT(rows); (row)++) \
        if (vector_layout()->features >> (row)->part & 1)

/* @names has one for each bit, with a dash for a bit that has none. */
static void describe_flags(struct buffer *out, const char *type, const char *names)
{
    buffer_format(out, "<flags id=\"%s\" size=\"4\">", type);
    for (unsigned bit = 0; *names; bit++, names += strspn(names, " ")) {
        int length = (int)strcspn(names, " ");
        if (*names != '-')
            buffer_format(out, "<field name=\"%.*s\" start=\"%u\" end=\"%u\"/>", length, names, bit,
                          bit);
        names += length;
    }
    buffer_format(out, "</flags>");
}

static void describe_vectors(struct buffer *out)
{
    static const struct {
        const char *name, *type;
        unsigned count;
    } views[] = {{"v4_float", "ieee_single", 4}, {"v2_double", "ieee_double", 2},
                 {"v16_int8", "int8", 16},       {"v8_int16", "int16", 8},
                 {"v4_int32", "int32", 4},       {"v2_int64", "int64", 2}};
    for (size_t i = 0; i < ARRAY_COUNT(views); i++)
        buffer_format(out, "<vector id=\"%s\" type=\"%s\" count=\"%u\"/>", views[i].name,
                      views[i].type, views[i].count);
    buffer_format(out, "<vector id=\"halves\" type=\"uint128\" count=\"2\"/><union id=\"vec128\">");
    for (size_t i = 0; i < ARRAY_COUNT(views); i++)
        buffer_format(out, "<field name=\"%s\" type=\"%s\"/>", views[i].name, views[i].name);
    buffer_format(out, "<field name=\"uint128\" type=\"uint128\"/></union>");
}

static void begin_feature(struct buffer *out, const char *feature)
{
    buffer_format(out, "<feature name=\"org.gnu.gdb.i386.%s\">", feature);
    if (strcmp(feature, "core") == 0)
        describe_flags(out, "i386_eflags",
                       "CF - PF - AF - ZF SF TF IF DF OF - - NT - RF VM AC VIF VIP ID");
    if (strcmp(feature, "sse") == 0)
        describe_flags(out, "i386_mxcsr", "IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM - - FZ");
    if (strcmp(feature, "sse") == 0 || strcmp(feature, "avx512") == 0)
        describe_vectors(out);
}

void register_set_describe(struct buffer *out)
{
    buffer_format(out, "<?xml version=\"1.0\"?><target><architecture>i386:x86-64</architecture>"
                       "<osabi>GNU/Linux</osabi>");
    const char *feature = "";
    ROWS_EACH(row)
    {
        if (strcmp(feature, row->feature) != 0) {
            buffer_format(out, "%s", *feature ? "</feature>" : "");
            begin_feature(out, feature = row->feature);
        }
        int stem = (int)strcspn(row->name, "#");
        for (unsigned i = 0; i < row->count; i++) {
            buffer_format(out, "<reg name=\"%.*s", stem, row->name);
            if (row->name[stem])
                buffer_format(out, "%u%s", row->first + i, row->name + stem + 1);
            buffer_format(out, "\" bitsize=\"%u\" type=\"%s\"/>", 8U * row->bytes, row->type);
        }
    }
    buffer_format(out, "</feature></target>");
}

/* Gives the parts that xsave has called unused their initial values. */
static void complete(struct debug_registers *registers)
{
    const struct vector_layout *layout = vector_layout();
    uint8_t *area = registers->vectors, present = area[DEBUG_PRESENT_OFFSET];
    struct _libc_fpstate legacy;
    memcpy(&legacy, area, sizeof legacy);
    if (!(present & 1 << PART_X87)) {
        memset(&legacy, 0, offsetof(struct _libc_fpstate, mxcsr));
        memset(legacy._st, 0, sizeof legacy._st);
        legacy.cwd = X87_INITIAL_CONTROL;
    }
    if (!(present & 1 << PART_SSE))
        memset(legacy._xmm, 0, sizeof legacy._xmm);
    memcpy(area, &legacy, sizeof legacy);
    for (unsigned part = PART_AVX; part < PART_COUNT; part++)
        if (!(present >> part & 1))
            memset(area + layout->parts[part].start, 0, range_size(layout->parts[part]));
    memset(area + DEBUG_PRESENT_OFFSET, 0, 64);
    area[DEBUG_PRESENT_OFFSET] = layout->features;
}

/* AMD's processors place the parts differently, and gdb before version 14 knows only Intel's way.
 */
size_t register_set_for_core(const struct debug_registers *registers,
                             uint8_t out[DEBUG_VECTOR_BYTES])
{
    static const uint16_t offsets[PART_COUNT] = {[PART_AVX] = 576,
                                                 [PART_OPMASK] = 1088,
                                                 [PART_ZMM_UPPER] = 1152,
                                                 [PART_ZMM_16_TO_31] = 1664};
    const struct vector_layout *layout = vector_layout();
    struct debug_registers whole = *registers;
    complete(&whole);
    size_t bytes = offsets[PART_AVX];
    memset(out, 0, DEBUG_VECTOR_BYTES);
    memcpy(out, whole.vectors, bytes);
    memcpy(out + CORE_FEATURES_OFFSET, &layout->features, sizeof layout->features);
    for (unsigned part = PART_AVX; part < PART_COUNT; part++) {
        struct range place = layout->parts[part];
        memcpy(out + offsets[part], whole.vectors + place.start, range_size(place));
        bytes = max_u64(bytes, range_size(place) ? offsets[part] + range_size(place) : 0);
    }
    return bytes;
}

/* xsave keeps only whether an x87 register is in use, and gdb wants what kind of number it has. */
static unsigned tag_of(const struct _libc_fpstate *legacy, unsigned physical)
{
    enum {
        VALID,
        ZERO,
        SPECIAL
    };
    const struct _libc_fpxreg *value = &legacy->_st[(physical - (legacy->swd >> 11)) % 8];
    uint64_t significand;
    memcpy(&significand, value->significand, sizeof significand);
    unsigned exponent = value->exponent & INT16_MAX;
    if (!(legacy->ftw >> physical & 1))
        return X87_TAG_EMPTY;
    if (!exponent)
        return significand ? SPECIAL : ZERO;
    return exponent != INT16_MAX && significand >> 63 ? VALID : SPECIAL;
}

static void make_image(const struct debug_registers *registers, struct register_image *out)
{
    *out =
        (struct register_image){.own = *registers, .cs = 0x33, .ss = 0x2b, .orig_rax = UINT64_MAX};
    complete(&out->own);
    for (unsigned i = 0; i < 8; i++)
        out->full_tags |= tag_of(&out->legacy, i) << 2 * i;
}

static uint8_t *place_of(struct register_image *image, const struct register_row *row, unsigned i)
{
    return (uint8_t *)image + vector_layout()->parts[row->part].start + row->offset +
           (size_t)i * row->stride;
}

bool register_set_get(const struct debug_registers *registers, uint64_t number, struct buffer *out)
{
    struct register_image image;
    make_image(registers, &image);
    size_t start = out->count;
    uint64_t next = 0;
    ROWS_EACH(row)
    {
        for (unsigned i = 0; i < row->count; i++, next++) {
            uint8_t value[32] = {0};
            memcpy(value, place_of(&image, row, i), row->stored_bytes);
            if (number == next || number == NO_INDEX)
                buffer_append(out, value, row->bytes);
        }
    }
    return out->count > start;
}

/* Upper halves that are said to be in use slow down all SSE code, even if they are zeros. */
static void settle_image(struct register_image *image)
{
    static const uint8_t zeros[1024];
    image->legacy.ftw = 0;
    for (unsigned i = 0; i < 8; i++)
        image->legacy.ftw |= ((image->full_tags >> 2 * i & 3) != X87_TAG_EMPTY) << i;
    image->legacy.mxcsr &= MXCSR_BITS;
    for (unsigned part = PART_AVX; part < PART_COUNT; part++) {
        struct range place = vector_layout()->parts[part];
        if (memcmp(image->own.vectors + place.start, zeros, range_size(place)) == 0)
            image->own.vectors[DEBUG_PRESENT_OFFSET] &= ~(1 << part);
    }
}

bool register_set_put(struct debug_registers *registers, uint64_t number, struct bytes value)
{
    struct register_image image;
    make_image(registers, &image);
    struct cursor in = bytes_cursor(value, 0);
    uint64_t next = 0;
    ROWS_EACH(row)
    {
        for (unsigned i = 0; i < row->count; i++, next++) {
            const void *bytes =
                number == next || number == NO_INDEX ? cursor_bytes(&in, row->bytes) : NULL;
            if (bytes)
                memcpy(place_of(&image, row, i), bytes, row->stored_bytes);
        }
    }
    if (in.failed || cursor_remaining(&in) || !value.count)
        return false;
    settle_image(&image);
    *registers = image.own;
    return true;
}
