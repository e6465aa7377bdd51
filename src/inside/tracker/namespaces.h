/* The second C library that dlmopen loads. The loader preloads nothing into its namespace, so the
 * tracker makes that library's malloc and its kin lead here before anything is bound to them. */
#pragma once

/** Whenever the loader allocates, as it does between mapping a library and binding its symbols. */
void namespaces_take_over(void);

/** At the end: notes a C library that was missed. */
void namespaces_check(void);
