/* What the parts of the reader share: the names in scope, and the graphs being built.
 *
 * The two nest separately. An inlined function has names of its own but adds its nodes to the
 * caller's graph, and a graph that is passed to a function keeps the caller's names. */
#pragma once

#include "onnx/decode.h"

typedef struct tn_reader {
    tn_decoder decoder;
    tn_module *module;
    tn_arena *scratch;
    tn_map functions;   /* tn_function, by domain, name and overload */
    tn_map opsets;      /* tn_opset, by domain: the model's imports */
    uint64_t depth;     /* of subgraphs and calls */
    uint64_t work_done; /* nodes, calls and captures, against the limit on nodes */
    tn_error *err;
} tn_reader;

/* A graph being built. */
typedef struct tn_frame {
    tn_graph *graph;
    struct tn_frame *outer; /* NULL for the main graph */
    tn_node *owner;
    tn_map *captured; /* by outer value, its position among the owner's captures */
} tn_frame;

typedef struct tn_binding {
    tn_value *value; /* NULL for an input that a call omits */
    tn_frame *frame;
    bool is_pending; /* a function's output that none of its nodes has claimed yet */
} tn_binding;

typedef struct tn_function {
    tn_string bytes;
    const char *name;
    tn_map opsets;
    uint64_t size; /* nodes once inlined; 0 until counted */
    bool is_being_counted;
} tn_function;

/* One call of a function. */
typedef struct tn_invocation {
    const tn_function *function;
    tn_map arguments; /* tn_argument, by name */
} tn_invocation;

typedef struct tn_scope {
    tn_map names;                    /* tn_binding */
    const struct tn_scope *outer;    /* NULL for the main graph and for a function's body */
    const tn_invocation *invocation; /* NULL outside functions */
    tn_frame *frame;
    tn_origin *call; /* in a function's body, the origin that its nodes share */
} tn_scope;

/* An encoded attribute, and the scope where it was written. */
typedef struct tn_argument {
    tn_string bytes;
    const tn_scope *scope;
} tn_argument;

/* tn_wrap(), for the outer few levels only: more would push the cause out of the message. */
#define tn_reader_wrap(r, status, ...)                                                             \
    ((r)->depth < 4 ? tn_wrap((r)->err, status, __VA_ARGS__) : (status))

/* ---- scope.c ---- */

/* Counts work against the limits on nodes and memory. */
tn_status tn_reader_spend(tn_reader *r, uint64_t amount);
/* Goes one level deeper. After success, the caller lowers `depth` again. */
tn_status tn_reader_descend(tn_reader *r);

/* Refuses a name that the scope has already. */
tn_status tn_scope_define(tn_reader *r, tn_scope *scope, tn_string name, tn_binding binding);
/* The binding in this scope alone, and in it or any around it; NULL if there is none. */
tn_binding *tn_scope_own(const tn_scope *scope, tn_string name);
tn_binding *tn_scope_find(const tn_scope *scope, tn_string name);
/* The value that `name` has in the scope's graph, captured if need be. NULL for an omitted one. */
tn_status tn_scope_read(tn_reader *r, const tn_scope *scope, tn_string name, tn_value **out);
/* The same for a binding that `frame` or a frame around it holds. */
tn_status tn_frame_read(tn_reader *r, tn_frame *frame, const tn_binding *binding, tn_value **out);
/* Gives a subgraph an input for each capture that its owner has so far. */
tn_status tn_match_captures(tn_reader *r, tn_graph *graph, const tn_node *owner);

/* ---- read_graph.c ---- */

/* Fills frame->graph. `outer` is NULL for the main graph. */
tn_status tn_read_graph(tn_reader *r, tn_string bytes, const tn_scope *outer, tn_frame *frame);

/* ---- read_nodes.c ---- */

/* Defines the outputs of all the nodes in a field, so that their order does not matter. */
tn_status tn_declare_nodes(tn_reader *r, tn_scope *scope, const tn_message *parent, int field);
tn_status tn_read_nodes(tn_reader *r, tn_scope *scope, const tn_message *parent, int field);
/* Appends a node that has its inputs omitted and its outputs yet to be set. */
tn_status tn_append_node(tn_reader *r, const tn_scope *scope, const char *domain, const char *type,
                         size_t input_count, size_t output_count, tn_node **out);
void tn_claim_output(tn_node *node, int index, tn_value *value);

/* ---- read_attrs.c ---- */

/* Follows a reference to the enclosing call's attribute. `out->scope` is NULL if it has none. */
tn_status tn_resolve_argument(tn_reader *r, const tn_scope *scope, tn_string bytes, tn_string *name,
                              tn_argument *out);
tn_status tn_read_attrs(tn_reader *r, const tn_scope *scope, const tn_message *message,
                        tn_node *node);

/* ---- functions.c ---- */

tn_status tn_declare_function(tn_reader *r, tn_string bytes);
/* The model-local function that a node calls, or NULL. */
tn_status tn_find_function(tn_reader *r, const tn_message *node, tn_function **out);
tn_status tn_inline_call(tn_reader *r, const tn_scope *caller, const tn_message *node,
                         tn_function *function, tn_origin *origin);

/* ---- reader.c ---- */

tn_status tn_read_opsets(tn_reader *r, const tn_message *parent, int field, tn_map *opsets);
/* "" for either spelling of ONNX's own domain. */
tn_string tn_plain_domain(tn_string domain);
