/* Making nodes. Each is inferred as it is made, so shapes and small values are known at once.
 *
 * The builder keeps its first error. After that every call does nothing and gives a placeholder,
 * never NULL, so a rule needs no checks. Never pass two node-making calls to one function: C leaves
 * their order open, and packages must be identical under every compiler. */
#pragma once

#include "ops/op.h"

struct tn_builder {
    tn_module *module;
    tn_graph *graph;
    tn_node *before; /* new nodes go before this one; NULL is the end */
    tn_node *after;  /* the node before the first new one, or NULL */
    tn_origin *origin;
    tn_node *results; /* holds what tn_set_output() was given, as its inputs; NULL until then */
    tn_status status;
    tn_error *err;   /* never NULL */
    void *context;   /* of the pass that runs the rule, or NULL */
    bool has_edited; /* the rule changed existing nodes, so it can no longer give up */
    tn_value placeholder;
};

/* Starts building just before `node`, on behalf of its origin. */
void tn_builder_begin(tn_builder *b, tn_node *node, tn_error *err);
/* Starts building at the end of `graph`. */
void tn_builder_append(tn_builder *b, tn_graph *graph, tn_error *err);

/* Names the value that replaces an output of the node that the builder began at. */
void tn_set_output(tn_builder *b, int index, tn_value *value);
/* Whether nothing failed, and every output of that node that is used has its replacement. */
bool tn_builder_is_complete(const tn_builder *b);
/* Replaces that node by what was built; nodes that only it used stay until tn_remove_dead_nodes().
 * On an earlier error it discards and gives the status. */
tn_status tn_builder_commit(tn_builder *b);
/* The first node that was built, or `before` if there is none. */
tn_node *tn_builder_first(const tn_builder *b);
/* Removes all that was built. */
void tn_builder_discard(tn_builder *b);

/* TN_INVALID_MODEL says that the node is wrong. TN_UNSUPPORTED says why a rule cannot take a valid
 * node, for the user to read if no other rule does. */
void tn_builder_fail(tn_builder *b, tn_status status, const char *format, ...) TN_PRINTF(3, 4);

typedef struct tn_inputs {
    tn_value *const *items; /* NULL for an omitted one */
    int count;
} tn_inputs;

typedef struct tn_attrs {
    const tn_attr *items;
    int count;
} tn_attrs;

#define TN_LIST_(type, ...)                                                                        \
    (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define TN_IN(...) ((tn_inputs){TN_LIST_(tn_value *, __VA_ARGS__)})
#define TN_ATTRS(...) ((tn_attrs){TN_LIST_(tn_attr, __VA_ARGS__)})
#define TN_NO_INPUTS ((tn_inputs){NULL, 0})
#define TN_NO_ATTRS ((tn_attrs){NULL, 0})
/* A list of integers and its length, as two arguments: tn_transpose(b, x, TN_INTS(0, 2, 1)). */
#define TN_INTS(...) TN_LIST_(int64_t, __VA_ARGS__)

tn_inputs tn_inputs_of(const tn_node *node);
tn_attrs tn_attrs_of(const tn_node *node);
/* The node's attribute of that name, as written or by default; if neither, one that is skipped. */
tn_attr tn_attr_of(const tn_node *node, const char *name);

/* Makes a node and gives its one output. `op` is "Conv" for the newest meaning, "Softmax@11" for
 * that of an opset, or "com.microsoft:Gelu". */
tn_value *tn_emit(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs);
/* The same for several outputs, which it stores in `outputs`. Gives the node; NULL after failure.
 */
tn_node *tn_emit_many(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs,
                      tn_value **outputs, int output_count);
/* The same for an entry that is in no table, such as a fused step, with its `state`. */
tn_node *tn_emit_internal(tn_builder *b, const tn_op *op, const void *state, tn_inputs inputs,
                          tn_attrs attrs, tn_value **outputs, int output_count);
/* The same for an operator with subgraphs, which end their inputs with these `captures`. */
tn_node *tn_emit_control(tn_builder *b, const char *op, tn_inputs inputs, tn_inputs captures,
                         tn_attrs attrs, tn_value **outputs, int output_count);
/* The same for a copy of `node`, which has no subgraphs, on other inputs. */
tn_node *tn_emit_like(tn_builder *b, const tn_node *node, tn_inputs inputs, tn_value **outputs);
/* Makes a node with as many outputs as `node`, and sets them as its replacements. */
void tn_emit_instead(tn_builder *b, const tn_node *node, const char *op, tn_inputs inputs,
                     tn_attrs attrs);

/* Zeroed memory in the module; NULL, with the builder failed, if there is none. */
void *tn_builder_allocate(tn_builder *b, size_t count, size_t size);
/* The elements of a constant, computed now if need be; NULL if it is none or after failure. */
const void *tn_constant_data(tn_builder *b, tn_value *value);

/* Constants. `data` is copied; if NULL, the result is zeroed and may be filled at once, unless
 * the builder has failed: the placeholder has no data. */
tn_value *tn_constant(tn_builder *b, tn_dtype dtype, int rank, const int64_t *dims,
                      const void *data);
tn_value *tn_scalar(tn_builder *b, tn_dtype dtype, double value);
tn_value *tn_scalar_like(tn_builder *b, const tn_value *like, double value);
tn_value *tn_int_scalar(tn_builder *b, tn_dtype dtype, int64_t value);
tn_value *tn_int_list(tn_builder *b, const int64_t *values, int count); /* int64, rank 1 */
