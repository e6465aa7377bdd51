/* A stack as lines of a page, with what would distract folded away. */
#pragma once

#include "analysis/sites/groups.h"
#include "report/page.h"

/** Writes the frames of the @grouping from @place outwards. The first of the program's
 *  own is marked and quoted. After @most_frames the rest is counted, but the marked frame is always
 *  shown. With the style's all_frames nothing is folded or left out. */
void stack_text_print(struct page *page, struct stack_place place, struct grouping grouping,
                      size_t most_frames);

/** The same for the frames that the sites of @group share, from the one that answers for them. */
void stack_text_print_group(struct page *page, const struct group *group, struct grouping grouping,
                            size_t most_frames);

/** Writes ", from NAME": what the site of a whole stack called, such as malloc, xmalloc or
 *  std::vector<int>::push_back. Nothing if the sites of @group may differ in that. */
void stack_text_origin(struct page *page, const struct group *group, struct grouping grouping);

/** The same two for the stack of one allocation. @allocator may be NO_INDEX. */
void stack_text_print_site(struct page *page, uint32_t stack, size_t most_frames);
void stack_text_origin_whole(struct page *page, uint32_t stack, uint32_t allocator);

/** And for any other stack, in which wrappers of the allocator are functions like the rest. */
void stack_text_print_whole(struct page *page, uint32_t stack, size_t most_frames);
void stack_text_callee(struct page *page, uint32_t stack);
