#include "engine/services/wrappers.h"

#include <elf.h>
#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "engine/services/returns.h"

enum {
    RULES_MAX = 1 << 14,
    DIVERSIONS_MAX = 1 << 20,
};

struct wrapper {
    uint64_t address; /* 0 once its module is gone */
    bool is_replacement;
};

/* What the name of a wrapper says. Both texts are patterns. */
struct wrapping_rule {
    struct wrapper wrapper;
    char soname[128], function[384];
};

struct diversion {
    uint64_t address;
    struct wrapper wrapper;
    bool is_resolver; /* of an IFUNC: it is the function that this returns which is wrapped */
};

bool wrappers_are_wanted;

static struct wrapping_rule *rules;
static struct diversion *diversions;
static uint32_t rule_count, diversion_count;
static struct map diversions_by_address;

/* Of the module whose symbols are being matched, with the first rule that is new to it. */
static const char *soname;
static uint32_t first_rule;

static void push_call(struct engine_thread *thread, struct wrapped_entry entry)
{
    struct request_notes *notes = &thread->requests;
    while (notes->count && notes->entries[notes->count - 1].sp <= entry.sp)
        notes->count--;
    if (notes->count == ARRAY_COUNT(notes->entries))
        memmove(notes->entries, notes->entries + 1, --notes->count * sizeof entry);
    notes->entries[notes->count++] = entry;
}

/* Deeper entries are those of calls that have ended, such as a signal handler's. */
static const struct wrapped_entry *innermost_call(const struct engine_thread *thread)
{
    const struct request_notes *notes = &thread->requests;
    for (uint32_t i = notes->count; i--;)
        if (notes->entries[i].sp >= thread->registers[RSP])
            return &notes->entries[i];
    return NULL;
}

uint64_t wrappers_original(const struct engine_thread *thread)
{
    const struct wrapped_entry *entry = innermost_call(thread);
    return entry ? entry->function : 0;
}

void wrappers_pass_over(struct engine_thread *thread, uint64_t function, uint64_t return_address)
{
    push_call(thread, (struct wrapped_entry){thread->registers[RSP] - 8, function, return_address});
}

/* The entry stays, since a thread may come to a function's first block more than once. */
static bool is_passed_over(const struct engine_thread *thread)
{
    const struct wrapped_entry *entry = innermost_call(thread);
    uint64_t return_address;
    return entry && entry->sp == thread->registers[RSP] && entry->function == thread->rip &&
           program_read(&return_address, entry->sp, sizeof return_address) &&
           return_address == entry->return_address;
}

static struct diversion *find(uint64_t address)
{
    uint32_t index = map_find(&diversions_by_address, address, 0);
    return index == NO_INDEX ? NULL : &diversions[index];
}

bool wrappers_exist_at(uint64_t address)
{
    return unlikely(diversion_count) && find(address) && find(address)->wrapper.address;
}

/* Of two wrappers of one function, the first stays. */
static void divert(struct diversion wanted)
{
    if (wrappers_exist_at(wanted.address))
        return;
    if (!find(wanted.address)) {
        if (diversion_count == DIVERSIONS_MAX)
            message_fatal("the program wraps too many functions");
        diversions = diversions ?: engine_allocate(DIVERSIONS_MAX * sizeof *diversions);
        engine_map_set(&diversions_by_address, wanted.address, 0, diversion_count++);
    }
    *find(wanted.address) = wanted;
    cache_invalidate(range_at(wanted.address, 1));
}

static void on_resolved(struct engine_thread *thread, const void *wrapper)
{
    engine_lock();
    divert((struct diversion){thread->registers[RAX], *(const struct wrapper *)wrapper, false});
    engine_unlock();
}

static void on_entry(struct engine_thread *thread, const void *data)
{
    const struct diversion *diversion = data;
    const struct wrapper *wrapper = &diversion->wrapper;
    if (diversion->is_resolver) {
        returns_wrap(thread, on_resolved, wrapper, sizeof *wrapper);
    } else if (!is_passed_over(thread)) {
        push_call(thread, (struct wrapped_entry){thread->registers[RSP],
                                                 wrapper->is_replacement ? 0 : thread->rip, 0});
        thread->rip = wrapper->address;
    }
}

void wrappers_emit(struct emitter *code, uint64_t address)
{
    if (!wrappers_exist_at(address))
        return;
    loans_recall(code, UINT16_MAX);
    loans_call_to_change(code, on_entry, find(address), sizeof(struct diversion));
}

/* Decodes a name up to its end or an underscore, in which Z starts an escape. Returns the rest, or
 * NULL. */
static const char *decode_name(const char *text, char *out, size_t capacity)
{
    static const char escapes[] = "a*c:d.h-p+s u_A@D$L(P%R)S/ZZ";
    for (; *text && *text != '_'; text++) {
        char letter = *text;
        if (letter == 'Z') {
            const char *pair = escapes;
            for (text++; *pair && *pair != *text;)
                pair += 2;
            if (!*pair)
                return NULL;
            letter = pair[1];
        }
        if (!--capacity)
            return NULL;
        *out++ = letter;
    }
    *out = '\0';
    return text;
}

/* Such as _vgw00000ZU_libcZdsoZa_getenv. After ZZ, the function's name is encoded too. */
static bool read_rule(const char *name, struct wrapping_rule *out)
{
    out->wrapper.is_replacement = name[3] == 'r';
    name += strlen("_vgw");
    text_take_number(&name);
    bool is_plain = starts_with(name, "ZU_");
    if (!is_plain && !starts_with(name, "ZZ_"))
        return false;
    name = decode_name(name + strlen("ZU_"), out->soname, sizeof out->soname);
    if (!name || *name++ != '_')
        return false;
    if (is_plain)
        return text_copy(out->function, sizeof out->function, name) == strlen(name);
    name = decode_name(name, out->function, sizeof out->function);
    return name && !*name;
}

static bool is_wrapper(const struct module_symbol *symbol)
{
    return starts_with(symbol->name, "_vgw") || starts_with(symbol->name, "_vgr");
}

static void add_rule(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    if (symbol->type != STT_FUNC || likely(!is_wrapper(symbol)))
        return;
    if (rule_count == RULES_MAX)
        message_fatal("the program has too many wrappers");
    rules = rules ?: engine_allocate(RULES_MAX * sizeof *rules);
    rules[rule_count].wrapper.address = symbol->address;
    rule_count += read_rule(symbol->name, &rules[rule_count]);
}

static void apply_rules(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) || is_wrapper(symbol))
        return;
    for (const struct wrapping_rule *rule = rules + first_rule; rule < rules + rule_count; rule++)
        if (rule->wrapper.address && glob_matches(rule->function, symbol->name) &&
            glob_matches(rule->soname, soname))
            divert(
                (struct diversion){symbol->address, rule->wrapper, symbol->type == STT_GNU_IFUNC});
}

static void apply_to_module(struct engine_module *module)
{
    soname = module_soname(module) ?: "NONE";
    if (!module->is_engine && first_rule < rule_count)
        module_each_symbol(module, apply_rules);
}

void wrappers_module_loaded(struct engine_module *module)
{
    if (!wrappers_are_wanted || module->is_engine)
        return;
    first_rule = rule_count;
    module_each_symbol(module, add_rule);
    if (first_rule < rule_count)
        modules_revisit(apply_to_module);
    first_rule = 0;
    apply_to_module(module);
}

void wrappers_module_unloaded(const struct engine_module *module)
{
    for (uint32_t i = 0; i < rule_count; i++)
        if (range_contains(module->code, rules[i].wrapper.address))
            rules[i].wrapper.address = 0;
    while (rule_count && !rules[rule_count - 1].wrapper.address)
        rule_count--;
    for (uint32_t i = 0; i < diversion_count; i++) {
        struct diversion *diversion = &diversions[i];
        if (range_contains(module->code, diversion->address) ||
            range_contains(module->code, diversion->wrapper.address)) {
            diversion->wrapper.address = 0;
            cache_invalidate(range_at(diversion->address, 1));
        }
    }
}
