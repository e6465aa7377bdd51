/* Memcheck's XML, in version 4 of its protocol. */
#pragma once

#include <stdio.h>

#include "formats/valgrind/valgrind_findings.h"

void valgrind_xml_write_styled(FILE *out, const struct recording *recording,
                               const struct valgrind_style *style, struct valgrind_doubts doubts);

/** The errors, and all that is lost, with whole stacks. */
void valgrind_xml_write(FILE *out, const struct recording *recording);
