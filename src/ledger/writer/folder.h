/* Opens the files of the run's folder, also from another root folder or as another user. */
#pragma once

#include "ledger/writer/writer.h"

/** Opens @name, or with a @number makes the file of that name and number. Returns a descriptor that
 *  closes on exec, or minus the error number. */
long folder_open(const struct ledger_writer *writer, const char *name, uint32_t number);

/** Whether a program that this process executes could open the control file by its path. */
bool folder_is_reachable(const struct ledger_writer *writer);
