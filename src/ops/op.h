/* An entry of the operator table. */
#pragma once

#include "base/pool.h"
#include "graph/elements.h"
#include "graph/graph.h"

typedef struct tn_builder tn_builder;
typedef struct tn_call tn_call;

/* Sets the type and shape of each output. It runs on symbols while compiling, and again on numbers
 * before the kernel, so whatever it checks, the kernel may rely on.
 *
 * Input counts, element types and attribute kinds are already checked against the signature. Each
 * output starts with unknown rank and with the type that the signature implies, if it implies one.
 * Any input may have an unknown rank or unknown elements: say as much as is known and return TN_OK.
 * It is then called again with the inputs' data. */
typedef tn_status (*tn_infer_fn)(tn_call *c);

/* Fills the outputs. One whose shape was inferred is allocated and uninitialized; for any other,
 * set the shape and call tn_allocate_output(). It is not called if every output is empty. */
typedef tn_status (*tn_kernel_fn)(tn_call *c);

/* Builds the node's results from other operators, and gives them to tn_set_output(). A rule that
 * does not apply returns without setting any. It must not change existing nodes. */
typedef void (*tn_rule_fn)(tn_builder *b, const tn_node *node);

typedef struct tn_rule {
    const char *name;
    tn_rule_fn apply;
    bool approximate; /* tried only with allow-approximate */
} tn_rule;

#define TN_MAX_RULES 4

/* `.rules = {TN_RULE(a), TN_RULE(b)}`, in order of preference. */
#ifdef TN_RUNTIME_ONLY
#define TN_RULE(function)                                                                          \
    {                                                                                              \
        0                                                                                          \
    }
#define TN_APPROXIMATE_RULE(function)                                                              \
    {                                                                                              \
        0                                                                                          \
    }
#else
#define TN_RULE(function)                                                                          \
    {                                                                                              \
#function, function, false                                                                 \
    }
#define TN_APPROXIMATE_RULE(function)                                                              \
    {                                                                                              \
#function, function, true                                                                  \
    }
#endif

enum {
    /* The only output has the bytes of input 0. The runtime shares them and skips the kernel. */
    TN_OP_VIEW = 1 << 0,
    /* Output 0 may overwrite input 0, when the two have the same count and size of elements. */
    TN_OP_IN_PLACE = 1 << 1,
    /* Reads no element of its inputs: Shape, Size. */
    TN_OP_SHAPE_ONLY = 1 << 2,
    /* Never folded or merged, because it is random or has an effect. */
    TN_OP_IMPURE = 1 << 3,
    /* Never folded, because its inputs are the compact form of its result: DequantizeLinear. */
    TN_OP_KEEPS_WEIGHTS = 1 << 4,
    /* Its running time or output size depends on the data: NonZero, NonMaxSuppression, Loop. */
    TN_OP_DATA_DEPENDENT = 1 << 5,
    /* The kernel only moves or converts elements, so half-precision data stays as it is. Any other
     * primitive gets float16 and bfloat16 inputs cast to float32. */
    TN_OP_ANY_TYPE = 1 << 6
};

/* What passes may rely on, so that none keeps a list of names. */
enum {
    /* Each element of the result follows from those at its place in the inputs, which broadcast. */
    TN_ELEMENTWISE = 1 << 0,
    /* The order of the inputs does not matter. */
    TN_COMMUTATIVE = 1 << 1,
    /* The result has the elements of input 0, in their order, in another shape. */
    TN_RESHAPES = 1 << 2,
    /* The results hold only elements of input 0. */
    TN_SELECTS = 1 << 3,
    /* It reduces input 0 over its "axes", or over all, and has "keepdims". */
    TN_REDUCES = 1 << 4,
    /* It works along the "axis" of input 0, and treats all other axes alike. */
    TN_ALONG_AXIS = 1 << 5,
    /* With that: every input is such an operand. */
    TN_JOINS = 1 << 6,
    /* Its lists have an item, or a run of items, for each of its "axes" or else for every axis. */
    TN_PER_AXIS = 1 << 7,
    /* It slides a window over the axes that follow the batch and the channels. */
    TN_WINDOWED = 1 << 8,
    /* It treats the axes that follow the batch and the channels as one. */
    TN_PLANEWISE = 1 << 9,
    /* It converts to or from codes; element by element, if it has a single scale. */
    TN_QUANTIZES = 1 << 10,
    /* Its "axis" is one of input 0, though it does not treat the others alike. */
    TN_NAMES_AXIS = 1 << 11
};

/* `TN_SPELLINGS("Relu(x) = Max(x, 0)")`: how exporters write the operator out. passes/spelling.h
 * has the notation. */
#define TN_SPELLINGS(...) .spellings = ((const char *const[]){__VA_ARGS__, NULL})

/* One meaning of an operator, from opset `since` until the next entry of that name. Versions that
 * only add types, optional inputs, or attributes whose defaults keep the meaning share an entry.
 *
 * A primitive has `run` and `infer`, and is the newest entry of its name. Any other entry has rules
 * that lead to primitives. Without `infer`, shapes come from the first rule that applies. */
typedef struct tn_op {
    const char *domain; /* NULL is ONNX's own */
    const char *name;
    int since;
    unsigned flags, traits;

    /* Only outside ONNX's own domain, whose signatures are in ops/signatures.inc. With none, the
     * entry checks its own inputs. */
    const tn_signature *signature;

    tn_infer_fn infer;
    tn_kernel_fn run;
    /* Builds the node's `state` in its module, once, before a program can run it. Such a node is
     * never folded. */
    tn_status (*prepare)(const tn_node *node, const void **state, tn_error *err);
    tn_rule rules[TN_MAX_RULES];
    const char *const *spellings; /* may be NULL */

    /* For a primitive whose kernel takes only some nodes; the rules get the others. */
    bool (*can_run)(const tn_node *node);
    /* The first opset that can express this node, where its signature does not tell: a new value of
     * an attribute, say. */
    int (*first_opset)(const tn_node *node);
    /* Arithmetic operations for known shapes. The default is one for each output element. */
    double (*cost)(const tn_call *c);
} tn_op;

/* Whether `node`, which may be NULL, has any of those traits. */
static inline bool tn_has_trait(const tn_node *node, unsigned traits)
{
    return node && node->op && node->op->traits & traits;
}

/* The entries of one file. */
typedef struct tn_op_family {
    const tn_op *ops;
    size_t count;
} tn_op_family;

#define TN_OP_FAMILY(name, entries) const tn_op_family name = {(entries), TN_COUNT(entries)}

/* What a kernel may ask of whoever runs it. */
typedef struct tn_host {
    void *(*scratch)(tn_call *c, size_t size);
    void *(*keep)(tn_call *c, size_t size);
    tn_status (*allocate_output)(tn_call *c, int index);
    tn_status (*run_graph)(tn_call *c, const tn_graph *graph, const tn_tensor *const *inputs,
                           const tn_tensor **outputs);
    uint64_t (*random_seed)(tn_call *c);
} tn_host;

/* One use of an entry's function on one node. */
struct tn_call {
    const tn_node *node;
    const tn_tensor *const *in; /* NULL where omitted; captures follow the inputs */
    tn_tensor *const *out;
    int in_count, out_count;
    tn_dims *dims; /* NULL unless compiling */
    tn_pool *pool; /* may be NULL */
    tn_error *err; /* never NULL */
    const tn_host *host;
    void *host_data;
};

/* NULL for an omitted input or an index past the last. */
static inline const tn_tensor *tn_in(const tn_call *c, int index)
{
    return index < c->in_count ? c->in[index] : NULL;
}

/* Fails because of the node's shapes or attributes, or because of the values in its inputs. The
 * caller adds the node's name. */
#define tn_bad_node(c, ...) tn_fail((c)->err, TN_INVALID_MODEL, __VA_ARGS__)
#define tn_bad_data(c, ...) tn_fail((c)->err, TN_INVALID_INPUT, __VA_ARGS__)

/* Aligned, uninitialized memory until the kernel returns; a steady run takes none from the system.
 * Call it outside tn_parallel(). On NULL, `c->err` is set: return its status. */
void *tn_scratch(tn_call *c, size_t count, size_t size);
/* The same, but lasting as long as the run's results: for strings and the items of sequences. */
void *tn_keep(tn_call *c, size_t count, size_t size);
/* A copy of a tensor, elements included, in tn_keep() memory. */
tn_tensor *tn_keep_tensor(tn_call *c, const tn_tensor *tensor);

/* Checks the shape that the kernel has set, and gives the output its memory. */
tn_status tn_allocate_output(tn_call *c, int index);
/* TN_OK unless the run was cancelled or is out of time. Call it in loops that may be long; in a
 * task, ask tn_pool_is_stopped(). A kernel that stops may return TN_OK with its outputs unwritten.
 */
tn_status tn_check_interrupt(tn_call *c);
/* The same on every few thousandth turn, for a loop over single elements. */
static inline tn_status tn_check_interrupt_at(tn_call *c, size_t turn)
{
    return turn % 4096 == 4095 ? tn_check_interrupt(c) : TN_OK;
}
/* A different number on every call. Its low 32 bits count the session's calls. */
uint64_t tn_random_seed(tn_call *c);

/* For inference functions. */

tn_status tn_infer_like_input(tn_call *c); /* output 0 has the shape of input 0 */
tn_status tn_infer_broadcast(tn_call *c);  /* output 0 has the common shape of all inputs */
/* Widens the shape of `out` to also cover `other`, by NumPy's rules. */
tn_status tn_broadcast_with(tn_call *c, tn_tensor *out, const tn_tensor *other);
/* Checks `axis` against a known rank, and counts it from the front. */
tn_status tn_check_axis(tn_call *c, int64_t axis, int rank, int *out);
/* TN_LIMIT if an output would have too many axes. Call it before writing that many. */
tn_status tn_check_rank(tn_call *c, int64_t rank);
/* Records the elements of an integer or bool output, whose shape is set and holds at most
 * TN_MAX_SYMBOLIC. It does nothing unless compiling. */
tn_status tn_set_symbolic(tn_call *c, tn_tensor *out, const tn_dim *elements);
