#include "tracker/raw_exits.h"

#include <emmintrin.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/syscall.h"
#include "tracker/ending.h"
#include "tracker/exports.h"
#include "tracker/patches.h"

enum {
    /* More code than this is searched only in a Go program, since it delays the start. */
    MOST_SEARCHED_BYTES = 8 << 20,
    MOST_RUN_BYTES = 40,

    PREFIX_REX = 0x40, /* and the next 15 */
    PREFIX_WIDE = 0x48,
    OPCODE_XOR = 0x31,
    OPCODE_XOR_BACK = 0x33,
    OPCODE_SIGN_EXTEND = 0x63,
    OPCODE_STORE = 0x89,
    OPCODE_LOAD = 0x8b,
    OPCODE_SET = 0xb8, /* plus the register */
    OPCODE_SET_WIDE = 0xc7,
    OPERANDS_TWO_REGISTERS = 3, /* the top two bits of the byte after the opcode */
    OPERANDS_SHORT_OFFSET = 1,
};

#define SYSCALL_BYTES "\x0f\x05"

/* What follows the copy of the moves. A system call destroys rcx and r11, so this may too. */
struct __attribute__((packed)) stub_end {
    uint8_t put_in_ecx_eax_plus[2];
    int32_t minus_number;
    uint8_t skip_next_if_rcx_is_zero[2];
    struct jump_instruction back;
    uint8_t put_in_r11[2];
    uint64_t system_call;
    uint8_t jump_through_next_word[6];
    const void *door;
};

/* Go's stacks are small, so the door changes to another, which one thread has at a time. */
__attribute__((used)) static struct {
    _Alignas(16) char stack[32 << 10];
    struct unwind_frame frame;
    uint32_t is_taken;
} room;

__attribute__((used)) static void on_exit_group(void)
{
    room.frame.interrupted = true;
    ending_by_system_call(&room.frame);
}

#define SAVE_IN_ROOM(NAME, name, dwarf, is_saved) "mov %%" #name ", room+%c0+8*" #dwarf "(%%rip)\n"

/* It is jumped to in place of the system call, whose address is in r11. */
__attribute__((naked)) static void door(void)
{
    __asm__("1: lock btsl $0, room+%c2(%%rip); jc 1b\n" EACH_REGISTER(
                SAVE_IN_ROOM) "mov %%r11, room+%c0+8*%c3(%%rip)\n"
                              "lea room+%c1(%%rip), %%rsp; mov %%rdi, %%rbx\n"
                              "call on_exit_group\n"
                              "movl $0, room+%c2(%%rip); mov %%rbx, %%rdi; mov %4, %%eax; syscall"
            :
            : "i"(offsetof(__typeof__(room), frame.registers)), "i"(sizeof room.stack),
              "i"(offsetof(__typeof__(room), is_taken)), "i"(CFI_RIP), "i"(SYS_exit_group));
}

/* The length of a move that means the same at any address, or 0 for any other instruction. */
static size_t plain_move_bytes(const uint8_t *code)
{
    size_t prefix = (*code & ~15) == PREFIX_REX ? 1 : 0;
    uint8_t opcode = code[prefix], operands = code[prefix + 1];
    if ((opcode & ~7) == OPCODE_SET)
        return prefix && *code >= PREFIX_WIDE ? 0 : prefix + 5;
    if (opcode == OPCODE_SET_WIDE)
        return operands >> 6 == OPERANDS_TWO_REGISTERS ? prefix + 6 : 0;
    if (opcode != OPCODE_XOR && opcode != OPCODE_XOR_BACK && opcode != OPCODE_SIGN_EXTEND &&
        opcode != OPCODE_STORE && opcode != OPCODE_LOAD)
        return 0;
    if (operands >> 6 == OPERANDS_SHORT_OFFSET)
        return prefix + ((operands & 7) == RSP ? 4 : 3);
    return operands >> 6 == OPERANDS_TWO_REGISTERS ? prefix + 2 : 0;
}

/* The start of the instruction that puts the number at @number in a register, or NULL. */
static const uint8_t *find_setter(const uint8_t *number)
{
    if (number[-3] == PREFIX_WIDE && number[-2] == OPCODE_SET_WIDE)
        return number - 3;
    /* With this before it, it may be a move to r8 or above, or it may not. */
    bool may_have_prefix = number[-2] == PREFIX_REX + 1;
    return (number[-1] & ~7) == OPCODE_SET && !may_have_prefix ? number - 1 : NULL;
}

/* Only the first instruction is overwritten, since the program may jump to any of the others. */
static void divert(const uint8_t *start, size_t bytes)
{
    uint8_t *stub = patches_map_near((uintptr_t)start, PAGE_BYTES);
    if (!stub)
        return;
    const struct stub_end end = {
        {0x8d, 0x88},
        -SYS_exit_group,
        {0xe3, sizeof end.back},
        patches_jump((uintptr_t)stub + bytes + offsetof(struct stub_end, back),
                     (uintptr_t)start + bytes),
        {0x49, 0xbb},
        (uintptr_t)(start + bytes),
        {0xff, 0x25},
        door};
    const struct jump_instruction away = patches_jump((uintptr_t)start, (uintptr_t)stub);
    if (patches_write((uintptr_t)stub, start, bytes) &&
        patches_write((uintptr_t)stub + bytes, &end, sizeof end))
        patches_write((uintptr_t)start, &away, sizeof away);
}

static void consider(const uint8_t *number)
{
    const uint8_t *start = find_setter(number);
    for (size_t bytes = 0; start && bytes < MOST_RUN_BYTES && plain_move_bytes(start + bytes);) {
        bytes += plain_move_bytes(start + bytes);
        if (memcmp(start + bytes, SYSCALL_BYTES, 2) == 0)
            divert(start, bytes);
    }
}

/* A run may be read past the end of the segment, but not past that of its last page. */
static void search(const uint8_t *code, size_t bytes)
{
    const __m128i low_byte = _mm_set1_epi8((char)SYS_exit_group);
    size_t readable = align_up((uintptr_t)code + bytes, PAGE_BYTES) - (uintptr_t)code;
    for (size_t at = sizeof(__m128i); at < bytes && at + 2 * MOST_RUN_BYTES < readable;
         at += sizeof(__m128i)) {
        __m128i others = _mm_loadu_si128((const void *)(code + at)) ^ low_byte;
        for (unsigned i = 1; i < sizeof(uint32_t); i++)
            others |= _mm_loadu_si128((const void *)(code + at + i));
        unsigned matches = _mm_movemask_epi8(_mm_cmpeq_epi8(others, _mm_setzero_si128()));
        for (; unlikely(matches); matches &= matches - 1)
            consider(code + at + __builtin_ctz(matches));
    }
}

void raw_exits_catch(void)
{
    const struct link_map *program = _r_debug.r_map;
    bool is_go = exports_find_in(program, "_cgo_topofstack").address != NULL;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    for (const Elf64_Phdr *it = segments; it < segments + getauxval(AT_PHNUM); it++)
        if (it->p_type == PT_LOAD && it->p_flags == (PF_R | PF_X) &&
            (is_go || it->p_filesz <= MOST_SEARCHED_BYTES))
            search((const uint8_t *)(program->l_addr + it->p_vaddr), it->p_filesz);
}
