/* Recognizing the nodes after a product that its epilogue can do. Matching changes nothing. */
#pragma once

#include "kernels/activation.h"
#include "ops/builder.h"

/* Whether `operand` is a constant number that broadcasts into `x` without adding axes. */
bool tn_read_number(const tn_value *operand, const tn_value *x, float *out);

/* Whether `node`, which may be NULL, is by itself an activation of `x`. */
bool tn_read_activation(const tn_node *node, const tn_value *x, tn_activation *out);

/* If the float32 value `x` feeds an activation and nothing else, describes it and gives its result.
 * Otherwise gives `x`, and TN_ACTIVATION_NONE. */
tn_value *tn_match_activation(tn_value *x, tn_activation *activation);

/* The other operand of the two-input `node`, which reads `x`. */
tn_value *tn_other_operand(const tn_node *node, const tn_value *x);

/* If `x` feeds only an Add of a value of provably the same shape, sets `residual` to that value and
 * gives the sum. Otherwise gives `x`, and NULL. The residual may be computed after `x` is, so build
 * the step at the producer of the last value matched. */
tn_value *tn_match_residual(tn_value *x, tn_value **residual);

typedef struct tn_epilogue_match {
    tn_value *result; /* the last value matched */
    tn_value *residual;
    bool residual_last;
    tn_activation activation;
} tn_epilogue_match;

/* A residual and an activation after `x`, in either order; each may be missing. */
tn_epilogue_match tn_match_epilogue(tn_value *x);
