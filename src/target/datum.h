/* The values that a condition computes with, and where they come from. */
#pragma once

#include "target/expr.h"

typedef enum tn_datum_kind {
    TN_DATUM_FAULT, /* it cannot be evaluated; `text` says why */
    TN_DATUM_OPEN,  /* it depends on the size `dim` */
    TN_DATUM_ABSENT,
    TN_DATUM_BOOL,
    TN_DATUM_NUMBER,
    TN_DATUM_SIZE, /* the size `dim`, which is not fixed */
    TN_DATUM_STRING,
    TN_DATUM_LIST,
    TN_DATUM_TENSOR
} tn_datum_kind;

typedef struct tn_datum {
    tn_datum_kind kind;
    bool is_single; /* a number that the model holds as float32 */
    size_t count;   /* of a list */
    union {
        double number; /* or a truth */
        tn_dim dim;
        const char *text;
        struct tn_datum *items;
        tn_value *tensor;
    };
} tn_datum;

static inline tn_datum tn_datum_fault(const char *why)
{
    return (tn_datum){.kind = TN_DATUM_FAULT, .text = why};
}

static inline tn_datum tn_datum_open(tn_dim dim)
{
    return (tn_datum){.kind = TN_DATUM_OPEN, .dim = dim};
}

static inline tn_datum tn_datum_bool(bool truth)
{
    return (tn_datum){.kind = TN_DATUM_BOOL, .number = truth};
}

static inline tn_datum tn_datum_number(double number)
{
    return (tn_datum){.kind = TN_DATUM_NUMBER, .number = number};
}

static inline tn_datum tn_datum_string(const char *text)
{
    return (tn_datum){.kind = TN_DATUM_STRING, .text = text};
}

/* A number if the size is fixed. */
tn_datum tn_datum_size(tn_dim dim);
/* A list to fill in, or a fault when out of memory. */
tn_datum tn_datum_list(tn_subject *subject, size_t count);

/* The node's input, output or attribute. With `implied`, an omitted attribute has the value that
 * ONNX derives for it. */
tn_datum tn_read_name(tn_subject *subject, const char *name, bool implied);
/* TN_EXPR_SHAPE to TN_EXPR_VALUES, and TN_EXPR_INPUTS to TN_EXPR_CONSUMERS. */
tn_datum tn_read_tensor(tn_subject *subject, tn_expr_op property, tn_value *tensor);
tn_datum tn_read_node(tn_subject *subject, tn_expr_op property);

void tn_datum_print(tn_text *text, const tn_dims *dims, const tn_datum *datum);
