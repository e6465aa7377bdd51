/* Gives the origin of an uninitialised value its stack, and its name where types are known. */
#pragma once

#include "capture/import/profile.h"

struct value_origin origins_import(struct import *import, const struct ledger_error *raw);
