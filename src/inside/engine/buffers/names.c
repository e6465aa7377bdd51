#include "engine/buffers/names.h"

#include "base/message.h"
#include "base/text.h"
#include "engine/engine.h"

enum {
    NAME_SLOTS = 1 << 14,
    NAMES_MAX = NAME_SLOTS / 2,
};

struct joined_name {
    const char *stem, *suffix;
    uint32_t index;
    char text[48];
};

/* A slot holds a name's place plus one. It is stored after the name, and never changes again, so
 * readers need no lock. */
static _Atomic uint16_t slots[NAME_SLOTS];
static struct joined_name *names;
static _Atomic uint32_t name_count;

/* Returns the name's place plus one, or 0 with the slot where it belongs in *@slot. */
static unsigned find(const struct joined_name *key, size_t *slot)
{
    *slot = hash_u64(hash_u64((uintptr_t)key->stem + key->index) ^ (uintptr_t)key->suffix);
    for (;; ++*slot) {
        *slot %= NAME_SLOTS;
        unsigned found = slots[*slot];
        if (!found ||
            (names[found - 1].stem == key->stem && names[found - 1].suffix == key->suffix &&
             names[found - 1].index == key->index))
            return found;
    }
}

static unsigned add(struct joined_name key)
{
    struct message *text = MESSAGE("%s%s", key.stem, key.suffix);
    if (key.index != NO_INDEX)
        message_format(text, "[%u]", key.index);
    text_copy(key.text, sizeof key.text, text->text);
    engine_lock();
    size_t slot;
    unsigned found = find(&key, &slot);
    if (!found && name_count < NAMES_MAX) {
        names = names ? names : engine_allocate(NAMES_MAX * sizeof *names);
        names[name_count] = key;
        slots[slot] = found = ++name_count;
    }
    engine_unlock();
    return found;
}

const char *names_join(const char *stem, const char *suffix, uint32_t index)
{
    struct joined_name key = {.stem = stem, .suffix = suffix, .index = index};
    size_t slot;
    unsigned found = find(&key, &slot);
    if (unlikely(!found) && name_count < NAMES_MAX)
        found = add(key);
    return found ? names[found - 1].text : stem;
}
