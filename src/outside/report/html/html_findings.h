/* The page's data from `check` and `usage`. */
#pragma once

#include "report/html/html_writer.h"

/** The members "errors" and "advice", for a recording that has them. */
void html_write_findings(struct html_writer *writer);
