/* Putting text from a user's file into Markdown. */
#pragma once

#include "base/text.h"

/* Appends `text` to a line or a table cell, so that it can form no HTML, link, emphasis or further
 * cell. What stands between single backticks stays a code span, in which nothing is live. */
void tn_markdown_text(tn_text *out, const char *text, bool is_in_table);
