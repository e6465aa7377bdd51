/* A core file of an x86-64 process, from the kernel or from gcore, as a target. */
#pragma once

#include "target/target.h"

/** A core leaves out what is unchanged from a file. Such memory is read from the program's ELF
 *  files, under @sysroot unless that is NULL, if their first pages still equal those in the core;
 *  otherwise it cannot be read. */
struct error *target_open_core(const char *path, const char *sysroot, struct target **out);

/** The same, but a core that is cut short may lack its threads and the paths of its mappings, which
 *  gcore writes last. */
struct error *target_salvage_core(const char *path, const char *sysroot, struct target **out);

/** How many bytes a core lacks because it was cut short. @target came from one of those. */
uint64_t target_core_missing_bytes(const struct target *target);

/** The contents of its first note from @owner, or none. They live as long as the target. */
struct bytes target_core_note(const struct target *target, const char *owner);
