/* Names the variable, or other part of a stack, that an error is about. */
#pragma once

#include "capture/import/profile.h"

struct error_storage storage_import(struct import *import, const struct ledger_storage *raw);
