/* The dominator tree of the page. */
#pragma once

#include "analysis/graph/holder_tree.h"
#include "report/html/html_writer.h"

/** The member "holders": the rows that retain most. */
void html_write_holders(struct html_writer *writer, const struct holder_tree *tree);
