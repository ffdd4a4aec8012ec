/* The operator table of the cpu target, for people to read. */
#pragma once

#include "ops/table.h"

/* Appends one row for each operator, those that are refused included, as text or Markdown. */
void tn_report_operators(tn_text *text, const tn_op_table *table, bool markdown);
