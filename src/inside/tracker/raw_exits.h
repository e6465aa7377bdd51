/* Catches a program that ends by an exit_group instruction of its own, as Go does. */
#pragma once

/** Once, while the program has one thread: patches each place in the executable where a few plain
 *  moves lead from the number of that call to a `syscall`. Any other way out is left unchecked. */
void raw_exits_catch(void);
