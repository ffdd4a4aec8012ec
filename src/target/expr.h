/* The tree of a condition, shared by its parser and its evaluator. */
#pragma once

#include "target/condition.h"

/* Bounds every recursion over a tree, through definitions too. */
#define TN_EXPR_MAX_DEPTH 64
#define TN_EXPR_MAX_LENGTH 4096

typedef enum tn_kind {
    TN_KIND_ANY, /* not known until there is a node */
    TN_KIND_BOOL,
    TN_KIND_NUMBER,
    TN_KIND_STRING,
    TN_KIND_LIST,
    TN_KIND_TENSOR
} tn_kind;

typedef enum tn_expr_op {
    TN_EXPR_LITERAL,
    TN_EXPR_NAME,     /* an input, output or attribute */
    TN_EXPR_DEFINED,  /* stands for args[0] */
    TN_EXPR_VARIABLE, /* of an enclosing `for` */
    TN_EXPR_LIST,
    TN_EXPR_FOR,   /* args: item, list and perhaps a filter; `name` is the variable */
    TN_EXPR_IF,    /* args: then, condition, otherwise */
    TN_EXPR_INDEX, /* args: list, index */
    TN_EXPR_SLICE, /* args: list, start, end */

    TN_EXPR_NOT,
    TN_EXPR_AND,
    TN_EXPR_OR,
    TN_EXPR_ABSENT,
    TN_EXPR_IN,
    TN_EXPR_EQUAL,
    TN_EXPR_UNEQUAL,
    TN_EXPR_LESS,
    TN_EXPR_AT_MOST,
    TN_EXPR_GREATER,
    TN_EXPR_AT_LEAST,

    TN_EXPR_ADD,
    TN_EXPR_SUBTRACT,
    TN_EXPR_MULTIPLY,
    TN_EXPR_DIVIDE,
    TN_EXPR_FLOOR_DIVIDE,
    TN_EXPR_MODULO,

    /* Functions. */
    TN_EXPR_ABS,
    TN_EXPR_LEN,
    TN_EXPR_ALL,
    TN_EXPR_ANY,
    TN_EXPR_MIN,
    TN_EXPR_MAX,
    TN_EXPR_SUM,
    TN_EXPR_PRODUCT,

    /* Properties of a tensor. */
    TN_EXPR_SHAPE,
    TN_EXPR_RANK,
    TN_EXPR_SIZE,
    TN_EXPR_DTYPE,
    TN_EXPR_CONSTANT,
    TN_EXPR_LITERAL_TENSOR,
    TN_EXPR_DEVICE_SHAPE,
    TN_EXPR_INTEGERS,
    TN_EXPR_SCALE,
    TN_EXPR_ZERO_POINT,
    TN_EXPR_VALUE,
    TN_EXPR_VALUES,

    /* Properties of the node. */
    TN_EXPR_INPUTS,
    TN_EXPR_OUTPUTS,
    TN_EXPR_OP,
    TN_EXPR_OPSET,
    TN_EXPR_QUANTIZED,
    TN_EXPR_AXES,
    TN_EXPR_ATTRIBUTES,
    TN_EXPR_GRAPH_OPS,
    TN_EXPR_FIRST,
    TN_EXPR_LAST,
    TN_EXPR_PRODUCERS,
    TN_EXPR_CONSUMERS
} tn_expr_op;

struct tn_expr {
    tn_expr_op op;
    tn_kind kind;
    const char *text; /* as written; not terminated */
    size_t length;
    const tn_expr **args;
    size_t arg_count;
    double number;    /* of a number or a truth */
    const char *name; /* or the text of a string */
    int depth;
    bool reads_position;
};

/* "a number", "a list" and so on. */
const char *tn_kind_name(tn_kind kind);
