/* The names that a target file may use, and help when one is misspelt. */
#pragma once

#include "target/expr.h"

/* Whether `op` is qualified by a domain, as "com.microsoft:Gelu" is. An empty domain, as in
 * ":Name", marks an operator that a runtime adds to ONNX's own. */
bool tn_has_domain(const char *op);

/* Fails, with the likeliest correction, unless `op` has a domain or is one of ONNX's operators. */
tn_status tn_check_operator_name(const char *op, tn_error *err);

/* Finds `name` among the inputs, outputs and attributes that `op` has at any opset. If it is none,
 * the error lists them. */
tn_status tn_kind_of_name(const char *op, const char *name, tn_kind *kind, tn_error *err);

/* The position of `word` in a list separated by spaces. If it is not there, the error says that it
 * is no `what` ("key"), and gives the choices. */
tn_status tn_choose_word(const char *word, const char *choices, const char *what, int *index,
                         tn_error *err);
