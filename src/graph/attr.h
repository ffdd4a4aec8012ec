/* Node attributes, and the signatures that give their defaults. */
#pragma once

#include "graph/tensor.h"

typedef struct tn_graph tn_graph;
typedef struct tn_node tn_node;
typedef struct tn_value tn_value;

/* Numbered as in ONNX. */
typedef enum tn_attr_kind {
    TN_ATTR_NONE = 0, /* in a list given to the builder: skipped */
    TN_ATTR_FLOAT = 1,
    TN_ATTR_INT = 2,
    TN_ATTR_STRING = 3,
    TN_ATTR_TENSOR = 4, /* sparse tensors are read as dense ones */
    TN_ATTR_GRAPH = 5,
    TN_ATTR_FLOATS = 6,
    TN_ATTR_INTS = 7,
    TN_ATTR_STRINGS = 8,
    TN_ATTR_TYPE = 13,
    TN_ATTR_OPAQUE = 99 /* any other kind: `s` holds the encoded attribute, to be written back */
} tn_attr_kind;

typedef struct tn_attr {
    const char *name;
    tn_attr_kind kind;
    size_t count; /* items of a list; bytes of a string */
    union {
        int64_t i;
        double f;      /* ONNX files hold float32 */
        const char *s; /* terminated, as the items of `strings` are */
        const int64_t *ints;
        const float *floats;
        const tn_string *strings;
        tn_value *tensor; /* a constant */
        tn_graph *graph;
        const tn_tensor *type;
    };
} tn_attr;

/* Attributes for the builder, which copies what they point to. */
tn_attr tn_int(const char *name, int64_t value);
tn_attr tn_float(const char *name, double value);
tn_attr tn_str(const char *name, const char *value);
tn_attr tn_ints(const char *name, const int64_t *values, size_t count);
tn_attr tn_floats(const char *name, const float *values, size_t count);

/* Tensors and graphs are equal only to themselves. Names are not compared. */
bool tn_attr_equal(const tn_attr *a, const tn_attr *b);

typedef enum tn_arity {
    TN_REQUIRED,
    TN_OPTIONAL,
    TN_VARIADIC,       /* one or more, of one type */
    TN_VARIADIC_MIXED, /* any number, of any of the types */
    TN_UNHANDLED       /* optional, and a node that has it is refused */
} tn_arity;

/* In a formal's `types`: it may be a plain tensor, a sequence, an optional. None means tensor. */
#define TN_TAKES_TENSOR (UINT32_C(1) << 29)
#define TN_TAKES_SEQUENCE (UINT32_C(1) << 30)
#define TN_TAKES_OPTIONAL (UINT32_C(1) << 31)

typedef struct tn_formal {
    const char *name;
    tn_types types;
    uint8_t group; /* formals with the same group, if not 0, have one element type */
    uint8_t arity;
} tn_formal;

typedef enum tn_attr_need { TN_HAS_DEFAULT, TN_MAY_BE_ABSENT, TN_MUST_BE_GIVEN } tn_attr_need;

typedef struct tn_attr_spec {
    tn_attr attr; /* the name, the kind and any default */
    tn_attr_need need;
    const char *values; /* those that the entry handles, as "0|1" or "up|down"; NULL for any */
} tn_attr_spec;

/* One version of an operator's interface. Each list ends with a NULL name; `attrs` may be NULL. */
typedef struct tn_signature {
    const char *name;
    int since;
    const tn_formal *inputs, *outputs;
    const tn_attr_spec *attrs;
} tn_signature;

/* NULL if `signature` is NULL or has no such attribute. */
const tn_attr_spec *tn_signature_attr(const tn_signature *signature, const char *name);

/* The attribute as written on the node, or NULL. */
const tn_attr *tn_attr_given(const tn_node *node, const char *name);
/* As written or by default, or NULL. */
const tn_attr *tn_attr_find(const tn_node *node, const char *name);

/* As written or by default; 0, "" or an empty list when there is neither. */
int64_t tn_attr_int(const tn_node *node, const char *name);
double tn_attr_float(const tn_node *node, const char *name);
const char *tn_attr_string(const tn_node *node, const char *name);
const int64_t *tn_attr_ints(const tn_node *node, const char *name, size_t *count);
const float *tn_attr_floats(const tn_node *node, const char *name, size_t *count);
tn_graph *tn_attr_graph(const tn_node *node, const char *name);
bool tn_attr_is(const tn_node *node, const char *name, const char *text);
