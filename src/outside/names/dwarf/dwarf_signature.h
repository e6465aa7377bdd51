/* What a function's declaration suggests of its job. */
#pragma once

#include "names/dwarf/dwarf_unit.h"
#include "names/symbolizer.h"

/** Of the function or the inlined call at @entry. */
enum function_signature dwarf_signature_of(struct dwarf_place entry);
