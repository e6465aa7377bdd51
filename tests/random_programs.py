"""Writes random assembly: whole programs, and groups of accesses whose bytes are known."""

import itertools
import random
from dataclasses import dataclass

REGISTERS = [("rax", "eax", "ax", "al"), ("rbx", "ebx", "bx", "bl"), ("rcx", "ecx", "cx", "cl"),
             ("rdx", "edx", "dx", "dl"), ("rsi", "esi", "si", "sil"), ("rdi", "edi", "di", "dil"),
             ("rbp", "ebp", "bp", "bpl")] + [
    (f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)]
RAX, RCX = REGISTERS[0], REGISTERS[2]
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
TARGET = "%fs:target@tpoff"
NO_EXECUTABLE_STACK = '.section .note.GNU-stack, "", @progbits\n'

# Each may change `a`, which has any width, or all of it as `q`. It only reads `b` and `r`.
PLAIN = [
    "add {b}, {a}", "sub {b}, {a}", "xor {b}, {a}", "cmp {b}, {a}", "test {b}, {a}", "neg {a}",
    "adc {b}, {a}", "sbb {b}, {a}", "inc {a}", "dec {a}", "rol $1, {a}", "ror $3, {a}",
    "rcl $1, {a}", "rol %cl, {a}", "shl $0, {a}", "bt $5, {r}", "stc", "cmc", "sahf", "not {a}",
    "set{cc} {low}", "cmov{cc} {r}, {q}", "lea 77({q},{r},2), {q}", "bswap {q}", "nop",
    "push {r}; pop {q}", "imul $12345, {r}, {q}", "mov {b}, {a}", "movq {r}, %xmm1",
    "movq %xmm2, {q}",
    "pushf; andq $0x8d5, (%rsp); add (%rsp), {q}; lea 8(%rsp), %rsp"]
WITH_MEMORY = ["mov {m}, {a}", "mov {b}, {m}", "mov {b}, {m}", "add {m}, {a}", "adc {b}, {m}",
               "cmp {m}, {b}", "incb {m}", "set{cc} {m}", "cmov{cc} {m}, {q}", "xchg {a}, {m}",
               "movups {m}, %xmm2", "movups %xmm1, {m}", "push {m}; pop {q}"]


class Program:
    """The code for random_program.c. Flags stay alive across every kind of branch, and no address
    stays in a register, so the results do not depend on where anything lies."""

    def __init__(self, seed, function_count=12):
        self.random = random.Random(seed)
        self.labels = (f".L{n}" for n in itertools.count())
        self.function_count = function_count
        self.counter_count = 0
        self.lines = []

    def free_register(self, bases):
        # The engine keeps r9 to r11 for itself, and moves the flags through rax.
        choices = REGISTERS + [RAX, *REGISTERS[8:11]] * 2
        return self.random.choice([register for register in choices if register not in bases])

    def instruction(self, bases):
        pick = self.random.choice
        a, b, width = self.free_register(bases), self.free_register(bases), pick([0, 0, 1, 2, 3])
        form = pick(WITH_MEMORY if bases and pick([True, False]) else PLAIN)
        if (RAX in bases and form == "sahf") or (RCX in bases and "%cl" in form):
            return
        place = f"{pick([8, 8, 1]) * self.random.randrange(-8, 8)}(%{pick(bases or [a])[0]})"
        self.lines.append(form.format(a=f"%{a[width]}", b=f"%{b[width]}", q=f"%{a[0]}",
                                      r=f"%{b[0]}", low=f"%{a[3]}", m=place, cc=pick(CONDITIONS)))

    def remember(self, register):
        """Mixes a register into xmm0 without touching the flags."""
        self.lines += [f"movq %{register}, %xmm3", "pshufd $0x39, %xmm0, %xmm0",
                       "paddq %xmm3, %xmm0"]

    def with_base(self, function, depth, bases):
        base = self.free_register(bases)
        self.remember(base[0])
        # The last pointer faults, and then the handler replaces it.
        pointer = self.random.choices(range(5), [2, 2, 1, 1, 1])[0]
        self.lines.append(f"mov %fs:pointers@tpoff+{8 * pointer}, %{base[0]}")
        self.sequence(function, depth, bases + [base])
        self.lines.append(f"movq %xmm0, %{base[0]}")

    def branch(self, function, depth, bases):
        over = next(self.labels)
        self.lines.append(f"j{self.random.choice(CONDITIONS + ['mp'])} {over}")
        self.sequence(function, depth, bases)
        self.lines.append(f"{over}:")

    def loop(self, function, depth, bases):
        again, out = next(self.labels), next(self.labels)
        counter = f"%fs:counters@tpoff+{8 * self.counter_count}"
        self.counter_count += 1
        self.lines += [f"movq ${self.random.randint(1, 3)}, {counter}", f"{again}:"]
        self.sequence(function, depth, bases)
        self.lines += self.random.choice([
            [f"decq {counter}", f"jnz {again}"],
            [f"xchg %rcx, {counter}", "lea -1(%rcx), %rcx", f"jrcxz {out}",
             f"xchg %rcx, {counter}", f"jmp {again}", f"{out}:", f"xchg %rcx, {counter}"]])

    def indirect_jump(self, function, depth, bases):
        near, far, register = next(self.labels), next(self.labels), self.free_register(bases)[0]
        self.lines += [f"push %{register}", f"lea {near}(%rip), %{register}",
                       f"mov %{register}, {TARGET}", f"lea {far}(%rip), %{register}",
                       f"cmov{self.random.choice(CONDITIONS)} {TARGET}, %{register}",
                       f"jmp *%{register}", f"{near}:", f"pop %{register}"]
        self.sequence(function, depth, bases)
        self.lines += [f"push %{register}", f"{far}:", f"pop %{register}"]

    def call(self, function, depth, bases):
        if bases or function + 1 == self.function_count:
            return
        callee = f".Lfunction{self.random.randrange(function + 1, self.function_count)}"
        register, stub, over = self.free_register([])[0], next(self.labels), next(self.labels)
        self.lines += self.random.choice([
            [f"call {callee}"],
            [f"push %{register}", f"lea {callee}(%rip), %{register}",
             f"mov %{register}, {TARGET}", f"pop %{register}", f"call *{TARGET}"],
            [f"mov %{register}, {TARGET}", f"lea {stub}(%rip), %{register}",
             f"call *%{register}", f"jmp {over}", f"{stub}:", f"mov {TARGET}, %{register}",
             f"j{self.random.choice(CONDITIONS)} {callee}", "ret", f"{over}:"]])

    def sequence(self, function, depth, bases):
        parts = [self.with_base, self.with_base, self.branch, self.branch, self.loop,
                 self.indirect_jump, self.call]
        for _ in range(self.random.randint(1, 7) if depth else 14):
            if self.random.random() < [0.6, 0.35, 0.2, 0][depth]:
                self.random.choice(parts)(function, depth + 1, bases)
            else:
                self.instruction(bases)

    def source(self):
        self.lines += [".globl generated, generated_end", ".type generated, @function",
                       "generated:"]
        self.lines += [f"push %{register[0]}" for register in REGISTERS]
        self.lines += [f"pxor %xmm{n}, %xmm{n}" for n in range(3)] + ["cmp %eax, %eax"]
        self.lines += [f"mov %fs:state@tpoff+{8 * n}, %{r[0]}" for n, r in enumerate(REGISTERS)]
        self.lines += [f"call .Lfunction{n}" for n in range(self.function_count)]
        self.lines += [f"mov %{r[0]}, %fs:state@tpoff+{8 * n}" for n, r in enumerate(REGISTERS)]
        self.lines += ["lahf", "seto %al", "mov %ax, %fs:state@tpoff+120",
                       "movups %xmm0, %fs:state@tpoff+128"]
        self.lines += [f"pop %{register[0]}" for register in reversed(REGISTERS)] + ["ret"]
        for function in range(self.function_count):
            self.lines.append(f".Lfunction{function}:")
            self.sequence(function, 0, [])
            self.lines.append("ret")
        self.lines += ["generated_end:", ".size generated, . - generated",
                       '.section .tbss, "awT", @nobits', "target: .zero 8",
                       f"counters: .zero {8 * self.counter_count}"]
        return "\n".join(self.lines + [NO_EXECUTABLE_STACK])


# The bytes, whether they are read and written, and the instruction.
ACCESSES = [
    (1, True, False, "movzbl {}, %eax"), (1, False, True, "mov %al, {}"),
    (2, True, False, "cmp {}, %r10w"), (2, False, True, "movw $1, {}"),
    (4, True, False, "mov {}, %r11d"), (4, True, True, "incl {}"), (4, False, True, "mov %eax, {}"),
    (8, True, False, "mov {}, %r9"), (8, False, True, "mov %r10, {}"),
    (8, True, True, "add %rax, {}"), (10, True, False, "fldt {}; fstp %st"),
    (16, True, False, "movups {}, %xmm0"), (16, False, True, "movups %xmm0, {}"),
    (32, True, False, "vmovdqu {}, %ymm0"), (32, False, True, "vmovdqu %ymm0, {}")]
INDEX = 2  # what rsi holds


@dataclass
class Access:
    line: int
    start: int  # from the group's argument
    size: int
    reads: bool
    writes: bool
    skipped_by: int  # bits of the mask


def write_group(rng, lines, name, reach):
    """Adds `void name(char *start, long index, int mask)`, whose accesses lie within `reach`
    bytes of `start`. Returns them."""
    lines += [f".type {name}, @function", f"{name}:", ".cfi_startproc"]
    widest = rng.choice([1, 2, 4, 8, 8, 32, 32])
    is_aligned, scale = rng.random() < 0.6, rng.choice([0, 0, 0, 1, 4, 8])
    moved = rng.choice([0, 0, 8, -24, 3, 200, -70000])
    lines.append(f"lea {moved}(%rdi), %rdi")
    accesses, skipped_by = [], 0
    for _ in range(rng.choice([1, 2, 3, 5, 8, 12])):
        between = rng.random()
        if between < 0.2:
            bit = rng.choice([1, 2])
            lines += [f"test ${bit}, %dl", "jnz 1f"]
            skipped_by |= bit
        elif between < 0.3:
            lines.append("1:")
            skipped_by = 0
        elif between < 0.4:
            step = rng.choice([1, 4, 8, -16])
            lines += ["1:", f"add ${step}, %rdi"]
            moved, skipped_by = moved + step, 0
        size, reads, writes, form = rng.choice([a for a in ACCESSES if a[0] <= min(widest, reach)])
        start = rng.randrange(0, reach - size + 1, min(size, 8) if is_aligned else 1)
        index = f",%rsi,{scale}" if scale else ""
        lines.append(form.format(f"{start - moved - scale * INDEX}(%rdi{index})"))
        accesses.append(Access(len(lines), start, size, reads, writes, skipped_by))
    lines += ["1: ret", ".cfi_endproc", f".size {name}, . - {name}"]
    return accesses


def with_table(lines, rows):
    """The source, with `rows` of words as the array `runs`, which ends with a zero."""
    return "\n".join(lines + [".data", ".globl runs", "runs:"]
                     + [".quad " + ", ".join(map(str, row)) for row in rows + [[0]]]
                     + [NO_EXECUTABLE_STACK])
