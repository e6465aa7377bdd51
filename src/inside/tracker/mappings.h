/* mmap and its kin, brk and sbrk, as the program calls them. */
#pragma once

void mappings_find_next(void);
