/* Says why a program has aborted, from the frames that led there and what its libraries keep. */
#include <string.h>

#include "base/text.h"
#include "capture/crash/scene.h"
#include "names/demangle/demangle.h"
#include "names/elf/elf_file.h"
#include "target/thread_locals.h"

enum {
    MOST_FRAMES = 48, /* from the signal to the code that gave up */
    LARGEST_THREAD_LOCALS_BYTES = 1 << 20,
    MOST_BASE_CLASSES = 8,
};

/* The layout of an exception, by the Itanium C++ ABI. */
enum {
    /* From its start to its _Unwind_Exception, in libstdc++ and in libc++abi. */
    GNU_HEADER_OFFSET = 80,
    LLVM_HEADER_OFFSET = 96,
    /* From that header back to its type, and on to the object that was thrown. */
    HEADER_TO_TYPE_BYTES = 80,
    HEADER_TO_OBJECT_BYTES = 32,
    /* In a std::type_info; the second only for a class with one base. */
    TYPE_NAME_OFFSET = 8,
    TYPE_BASE_OFFSET = 16,
};

/* The header's first word. Its last byte is 1 for one that std::rethrow_exception has made. */
#define GNU_EXCEPTION UINT64_C(0x474e5543432b2b00)  /* "GNUCC++" */
#define LLVM_EXCEPTION UINT64_C(0x434c4e47432b2b00) /* "CLNGC++" */

static const char *function_at(const struct crash_scene *scene, size_t frame)
{
    const char *name = scene_function(scene, scene->pcs.items[frame]);
    return name ? after_prefix(name, "__GI_") ?: name : "";
}

static bool passes_through(const struct crash_scene *scene, const char *const *prefixes)
{
    for (size_t i = 0; i < min_u64(scene->pcs.count, MOST_FRAMES); i++)
        if (starts_with_any(function_at(scene, i), prefixes))
            return true;
    return false;
}

static uint64_t find_variable(const struct known_module *module, const char *name)
{
    const uint32_t tables[] = {SHT_DYNSYM, SHT_SYMTAB};
    for (size_t table = 0; module && module->symbolizer && table < ARRAY_COUNT(tables); table++) {
        struct elf_symbols symbols =
            elf_file_symbols(symbolizer_file(module->symbolizer), tables[table]);
        for (size_t i = 0; i < symbols.count; i++) {
            struct elf_symbol symbol = elf_symbols_get(&symbols, i);
            if (symbol.section != SHN_UNDEF && strcmp(symbol.name, name) == 0)
                return symbol.address;
        }
    }
    return 0;
}

/* glibc keeps what it has printed, after a count of 32 bits. If the program itself has called
 * abort, that may be left from an abort which it has survived. */
static void read_last_words(const struct crash_scene *scene, struct buffer *out)
{
    for (size_t i = 0; i + 1 < min_u64(scene->pcs.count, MOST_FRAMES); i++) {
        uint64_t pc = scene->pcs.items[i], offset, callers_offset;
        const struct known_module *libc = scene_module(scene, pc, &offset);
        if (strcmp(function_at(scene, i), "abort") != 0 ||
            scene_module(scene, scene->pcs.items[i + 1], &callers_offset) != libc)
            continue;
        uint64_t variable = find_variable(libc, "__abort_msg");
        uint64_t message = variable ? target_word(scene->target, pc - offset + variable) : 0;
        if (message)
            scene_append_text(scene, message + sizeof(uint32_t), out);
        return;
    }
}

/* The header of the exception that starts at @start, or 0 if none does. */
static uint64_t exception_header(const struct target *target, uint64_t start)
{
    if (!target_find_mapping(target, start))
        return 0;
    uint64_t gnu = start + GNU_HEADER_OFFSET, llvm = start + LLVM_HEADER_OFFSET;
    uint64_t gnu_class = target_word(target, gnu), llvm_class = target_word(target, llvm);
    if (gnu_class == GNU_EXCEPTION || llvm_class == LLVM_EXCEPTION)
        return gnu_class == GNU_EXCEPTION ? gnu : llvm;
    /* One that is thrown again points at the first object, near where a type would be. */
    if (gnu_class == GNU_EXCEPTION + 1)
        return target_word(target, start) - HEADER_TO_OBJECT_BYTES;
    if (llvm_class == LLVM_EXCEPTION + 1)
        return target_word(target, start + sizeof start) - HEADER_TO_OBJECT_BYTES;
    return 0;
}

/* std::terminate counts as a handler, so the runtime's list of caught exceptions starts with the
 * one in question. That list is in a thread-local variable which has no name in a stripped file. */
static uint64_t find_exception(struct crash_scene *scene)
{
    struct target *target = scene->target;
    target_thread_vector_push(&target->threads, (struct target_thread){
                                                    scene->tid,
                                                    .registers.fs_base = scene->thread_pointer,
                                                });
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector blocks = {0};
    target_list_thread_locals(target, &scene->code.modules, &blocks);
    VECTOR_EACH (block, &blocks) {
        uint64_t bytes = min_u64(range_size(block->range), LARGEST_THREAD_LOCALS_BYTES);
        SCOPED(u64_vector_deinit)
        struct u64_vector words =
            target_read_words(target, range_at(align_up(block->range.start, 8), bytes));
        VECTOR_EACH (word, &words) {
            uint64_t header = exception_header(target, *word);
            if (header)
                return header;
        }
    }
    return 0;
}

static struct buffer mangled_name(const struct crash_scene *scene, uint64_t type)
{
    struct buffer name = {0};
    uint64_t address = target_word(scene->target, type + TYPE_NAME_OFFSET);
    /* gcc marks the name of a local type with a star. */
    scene_append_text(scene, address + ((char)target_word(scene->target, address) == '*'), &name);
    return name;
}

/* These two classes keep a pointer to their text just after that to their virtual functions. */
static bool has_standard_text(const struct crash_scene *scene, uint64_t type)
{
    for (unsigned i = 0; type && i < MOST_BASE_CLASSES; i++) {
        SCOPED(buffer_deinit) struct buffer name = mangled_name(scene, type);
        if (starts_with_any(buffer_text(&name), WORDS("St13runtime_error", "St11logic_error")))
            return true;
        type = target_word(scene->target, type + TYPE_BASE_OFFSET);
    }
    return false;
}

static void explain_exception(const struct crash_scene *scene, uint64_t header,
                              struct diagnosis *out)
{
    uint64_t type = target_word(scene->target, header - HEADER_TO_TYPE_BYTES);
    SCOPED(buffer_deinit) struct buffer mangled = mangled_name(scene, type), decoded = {0};
    AUTO(free) char *symbol = memory_format("_ZTS%s", buffer_text(&mangled));
    demangle_name(symbol, false, &decoded);
    const char *name = after_prefix(buffer_text(&decoded), "typeinfo name for ");
    out->cause = CRASH_UNCAUGHT_EXCEPTION;
    buffer_format(&out->explanation, "An exception%s%s ended in std::terminate.",
                  name ? " of the type " : "", name ?: "");
    if (has_standard_text(scene, type))
        scene_append_text(scene, target_word(scene->target, header + HEADER_TO_OBJECT_BYTES + 8),
                          &out->message);
}

static void conclude(struct diagnosis *out, enum crash_cause cause, const char *explanation)
{
    out->cause = cause;
    buffer_format(&out->explanation, "%s", explanation);
}

static void explain_terminate(struct crash_scene *scene, struct diagnosis *out)
{
    uint64_t header = find_exception(scene);
    if (passes_through(scene, WORDS("__cxa_pure_virtual")))
        conclude(out, CRASH_TERMINATE,
                 "It called a pure virtual function, as happens through an object that is being "
                 "constructed, or has been destroyed.");
    else if (header)
        explain_exception(scene, header, out);
    else if (passes_through(scene, WORDS("__cxa_throw", "__gxx_personality")))
        conclude(out, CRASH_UNCAUGHT_EXCEPTION, "An exception ended in std::terminate.");
    else
        conclude(out, CRASH_TERMINATE,
                 "It called std::terminate, as the destructor of a std::thread that was not joined "
                 "does.");
}

static bool is_from_malloc(const char *message)
{
    return starts_with_any(message,
                           WORDS("malloc", "free", "realloc", "munmap_chunk", "mremap_chunk",
                                 "corrupted", "double free", "invalid fastbin", "tcache",
                                 "int_mallinfo", "_int_", "__malloc", "break adjusted", "unaligned",
                                 "invalid chunk", "Fatal glibc error: malloc"));
}

void diagnose_abort(struct crash_scene *scene, struct diagnosis *out)
{
    read_last_words(scene, &out->message);
    const char *message = buffer_text(&out->message);
    /* The text of an assertion starts with the program's name, and may be translated. */
    bool is_assertion =
        passes_through(scene, WORDS("__assert_fail", "__assert_perror_fail",
                                    "std::__glibcxx_assert_fail", "g_assertion_")) ||
        strstr(message, "Assertion `");
    if (is_assertion && !starts_with(message, "Fatal glibc error"))
        conclude(out, CRASH_ASSERTION, "An assertion failed.");
    else if (passes_through(scene, WORDS("__stack_chk_fail")) ||
             starts_with(message, "*** stack smashing"))
        conclude(out, CRASH_CANARY,
                 "The function was about to return, and found the canary after its local variables "
                 "overwritten. One of them has overflowed.");
    else if (starts_with(message, "*** buffer overflow"))
        conclude(
            out, CRASH_FORTIFY,
            "_FORTIFY_SOURCE stopped a call that was given more than its buffer has room for.");
    else if (starts_with(message, "*** "))
        conclude(out, CRASH_FORTIFY, "_FORTIFY_SOURCE stopped a call that was not safe.");
    else if (is_from_malloc(message))
        conclude(out, CRASH_HEAP_CORRUPTED,
                 "glibc's malloc found its heap damaged, or was given what is no live block. The "
                 "mistake may be an earlier one, which 'dowse check' finds as it is made.");
    else if (*message)
        conclude(out, CRASH_ABORT, "The C library aborted the program.");
    else if (passes_through(scene, WORDS("std::terminate", "__cxxabiv1::__terminate", "__cxa_throw",
                                         "__cxa_rethrow", "__cxa_pure_virtual", "__gxx_personality",
                                         "__cxa_call_terminate", "std::rethrow_exception")))
        explain_terminate(scene, out);
    else if (passes_through(scene,
                            WORDS("core::panicking::", "rust_panic", "__rustc::rust_panic",
                                  "std::panicking::rust_panic", "std::panicking::begin_panic",
                                  "std::panicking::panic_with_hook")))
        conclude(out, CRASH_PANIC, "It panicked where a panic cannot unwind, and so aborted.");
    else if (scene->signal.is_abort || passes_through(scene, WORDS("abort")))
        conclude(out, CRASH_ABORT, "It called abort.");
    else
        conclude(out, CRASH_ABORT, "It sent itself SIGABRT, as abort does.");
}
