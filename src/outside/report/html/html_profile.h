/* The sites and leaks of the page. */
#pragma once

#include "report/html/html_writer.h"

/** The member "profile". The stacks that do not fit lose their callers, and the least of those
 *  their frame too, so that every total stays exact. */
void html_write_profile(struct html_writer *writer);
