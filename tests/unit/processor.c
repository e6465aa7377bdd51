#include "processor.h"

#include <cpuid.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    TRAP_FLAG = 0x100,
    DEFAULT_X87_CONTROL = 0x37f,
    DEFAULT_MXCSR = 0x1f80,
    SSE_OFFSET = 160,
};

struct machine processor_bits;

static const uint16_t flag_bits[] = {0x1, 0x4, 0x10, 0x40, 0x80, 0x800, FLAG_DIRECTION};

/* Where each component of an xsave area goes in a machine. */
static struct {
    unsigned state, count, bytes, stride;
    size_t place;
    unsigned offset; /* in the area; 0 if the processor lacks it */
} components[] = {
    {1, 16, 16, VECTOR_BYTES, offsetof(struct machine, vectors), SSE_OFFSET},
    {2, 16, 16, VECTOR_BYTES, offsetof(struct machine, vectors[0][16]), 0},
    {5, 8, 8, 8, offsetof(struct machine, masks), 0},
    {6, 16, 32, VECTOR_BYTES, offsetof(struct machine, vectors[0][32]), 0},
    {7, 16, 64, VECTOR_BYTES, offsetof(struct machine, vectors[16]), 0},
};

/* The assembly below uses these. */
uint64_t live_general[REGISTER_COUNT], live_flags, live_own_rsp;
struct {
    _Alignas(VECTOR_AREA_ALIGNMENT) struct _libc_fpstate legacy;
    uint64_t present;
    uint8_t rest[4096];
} live_area;
void live_enter(uint64_t code);
extern const char live_leave[];

#define EACH_NAME ".irp name, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"

__asm__(".pushsection .text\n"
        ".lcomm live_code, 8\n"
        ".globl live_enter, live_leave\n"
        "live_enter:\n"
        ".irp name, rbx,rbp,r12,r13,r14,r15\n push %\\name\n .endr\n"
        "mov %rsp, live_own_rsp(%rip)\n"
        "mov %rdi, live_code(%rip)\n"
        "mov $0xe7, %eax\n xor %edx, %edx\n xrstor64 live_area(%rip)\n"
        "push live_flags(%rip)\n popf\n"
        ".set at, 0\n" EACH_NAME "mov live_general+at(%rip), %\\name\n .set at, at+8\n .endr\n"
        "jmp *live_code(%rip)\n"
        "live_leave:\n"
        ".set at, 0\n" EACH_NAME "mov %\\name, live_general+at(%rip)\n .set at, at+8\n .endr\n"
        "mov live_own_rsp(%rip), %rsp\n"
        "pushf\n pop live_flags(%rip)\n push $0\n popf\n"
        "mov $0xe7, %eax\n xor %edx, %edx\n xsave64 live_area(%rip)\n"
        "fninit\n"
        ".irp name, r15,r14,r13,r12,rbp,rbx\n pop %\\name\n .endr\n"
        "ret\n"
        ".popsection");

static volatile bool is_running;
static volatile int fault;
static volatile uint64_t branched_to;

/* Wherever a branch leads, there is nothing to run. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)info;
    if (!is_running)
        abort();
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (registers[REG_RIP] == PROCESSOR_CODE)
        fault = number;
    else
        branched_to = registers[REG_RIP];
    registers[REG_RIP] = (greg_t)live_leave;
    registers[REG_EFL] &= ~TRAP_FLAG;
}

static void map_page(uint64_t address, int protection)
{
    if (mmap((void *)address, PROCESSOR_DATA_BYTES, protection,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
        abort();
}

static void find_bits(void)
{
    uint32_t enabled, unused;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    for (size_t i = 0; i < ARRAY_COUNT(components); i++) {
        if (i > 0 && (enabled >> components[i].state & 1))
            __cpuid_count(0xd, components[i].state, unused, components[i].offset, unused, unused);
        for (unsigned k = 0; components[i].offset && k < components[i].count; k++)
            memset((char *)&processor_bits + components[i].place + k * components[i].stride, 0xff,
                   components[i].bytes);
    }
    memset(processor_bits.general, 0xff, sizeof processor_bits.general);
    memset(processor_bits.flags, 1, ARRAY_COUNT(flag_bits));
    memset(processor_bits.memory, 0xff, sizeof processor_bits.memory);
    for (unsigned i = 0; i < 8; i++)
        memset(processor_bits.x87[i], 0xff, X87_BYTES);
}

void processor_init(void)
{
    static char stack[1 << 17];
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        sigaction(numbers[i], &action, NULL);
    if (processor_bits.general[0])
        return;
    map_page(PROCESSOR_CODE, PROT_READ | PROT_WRITE | PROT_EXEC);
    map_page(PROCESSOR_DATA, PROT_READ | PROT_WRITE);
    find_bits();
}

void processor_set_code(const uint8_t *bytes, size_t length)
{
    static const uint8_t int3 = 0xcc, jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    const char *leave = live_leave;
    uint8_t *next = mempcpy((void *)PROCESSOR_CODE, bytes, length);
    next = mempcpy(next, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(next, &leave, sizeof leave);
    *(uint8_t *)PROCESSOR_LANDING = int3;
}

static void move_components(struct machine *machine, bool is_to_area)
{
    for (size_t i = 0; i < ARRAY_COUNT(components); i++) {
        unsigned bytes = components[i].bytes;
        for (unsigned k = 0; components[i].offset && k < components[i].count; k++) {
            char *in_area = (char *)&live_area + components[i].offset + k * bytes;
            char *in_machine = (char *)machine + components[i].place + k * components[i].stride;
            if (is_to_area) {
                memcpy(in_area, in_machine, bytes);
                live_area.present |= 1 << components[i].state;
            } else if (live_area.present >> components[i].state & 1) {
                memcpy(in_machine, in_area, bytes);
            } else {
                memset(in_machine, 0, bytes);
            }
        }
    }
}

static void load(struct machine *machine)
{
    memcpy(live_general, machine->general, sizeof live_general);
    live_flags = 0;
    for (size_t i = 0; i < ARRAY_COUNT(flag_bits); i++)
        live_flags |= machine->flags[i] ? flag_bits[i] : 0;
    live_area.legacy = (struct _libc_fpstate){
        .cwd = DEFAULT_X87_CONTROL, .ftw = machine->outcome.x87_tags, .mxcsr = DEFAULT_MXCSR};
    unsigned top = processor_x87_top(machine);
    live_area.legacy.swd = top << 11;
    for (unsigned i = 0; i < 8; i++)
        memcpy(&live_area.legacy._st[i], machine->x87[(top + i) % 8], sizeof machine->x87[i]);
    live_area.present = 1;
    move_components(machine, true);
    memcpy((void *)PROCESSOR_DATA, machine->memory, sizeof machine->memory);
}

static void store(struct machine *machine)
{
    memcpy(machine->general, live_general, sizeof live_general);
    for (size_t i = 0; i < ARRAY_COUNT(flag_bits); i++)
        machine->flags[i] = live_flags & flag_bits[i] ? 1 : 0;
    unsigned top = live_area.legacy.swd >> 11 & 7;
    for (unsigned i = 0; i < 8; i++)
        memcpy(machine->x87[(top + i) % 8], &live_area.legacy._st[i], X87_BYTES);
    move_components(machine, false);
    memcpy(machine->memory, (void *)PROCESSOR_DATA, sizeof machine->memory);
    machine->outcome.rip = branched_to;
    machine->outcome.mxcsr = live_area.legacy.mxcsr;
    machine->outcome.x87_status = live_area.legacy.swd;
    machine->outcome.x87_tags = live_area.legacy.ftw;
}

int processor_run(const struct machine *before, struct machine *after)
{
    *after = *before;
    load(after);
    fault = 0;
    branched_to = 0;
    is_running = true;
    live_enter(PROCESSOR_CODE);
    is_running = false;
    __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
    store(after);
    return fault;
}
