/* The page's charts of memory over time. */
#pragma once

#include "report/html/html_writer.h"

/** The member "charts": one for each key that the recording's series or history can be split by. */
void html_write_charts(struct html_writer *writer);
