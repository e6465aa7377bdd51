/* The heap profile as Valgrind's dh_view.html reads it: version 2 of DHAT's JSON. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

void dhat_write(FILE *out, const struct recording *recording);
