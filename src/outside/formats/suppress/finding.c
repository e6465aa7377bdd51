#include "formats/suppress/finding.h"

#include <string.h>

#include "analysis/sites/function_name.h"
#include "analysis/sites/totals.h"

enum {
    MOST_CALLS = 11 /* with the callee, the 12 that Valgrind keeps unless told otherwise */
};

#define OPERATOR_NEW(name) \
    name "|" name "RKSt9nothrow_t|" name "St11align_val_t|" name "St11align_val_tRKSt9nothrow_t"

/* Valgrind's replacements call one another, in ways that differ between its versions. */
static const char *const callees[ALLOCATOR_COUNT] = {
    [ALLOCATOR_MALLOC] = "malloc",
    [ALLOCATOR_CALLOC] = "calloc",
    [ALLOCATOR_REALLOC] = "realloc|malloc|malloc realloc",
    [ALLOCATOR_REALLOCARRAY] =
        "reallocarray|realloc|malloc|realloc reallocarray|malloc reallocarray",
    [ALLOCATOR_POSIX_MEMALIGN] = "posix_memalign|memalign posix_memalign",
    [ALLOCATOR_ALIGNED_ALLOC] = "aligned_alloc|memalign",
    [ALLOCATOR_MEMALIGN] = "memalign",
    [ALLOCATOR_VALLOC] = "valloc|memalign|memalign valloc",
    [ALLOCATOR_PVALLOC] = "pvalloc",
    [ALLOCATOR_NEW] = OPERATOR_NEW("_Znwm"),
    [ALLOCATOR_NEW_ARRAY] = OPERATOR_NEW("_Znam"),
};

struct finding finding_of_blocks(enum allocator allocator, uint32_t stack, enum leak_kind kind)
{
    return (struct finding){"Leak", .leak_kind = kind, .callee = callees[allocator],
                            .stack = stack};
}

struct finding finding_of_leak(const struct recording *recording, const struct leak *leak)
{
    if (leak->site == NO_INDEX)
        return (struct finding){"Leak", .leak_kind = leak->kind, .callee = "malloc",
                                .stack = STACK_BROKEN};
    const struct site *site = &recording->sites.items[leak->site];
    return finding_of_blocks(site->allocator, site->stack, leak->kind);
}

#define OPERATOR_DELETE(name) \
    name "|" name "m|" name "RKSt9nothrow_t|" name "St11align_val_t|" name "mSt11align_val_t"

static const char *callee_for(const char *routine)
{
    static const char *const spellings[][2] = {
        {"new", OPERATOR_NEW("_Znwm")},
        {"new[]", OPERATOR_NEW("_Znam")},
        {"delete", OPERATOR_DELETE("_ZdlPv")},
        {"delete[]", OPERATOR_DELETE("_ZdaPv")},
        {"aligned_alloc", "aligned_alloc|memalign"},
        {"memcpy", "memcpy|memmove|memcpy@@GLIBC_2.14|memcpy@GLIBC_2.2.5"},
        {"memcmp", "memcmp|bcmp|__memcmp_sse4_1"},
        {"strchr", "strchr|index"},
        {"strrchr", "strrchr|rindex"},
        {"its pool", NULL},
    };
    for (size_t i = 0; routine && i < ARRAY_COUNT(spellings); i++)
        if (strcmp(routine, spellings[i][0]) == 0)
            return spellings[i][1];
    return routine;
}

/* From glibc 2.41 on, most system calls are made in helpers for the cancelling of threads. Which
 * of them show depends on the number of threads, and on the version of Valgrind. */
uint32_t finding_count_cancel_frames(const struct recording *recording, uint32_t stack)
{
    uint32_t count = 0;
    for (struct stack_place place = {stack, 0}; !stack_is_end(place.stack);
         place = place_caller(recording, place), count++) {
        const char *name = place_name(recording, place);
        if (!name || !strstr(name, "syscall_cancel"))
            break;
    }
    return count;
}

static void describe_system_call(struct finding *finding, const char *call, const char *parameter,
                                 bool is_whole)
{
    finding->kind = "Param";
    finding->parameter = (struct call_parameter){call, parameter, is_whole};
    snprintf(finding->detail, sizeof finding->detail, "%s(%s)",
             call_parameter_memcheck_call(call, parameter), parameter);
    if (starts_with(parameter, "vector["))
        snprintf(finding->older_detail, sizeof finding->older_detail, "%s(vector[...])", call);
}

/* Memcheck sees no argument of a routine, but what its own version of the routine does with it. */
static void describe_use(struct finding *finding, const struct memory_error *error)
{
    static const char *const sized[] = {"Value1", "Value2",  "Value4",
                                        "Value8", "Value16", "Value32"};
    bool is_sized = error->size_bytes <= 32 && __builtin_popcountll(error->size_bytes) == 1;
    if (error->use == USE_REQUEST)
        finding->kind = "User";
    else if (error->use == USE_ADDRESS || error->use == USE_JUMP)
        finding->kind = is_sized ? sized[__builtin_ctzll(error->size_bytes)] : "Value8";
    else
        finding->kind = "Cond";
    if (error->use == USE_ARGUMENT)
        finding->other_kind = "Value8";
}

static void describe_argument(struct finding *finding, const struct recording *recording,
                              const struct memory_error *error)
{
    static const char *const kinds[DETAIL_COUNT] = {[DETAIL_WRONG_SIZE] = "SizeMismatch",
                                                    [DETAIL_WRONG_ALIGNMENT] = "AlignMismatch",
                                                    [DETAIL_NEGATIVE_SIZE] = "FishyValue",
                                                    [DETAIL_BAD_ALIGNMENT] = "BadAlign"};
    finding->kind = kinds[error->detail];
    if (error->detail != DETAIL_NEGATIVE_SIZE)
        return;
    const char *call =
        call_parameter_memcheck_routine(recording_text(recording, error->routine) ?: "");
    const char *parameter = recording_text(recording, error->parameter) ?: "";
    finding->parameter = (struct call_parameter){call, parameter, false};
    snprintf(finding->detail, sizeof finding->detail, "%s(%s)", call, parameter);
}

static const char *const access_kinds[] = {"Addr1", "Addr2", "Addr4", "Addr8", "Addr16", "Addr32"};

/* The sizes in which Memcheck's own version of a routine may access memory, added up. */
static unsigned steps_of(const char *routine)
{
    if (strcmp(routine, "memcpy") == 0 || strcmp(routine, "memmove") == 0)
        return 1 | 2 | 8;
    if (strcmp(routine, "memset") == 0)
        return 1 | 4 | 8;
    if (strcmp(routine, "memcmp") == 0)
        return 1 | 8;
    return *routine == 'w' ? 4 : 1;
}

struct finding finding_of_error(const struct recording *recording, const struct memory_error *error)
{
    struct finding finding = {.callee = callee_for(recording_text(recording, error->routine)),
                              .stack = error->stack};
    if (error->system_call) {
        describe_system_call(&finding, recording_text(recording, error->system_call),
                             recording_text(recording, error->parameter) ?: "",
                             error->kind != MEMORY_UNINITIALISED);
        finding.optional_frames = finding_count_cancel_frames(recording, error->stack);
    } else if (error->kind == MEMORY_UNINITIALISED) {
        describe_use(&finding, error);
    } else if (error->detail == DETAIL_CLIENT_CHECK) {
        finding.kind = "User";
    } else if (error_detail_is_about_pool(error->detail)) {
        finding.kind = "Mempool";
    } else if (error->detail == DETAIL_ZERO_SIZE) {
        finding.kind = "ReallocZero";
    } else if (error_detail_has_argument(error->detail)) {
        describe_argument(&finding, recording, error);
    } else if (error->access == MEMORY_UNTOUCHED) {
        finding.kind = error->kind == MEMORY_OVERLAP ? "Overlap" : "Free";
    } else if (error->access == MEMORY_EXECUTE) {
        finding.kind = "Jump";
    } else {
        finding.has_any_size = error->routine || error->size_bytes > 32 ||
                               __builtin_popcountll(error->size_bytes) != 1;
        uint64_t sizes = error->routine ? steps_of(recording_text(recording, error->routine))
                         : finding.has_any_size ? 1
                                                : error->size_bytes;
        finding.kind = access_kinds[__builtin_ctzll(sizes)];
        finding.other_sizes = sizes & (sizes - 1);
    }
    return finding;
}

void finding_append_inlined_name(struct buffer *out, const char *function)
{
    SCOPED(buffer_deinit) struct buffer path = {0};
    name_append_path(&path, function);
    const char *last = buffer_text(&path);
    for (const char *at = last; *at && !starts_with(last, "operator"); at++)
        if (*at == ':' || *at == ' ')
            last = at + 1;
    buffer_append(out, last, strlen(last));
}

/* A wildcard stands for what a line cannot hold. */
static void append_text(struct buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        bool is_lost = (unsigned char)text[i] < ' ' || (text[i] == ' ' && i + 1 == length);
        buffer_push(out, is_lost ? '?' : text[i]);
    }
}

static size_t common_end(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t count = 0;
    while (count < a_length && count < b_length &&
           a[a_length - count - 1] == b[b_length - count - 1])
        count++;
    return count;
}

/* One line for all the ways of writing the callee as one frame. The first way is such a one. */
static void append_callee(struct buffer *out, const char *callee)
{
    size_t first = strcspn(callee, "|"), start = first, end = first;
    bool is_alone = true;
    for (const char *way = callee; (way = strchr(way, '|'));) {
        size_t length = strcspn(++way, "|");
        if (memchr(way, ' ', length))
            continue;
        is_alone = false;
        while (strncmp(callee, way, start) != 0)
            start--;
        end = min_u64(end, common_end(callee, first, way, length));
    }
    if (is_alone || start >= end)
        buffer_format(out, "   fun:%.*s%s\n", (int)start, callee, is_alone ? "" : "*");
    else
        buffer_format(out, "   fun:*%.*s\n", (int)end, callee + first - end);
}

/* Valgrind adds template arguments to inlined names, and versions to some of a library's. */
static void append_frame(struct buffer *out, struct roles *roles, struct stack_place place)
{
    const struct recording *recording = roles->recording;
    const struct function *function = place_function(recording, place);
    const char *name = place_generic_name(recording, place);
    const char *symbol = function->symbol ? recording_text(recording, function->symbol) : name;
    const char *module = place_module(recording, place);
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (name && place_is_inlined(recording, place)) {
        finding_append_inlined_name(&text, name);
        AUTO(free) char *instance = memory_format("%s<", buffer_text(&text));
        bool is_rust_path = strstr(name, "::") && !strchr(name, '(');
        if (strstr(name, instance) || is_rust_path)
            buffer_push(&text, '*');
    } else if (symbol) {
        buffer_append(&text, symbol, strcspn(symbol, "@"));
        if (roles_get(roles, place) == ROLE_RUNTIME && module && strstr(module, ".so"))
            buffer_push(&text, '*');
    }
    buffer_format(out, text.count ? "   fun:" : "   obj:");
    if (!text.count && module)
        buffer_format(&text, "*%s%s*", strchr(module, '/') ? "/" : "", path_base(module));
    else if (!text.count)
        buffer_push(&text, '*');
    append_text(out, text.items, text.count);
    buffer_push(out, '\n');
}

static void append_stack(struct buffer *out, struct roles *roles, const struct finding *finding)
{
    if (finding->optional_frames)
        buffer_format(out, "   ...\n");
    size_t calls = 0, depth = 0;
    for (struct stack_place place = {finding->stack, 0};
         !stack_is_end(place.stack) && calls < MOST_CALLS;
         place = place_caller(roles->recording, place), depth++) {
        if (calls && roles_get(roles, place) == ROLE_STARTUP)
            return;
        if (depth >= finding->optional_frames)
            append_frame(out, roles, place);
        calls += !place_is_inlined(roles->recording, place);
    }
}

static void write_entry(struct entry_writer *writer, const struct recording *recording,
                        const struct finding *finding, const char *extra_frame)
{
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
    SCOPED(buffer_deinit) struct buffer body = {0}, name = {0};
    bool is_leak = strcmp(finding->kind, "Leak") == 0;
    buffer_format(&body, "   %s:%s\n", starts_with(finding->kind, "Fd") ? "CoreError" : "Memcheck",
                  finding->kind);
    if (is_leak)
        buffer_format(&body, "   match-leak-kinds: %s\n", leak_kind_names[finding->leak_kind]);
    else if (*finding->detail)
        buffer_format(&body, "   %s\n", finding->detail);
    if (extra_frame)
        buffer_format(&body, "   fun:%s\n", extra_frame);
    if (finding->callee)
        append_callee(&body, finding->callee);
    append_stack(&body, &roles, finding);
    size_t count = writer->written.texts.count;
    if (strings_intern(&writer->written, buffer_text(&body)) <= count)
        return;
    buffer_format(&name, "%s", is_leak ? "leak" : finding->kind);
    uint32_t owner =
        stack_is_end(finding->stack)
            ? NO_STRING
            : place_function(recording, roles_past_runtime(&roles, finding->stack))->name;
    if (owner) {
        SCOPED(buffer_deinit) struct buffer path = {0};
        name_append_path(&path, recording_text(recording, owner));
        buffer_format(&name, " in ");
        append_text(&name, path.items, path.count);
    }
    fprintf(writer->out, "{\n   %s\n%s}\n", buffer_text(&name), buffer_text(&body));
}

/* Debian 12's Valgrind has a frame more for posix_memalign. One entry with "..." would cover both
 * stacks, but also hide the leaks of every function that the caller calls. */
void entry_writer_add(struct entry_writer *writer, const struct recording *recording,
                      struct finding finding)
{
    write_entry(writer, recording, &finding, NULL);
    for (unsigned sizes = finding.other_sizes; sizes; sizes &= sizes - 1) {
        finding.kind = access_kinds[__builtin_ctz(sizes)];
        write_entry(writer, recording, &finding, NULL);
    }
    if (finding.callee == callees[ALLOCATOR_POSIX_MEMALIGN])
        write_entry(writer, recording, &finding, "memalign");
    /* It also numbers the parts only for preadv and pwritev, and there it warns of "[...]". */
    if (starts_with(finding.older_detail, "readv(") ||
        starts_with(finding.older_detail, "writev(")) {
        memcpy(finding.detail, finding.older_detail, sizeof finding.detail);
        write_entry(writer, recording, &finding, NULL);
    }
}

void entry_writer_deinit(struct entry_writer *writer)
{
    strings_deinit(&writer->written);
}
