/* mmap, munmap, mremap, brk and sbrk, as the program calls them. The C library's own calls, for
 * malloc, thread stacks and modules, do not come by here. */
#pragma once

void mappings_find_next(void);

/** Counts what the child has inherited. */
void mappings_after_fork(void);

/** For the ledger's layout. */
extern struct direct_mapping_table mappings_table;
