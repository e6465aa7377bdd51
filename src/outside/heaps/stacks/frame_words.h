/* Whether a word in a live frame is its function's own, or was left there by calls that have
 * returned. Only the function's machine code is asked. */
#pragma once

#include "heaps/stacks/stacks.h"

struct frame_word {
    const struct target_frame *frame; /* NULL if the word is in none that can be judged */
    enum word_evidence evidence;
    /* From the nearest address at or below it that the function takes, to the next one. Its start
     * is 0 if there is none, or if the function names this very word. */
    struct range object;
};

/** @root is of the kind ROOT_STACK. */
struct frame_word frame_word_judge(const struct heap *heap, const struct heap_root *root);
