/* Saying in words what a condition asks for. */
#pragma once

#include "target/condition.h"

/* Appends the part of the condition that the subject does not meet: "group must be 1". */
void tn_print_requirement(tn_text *text, const tn_expr *condition, tn_subject *subject);
