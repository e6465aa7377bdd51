/* Runs random instructions on random registers, and prints the state at the signal that ends each
 * try. Usage: random_code SEED COUNT [writable] [exact-flags] */
#include <Zydis/Zydis.h>
#include <cpuid.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CODE ((uint8_t *)0x200000000)
#define DATA ((uint64_t *)0x200010000)
#define LOW_DATA ((uint64_t *)0x10000000)

enum {
    PAGE = 4096,
    WORDS = PAGE / 8,
    PADDING = 112, /* where the code is all int3 */
    ARITHMETIC = 0x8d5,
    DIRECTION = 0x400,
    GENERAL_PROTECTION = 13,
    XSAVE_HEADER = 512,
};

static uint64_t state;
static sigjmp_buf done;
static bool exact_flags, ends_indirectly;
static struct {
    unsigned offset, bytes;
} components[8];

static uint64_t random_word(void)
{
    __uint128_t product = (__uint128_t)(state += 0x9e3779b97f4a7c15) * (state ^ 0xe7037ed1a0b428db);
    return product ^ product >> 64;
}

static uint64_t random_value(void)
{
    switch (random_word() % 8) {
    case 0:
        return random_word();
    case 1:
    case 2:
        return random_word() % 40;
    case 3:
        return (uintptr_t)LOW_DATA + random_word() % PAGE;
    case 4:
        return ends_indirectly ? (uintptr_t)CODE + PADDING + random_word() % 64
                               : -random_word() % 3;
    default:
        return (uintptr_t)DATA + random_word() % PAGE / 16 * 16;
    }
}

static bool is_deterministic(const ZydisDecodedInstruction *in)
{
    static const ZydisInstructionCategory left_out[] = {
        ZYDIS_CATEGORY_SYSTEM,    ZYDIS_CATEGORY_SYSCALL,  ZYDIS_CATEGORY_SYSRET,
        ZYDIS_CATEGORY_INTERRUPT, ZYDIS_CATEGORY_RDRAND,   ZYDIS_CATEGORY_RDSEED,
        ZYDIS_CATEGORY_RDPID,     ZYDIS_CATEGORY_RDPRU,    ZYDIS_CATEGORY_RDWRFSGS,
        ZYDIS_CATEGORY_XSAVE,     ZYDIS_CATEGORY_XSAVEOPT, ZYDIS_CATEGORY_PKU,
        ZYDIS_CATEGORY_SEGOP,     ZYDIS_CATEGORY_VTX,      ZYDIS_CATEGORY_MPX,
        ZYDIS_CATEGORY_WAITPKG,   ZYDIS_CATEGORY_AMX_TILE, ZYDIS_CATEGORY_UINTR};
    static const char *const names[] = {"cpuid",   "popf",   "iret",    "fxsave",
                                        "fnstenv", "fnsave", "fxrstor", "xbegin",
                                        "monitor", "mwait",  "mcommit"};
    for (size_t i = 0; i < sizeof left_out / sizeof *left_out; i++)
        if (in->meta.category == left_out[i])
            return false;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(ZydisMnemonicGetString(in->mnemonic), names[i], strlen(names[i])) == 0)
            return false;
    bool loads_segment = in->opcode_map ? in->mnemonic == ZYDIS_MNEMONIC_POP : in->opcode == 0x8e;
    bool is_branch = in->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE || in->raw.imm[0].is_relative;
    /* Processors disagree on whether this is a pause or an exchange. */
    if (in->mnemonic == ZYDIS_MNEMONIC_PAUSE && in->raw.rex.B)
        return false;
    return !loads_segment && in->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
           in->encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX &&
           !(is_branch && (in->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)) &&
           !(in->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS);
}

/* Plain random bytes would seldom be a vector instruction, or be relative to rip. */
static void draw_bytes(uint8_t bytes[24])
{
    static const char *const starts[] = {"",         "",         "\x48",     "\x4d", "\x0f",
                                         "\x66\x0f", "\xf3",     "\xf2",     "\xc5", "\xc4\xe2",
                                         "\xc4\x43", "\x62\xf1", "\x62\x92", "\x67", "\xff"};
    for (int i = 0; i < 24; i++)
        bytes[i] = random_word();
    const char *start = starts[random_word() % (sizeof starts / sizeof *starts)];
    memcpy(bytes, start, strlen(start));
    if (random_word() % 2) {
        uint8_t *modrm = &bytes[strlen(start) + random_word() % 4];
        *modrm = random_word() % 2 ? (*modrm & 0x38) | 5 : *modrm & 0x3f;
    }
}

/* Returns its length. Branches lead into the padding, and rip to the data. */
static size_t write_instruction(uint8_t *at, const ZydisDecoder *decoder)
{
    uint8_t bytes[24];
    ZydisDecodedInstruction in;
    do
        draw_bytes(bytes);
    while (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder, NULL, bytes, sizeof bytes, &in)) ||
           !is_deterministic(&in));
    if (in.raw.imm[0].is_relative) {
        int32_t distance = CODE + PADDING - (at + in.length);
        memcpy(bytes + in.raw.imm[0].offset, &distance, in.raw.imm[0].size / 8);
    } else if (in.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
        int32_t distance = (uint8_t *)&DATA[random_word() % WORDS & ~1] - (at + in.length);
        memcpy(bytes + in.raw.disp.offset, &distance, sizeof distance);
    }
    ends_indirectly = in.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && !in.raw.imm[0].is_relative;
    memcpy(at, bytes, in.length);
    return in.length;
}

static void on_start(int number, siginfo_t *info, void *pointer)
{
    (void)number, (void)info;
    mcontext_t *machine = &((ucontext_t *)pointer)->uc_mcontext;
    for (int i = 0; i < REG_RIP; i++)
        machine->gregs[i] = random_value();
    machine->gregs[REG_RIP] = (greg_t)CODE;
    machine->gregs[REG_EFL] = random_word() & (ARITHMETIC | DIRECTION);
    uint8_t *area = (uint8_t *)machine->fpregs;
    for (int state = 1; state < 8; state++) {
        for (unsigned i = 0; i < components[state].bytes; i += 8)
            *(uint64_t *)(area + components[state].offset + i) = random_value();
        area[XSAVE_HEADER] |= (components[state].bytes > 0) << state;
    }
}

static uint64_t digest(uint64_t hash, const void *start, size_t bytes)
{
    for (size_t i = 0; i < bytes / 8; i++)
        hash = (hash ^ ((const uint64_t *)start)[i]) * 0x100000001b3 + (hash >> 29);
    return hash;
}

static uint64_t digest_vectors(const struct _libc_fpstate *area)
{
    static const uint8_t zeros[1024];
    uint64_t hash = digest(area->mxcsr << 16 | area->swd, area->_st, sizeof area->_st);
    for (int state = 1; state < 8; state++) {
        bool is_saved = ((const uint8_t *)area)[XSAVE_HEADER] >> state & 1;
        hash = digest(hash, is_saved ? (const uint8_t *)area + components[state].offset : zeros,
                      components[state].bytes);
    }
    return hash;
}

static void on_end(int number, siginfo_t *info, void *pointer)
{
    mcontext_t *machine = &((ucontext_t *)pointer)->uc_mcontext;
    greg_t *registers = machine->gregs;
    if (number == SIGALRM) {
        puts("endless");
        siglongjmp(done, 1);
    }
    /* The processor faults at a branch to an impossible address, and the engine at its target. */
    if (ends_indirectly &&
        (registers[REG_TRAPNO] == GENERAL_PROTECTION || (uint64_t)registers[REG_RIP] >> 47)) {
        puts("wild");
        siglongjmp(done, 1);
    }
    greg_t shown_flags = DIRECTION | (exact_flags || number == SIGTRAP ? ARITHMETIC : 0);
    printf("signal %d/%d at %llx on %p flags %llx registers %lx vectors %lx memory %lx\n", number,
           info->si_code, registers[REG_RIP], info->si_addr, registers[REG_EFL] & shown_flags,
           digest(0, registers, 8 * REG_RIP), digest_vectors(machine->fpregs),
           digest(digest(0, DATA, PAGE), LOW_DATA, PAGE));
    siglongjmp(done, 1);
}

static void set_up(void)
{
    static char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_end, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (const int *number = (const int[]){SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGALRM, 0};
         *number; number++)
        sigaction(*number, &action, NULL);
    action.sa_sigaction = on_start;
    sigaction(SIGUSR1, &action, NULL);
    for (void *const *page = (void *const[]){CODE, DATA, LOW_DATA, NULL}; *page; page++)
        mmap(*page, PAGE, PROT_READ | PROT_WRITE | (*page == CODE ? PROT_EXEC : 0),
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    components[1].offset = 160;
    components[1].bytes = 256;
    unsigned enabled, unused;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    for (int state = 2; state < 8; state++)
        if (enabled >> state & 1 && state != 3 && state != 4)
            __cpuid_count(0xd, state, components[state].bytes, components[state].offset, unused,
                          unused);
}

static void write_try(const ZydisDecoder *decoder)
{
    uint8_t *end = memset(CODE, 0xcc, PAGE);
    ends_indirectly = false;
    for (int left = 1 + random_word() % 4; left-- && !ends_indirectly;)
        end += write_instruction(end, decoder);
    for (const uint8_t *byte = CODE; byte < end; byte++)
        printf("%02x", *byte);
    putchar(' ');
    for (int i = 0; i < WORDS; i++)
        LOW_DATA[i] = DATA[i] = random_value();
}

int main(int argc, char **argv)
{
    bool is_writable = false;
    for (int i = 3; i < argc; i++) {
        is_writable |= strcmp(argv[i], "writable") == 0;
        exact_flags |= strcmp(argv[i], "exact-flags") == 0;
    }
    state = strtoull(argv[1], NULL, 10) << 32;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    set_up();
    for (volatile long left = atol(argv[2]); left > 0; left--) {
        if (!is_writable)
            mprotect(CODE, PAGE, PROT_READ | PROT_WRITE);
        write_try(&decoder);
        if (!is_writable)
            mprotect(CODE, PAGE, PROT_READ | PROT_EXEC);
        alarm(10);
        if (!sigsetjmp(done, 1))
            raise(SIGUSR1);
    }
    return 0;
}
