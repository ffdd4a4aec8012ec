/* The one graph. Everything in it lives in its module's arena, and passes change it in place. */
#pragma once

#include "graph/attr.h"
#include "graph/module.h"

/* How the bytes of a constant lie in a file. Id 0 is ONNX's raw encoding: row-major, with 4-bit and
 * 2-bit elements packed, at any alignment. kernels/layout.h defines the others. */
typedef struct tn_weight_layout {
    uint32_t id;
    uint32_t groups; /* a parameter of some layouts */
} tn_weight_layout;

typedef struct tn_stored {
    const void *bytes; /* NULL unless they are in memory; graph/stored.h reads either kind */
    size_t size;
    tn_weight_layout layout;
    tn_store *store; /* NULL unless they are still in a file, at `offset` */
    uint64_t offset;
} tn_stored;

typedef struct tn_use {
    tn_node *node; /* the graph's `result` node for an output of the graph */
    int index;
    struct tn_use *previous, *next;
} tn_use;

/* A graph input, a node's output or a constant. Constants are in no list: their uses find them. */
struct tn_value {
    const char *name; /* NULL unless the source names it */
    tn_tensor tensor;
    tn_node *producer; /* NULL for inputs and constants */
    int output_index;
    tn_use *uses;
    bool is_input;

    /* The same on every run: a constant, or a value that folding can compute from constants. Large
     * ones get `tensor.data` only on demand; see ops/constant.h. */
    bool is_constant;
    tn_stored stored;
    tn_weight_layout preferred_layout; /* the one that a package should store */

    /* What the file says of its type and shape, or NULL. The shape is a hint, which no rewrite may
     * rest on, unless `is_assured`: the user gave it, or a package was compiled for it. */
    const tn_tensor *declared;
    bool is_assured;
    tn_value *default_value; /* for an input of the model: the constant that stands in, or NULL */
    int id;                  /* set by tn_graph_number() */
};

/* A node of the source file. Whatever a rewrite makes of it keeps pointing here. */
typedef struct tn_origin {
    const char *name, *domain, *type;
    size_t index; /* in the file's order, within its graph */
    void *note;   /* for the pass that reports on it */
} tn_origin;

struct tn_node {
    const char *domain; /* "" is ONNX's own */
    const char *type;
    const char *name; /* "" if none */
    int opset;        /* the version of its domain that it was read or made at */

    /* Set by tn_resolve(). `op` stays NULL for an operator that tenon does not know. */
    const struct tn_op *op;
    const tn_signature *signature;        /* at `opset` */
    const tn_signature *newest_signature; /* with the same meaning; has the later defaults */

    /* An omitted input is NULL. After the `input_count` inputs come `capture_count` values that the
     * node's subgraphs read from outside; each subgraph has all of them as its last inputs. So a
     * subgraph never refers to a value of another graph. */
    tn_value **inputs;
    int input_count, capture_count;
    tn_value **outputs; /* never NULL: an omitted output has no name and no uses */
    int output_count;
    tn_attr *attrs;
    int attr_count;

    tn_origin *origin;       /* may be NULL */
    const tn_node *replaces; /* of a builder's results: the node whose outputs they will be */
    const void *state;       /* what an internal operator prepared when the node was made */
    bool only_retypes;       /* a Cast that a rewrite added to compute in another type */
    bool only_reshapes;      /* a view that a rewrite added to compute in another shape */
    bool is_watcher;         /* it stays though nothing reads its outputs */
    int id;                  /* set by tn_graph_number() */
    tn_graph *graph;         /* NULL once removed */
    tn_node *previous, *next;
    tn_use *input_uses;
    int input_capacity;
};

/* An input with a default that has become a constant, so that a value for it must be refused. */
typedef struct tn_frozen_input {
    const char *name;
    const tn_tensor *type;
    bool may_thaw; /* the option "overridable" would have kept it an input */
} tn_frozen_input;

struct tn_graph {
    tn_module *module;
    const char *name, *doc;
    tn_value **inputs; /* followed by the captures, as in the owning node */
    int input_count, capture_count;
    tn_node *first, *last; /* producers come before consumers */
    size_t node_count;

    /* The graph's outputs are the inputs of this node, which is not in the list. They keep their
     * names here, whatever values come to stand for them. */
    tn_node *result;
    const char **output_names;
    const tn_tensor **declared_outputs; /* each may be NULL */

    /* Of a subgraph: how often its node had to infer it once more with weaker inputs, and for a
     * loop's body the carried values as last weakened. See ops/control/body.c. */
    int retries;
    tn_tensor *weakened;

    tn_frozen_input *frozen_inputs;
    size_t frozen_count;
    const char *fault; /* for a branch: why it must fail if taken, as last inferred; else NULL */
};

/* Functions that allocate give NULL or false when out of memory. Names are not copied. */

tn_graph *tn_graph_create(tn_module *module, const char *name);
/* A value of unknown type and shape. */
tn_value *tn_value_create(tn_module *module, const char *name);
/* Inputs must be added before captures. */
bool tn_graph_add_input(tn_graph *graph, tn_value *value);
bool tn_graph_add_capture(tn_graph *graph, tn_value *value);
bool tn_graph_add_output(tn_graph *graph, tn_value *value, const char *name,
                         const tn_tensor *declared);
void tn_graph_clear_outputs(tn_graph *graph);
bool tn_graph_add_frozen(tn_graph *graph, tn_frozen_input input);
/* How many inputs have no default. In a model's own graph, they come first. */
int tn_required_input_count(const tn_graph *graph);

/* A node in no graph yet, with NULL inputs and new outputs. */
tn_node *tn_node_create(tn_module *module, const char *domain, const char *type, int input_count,
                        int output_count);
/* Before `before`, or at the end if that is NULL. */
void tn_node_insert(tn_graph *graph, tn_node *node, tn_node *before);
/* Takes the node out of the list, leaving its edges; to move it, insert it again. */
void tn_node_unlink(tn_node *node);
/* Unlinks it and drops its uses of other values. */
void tn_node_remove(tn_node *node);
void tn_node_set_input(tn_node *node, int index, tn_value *value);
bool tn_node_add_capture(tn_module *module, tn_node *node, tn_value *value);
/* Copies `attr` and what it points to, except a tensor or graph. Replaces one of the same name. */
bool tn_node_set_attr(tn_module *module, tn_node *node, tn_attr attr);
void tn_node_remove_attr(tn_node *node, const char *name);

/* Makes every use of `old` a use of `replacement`, which inherits the name if it has none. */
void tn_replace_uses(tn_value *old, tn_value *replacement);
/* Removes the producer of `value` if nothing uses its outputs, and so on up the graph. */
void tn_remove_if_dead(tn_value *value);
/* Removes every node that no output depends on, in subgraphs too. A node with no outputs stays. */
void tn_remove_dead_nodes(tn_graph *graph);

/* Puts producers before consumers, keeping the order where it is valid. Names a cycle. */
tn_status tn_graph_sort(tn_graph *graph, tn_error *err);
/* Numbers the nodes, and every value that the graph holds or uses, from 0. Gives the value count.
 */
size_t tn_graph_number(tn_graph *graph);
/* Calls `visit` on each value that a node or an output of the graph reads and that has no producer
 * and is no input: the constants. One with several uses is visited once for each. */
typedef tn_status (*tn_value_visit)(tn_value *value, void *context, tn_error *err);
tn_status tn_each_constant(tn_graph *graph, tn_value_visit visit, void *context, tn_error *err);
/* A constant with no uses that has the type, name and elements of `value`. */
tn_value *tn_constant_like(tn_module *module, const tn_value *value);
/* A copy in the same module that shares the weights' bytes and the origins. */
tn_graph *tn_graph_clone(tn_graph *graph);

/* NULL for an omitted input or an index past the last. */
static inline tn_value *tn_input(const tn_node *node, int index)
{
    return index < node->input_count ? node->inputs[index] : NULL;
}

static inline int tn_output_count(const tn_graph *graph)
{
    return graph->result->input_count;
}

static inline tn_value *tn_output(const tn_graph *graph, int index)
{
    return graph->result->inputs[index];
}

/* Whether `node`, which may be NULL, is that operator of ONNX's own domain. */
bool tn_is(const tn_node *node, const char *type);
/* The producer of `value`, which may be NULL, if it is that operator; else NULL. */
tn_node *tn_made_by(const tn_value *value, const char *type);
/* The consumer of a value that has exactly one use and is no output of the graph; else NULL. */
tn_node *tn_only_consumer(const tn_value *value);
bool tn_is_graph_output(const tn_value *value);
bool tn_has_subgraphs(const tn_node *node);

/* Calls `pass` on each subgraph of the node. An error gets the node and the attribute as its place.
 */
typedef tn_status (*tn_graph_pass)(tn_graph *graph, void *context, tn_error *err);
tn_status tn_each_subgraph(const tn_node *node, tn_graph_pass pass, void *context, tn_error *err);

/* "node 'stem' (Conv)" or "node 12 (Conv)", naming the source's node. */
tn_label tn_node_label(const tn_node *node);
