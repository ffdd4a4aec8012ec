/* How exporters write an operator out, as an equation whose sides are Python expressions:
 *
 *     HardSigmoid(x, alpha=1/6, beta=0.5) = Clip(x + 3, 0, 6) / 6
 *
 * A product matches its factors in any order and grouping, through Mul, Div, Neg, Reciprocal, Pow
 * and Sqrt, and with its numbers anywhere. Every reduction keeps the one axis `axis`, which is the
 * last unless the left side names it. A name says what it may stand for. */
#pragma once

#include "ops/op.h"

typedef enum tn_variable {
    TN_VAR_X,        /* any tensor */
    TN_VAR_SCALE,    /* a row as long as the last axis; without it, ones */
    TN_VAR_BIAS,     /* the same; it may be missing */
    TN_VAR_SLOPE,    /* a constant that broadcasts to x */
    TN_VAR_AXIS,     /* this and the rest are numbers */
    TN_VAR_N,        /* the length of that axis */
    TN_VAR_FRACTION, /* between 0 and 1 */
    TN_VAR_ALPHA,
    TN_VAR_BETA,
    TN_VAR_EPSILON,
    TN_VAR_LOW,
    TN_VAR_HIGH,
    TN_VAR_COUNT
} tn_variable;

#define TN_MOST_OPERANDS 5

typedef struct tn_term {
    enum { TN_TERM_NUMBER, TN_TERM_TEXT, TN_TERM_VARIABLE, TN_TERM_CALL, TN_TERM_PRODUCT } kind;
    const char *text; /* or the operator; `a + b` is a call of Add */
    double number;    /* or the coefficient of a product */
    tn_variable variable;
    struct tn_operand {
        const struct tn_term *term;
        const char *attribute; /* in a call: NULL for an input, and those come first */
        double power;          /* in a product */
    } operands[TN_MOST_OPERANDS];
    int count;
} tn_term;

typedef struct tn_spelling {
    const tn_term *whole, *parts;
    int size; /* in terms */
} tn_spelling;

tn_status tn_parse_spelling(tn_arena *arena, const char *text, tn_spelling *out, tn_error *err);
