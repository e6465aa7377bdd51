/* The unwind tables that the program has registered for code that it has generated. */
#pragma once

#include "functions/unwinders.h"
#include "unwind/cfi.h"

/** Just before the program's own function gets @table. Any thread may call it. */
void generated_tables_change(enum table_action action, uint64_t table);

/** As cfi_find_row. Safe in a signal handler. */
bool generated_tables_find_row(uint64_t pc, struct cfi_row *out);

/** In the child of a fork, which may have come in the middle of a change. */
void generated_tables_after_fork(void);
