#include "engine/x86/cpuid.h"

#include <cpuid.h>

#include "engine/services/writes.h"

static const struct {
    uint32_t leaf, subleaf;
    enum reg reg;
    uint32_t bits;
} hidden[] = {
    {7, 0, RBX, 1 << 4 | 1 << 11},          /* HLE, RTM */
    {7, 0, RCX, 1 << 7},                    /* shadow stacks */
    {7, 1, RAX, 1 << 0 | 1 << 1 | 1 << 2},  /* SHA512, SM3, SM4 */
    {7, 1, RAX, 1 << 3 | 1 << 7},           /* RAO-INT, CMPccXADD */
    {7, 1, RAX, 1 << 21 | 1 << 23},         /* AMX-FP16, AVX-IFMA */
    {7, 1, RAX, 1U << 31},                  /* MOVRS */
    {7, 1, RDX, 1 << 4 | 1 << 5 | 1 << 10}, /* AVX-VNNI-INT8, AVX-NE-CONVERT, AVX-VNNI-INT16 */
    {7, 1, RDX, 1 << 8},                    /* AMX-COMPLEX */
    {7, 1, RDX, 1 << 19 | 1 << 21},         /* AVX10, APX */
};

void cpuid_answer(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t *registers = thread->registers;
    uint32_t leaf = registers[RAX], subleaf = registers[RCX], a, b, c, d;
    __cpuid_count(leaf, subleaf, a, b, c, d);
    registers[RAX] = a;
    registers[RBX] = b;
    registers[RCX] = c;
    registers[RDX] = d;
    for (size_t i = 0; i < ARRAY_COUNT(hidden); i++)
        if (hidden[i].leaf == leaf && hidden[i].subleaf == subleaf)
            registers[hidden[i].reg] &= ~hidden[i].bits;
    writes_tell_registers(thread,
                          (struct register_write){WRITE_BY_ENGINE, .general = 1 << RAX | 1 << RBX |
                                                                              1 << RCX | 1 << RDX});
}

/* In a virtual machine the instruction takes microseconds, so the answer is kept. */
bool cpuid_has_bmi2(void)
{
    static bool is_known, has_bmi2;
    uint32_t a, b, c, d;
    if (!is_known)
        has_bmi2 = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_BMI2);
    is_known = true;
    return has_bmi2;
}
