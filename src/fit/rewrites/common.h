/* What the files of rewrites share. A rewrite sees only the newest meaning of its operator. */
#pragma once

#include "fit/rewrites/rewrites.h"
#include "ops/formula.h"
#include "ops/match.h"

/* `summary` tells a user what the rewrite does. */
#define TN_REWRITE(op, function, summary)                                                          \
    {                                                                                              \
        (op), {#function, function, false}, (summary), false                                       \
    }
#define TN_APPROXIMATION(op, function, summary)                                                    \
    {                                                                                              \
        (op), {#function, function, true}, (summary), false                                        \
    }
/* One that keeps the operator and is of use only if the target then takes it. */
#define TN_RESTATEMENT(op, function, summary)                                                      \
    {                                                                                              \
        (op), {#function, function, false}, (summary), true                                        \
    }
#define TN_END_OF_REWRITES                                                                         \
    {                                                                                              \
        NULL, {NULL, NULL, false}, NULL, false                                                     \
    }

/* A rewrite makes no table or weight with more elements, so that a check stays quick. */
#define TN_MOST_MADE_ELEMENTS (1 << 22)

extern const tn_rewrite tn_window_rewrites[], tn_window_merges[];
extern const tn_rewrite tn_arithmetic_rewrites[], tn_arithmetic_merges[], tn_negating_rewrites[];
extern const tn_rewrite tn_activation_rewrites[];
extern const tn_rewrite tn_matrix_rewrites[], tn_matrix_merges[];
extern const tn_rewrite tn_movement_rewrites[];
extern const tn_rewrite tn_resize_rewrites[];
extern const tn_rewrite tn_recurrence_rewrites[];
extern const tn_rewrite tn_index_rewrites[], tn_index_merges[];
extern const tn_rewrite tn_rank_rewrites[];
extern const tn_rewrite tn_pool_rewrites[];
extern const tn_rewrite tn_channel_rewrites[], tn_expanding_rewrites[];
extern const tn_rewrite tn_large_window_rewrites[];
extern const tn_rewrite tn_piece_rewrites[];
extern const tn_rewrite tn_move_merges[];
extern const tn_rewrite tn_sparse_rewrites[], tn_finite_activation_rewrites[];
extern const tn_rewrite tn_float_activation_rewrites[];

/* Whether the node is one of ONNX's operators in `types`, a list separated by spaces. */
bool tn_is_one_of(const tn_node *node, const char *types);
/* Whether the value has a fixed shape with at least one element. */
bool tn_is_fixed(const tn_value *value);
bool tn_holds_floats(const tn_value *value);
/* The number in a constant of one element, which `value` may be NULL for. */
bool tn_single_number(tn_builder *b, tn_value *value, double *out);
/* The elements of a constant list of integers; -1 if `value` is NULL or no such list. */
int tn_constant_ints(tn_builder *b, tn_value *value, int64_t *out, int capacity);

/* Marks the producer of `value` as a step that only lays data out for a rewritten node. */
tn_value *tn_as_glue(tn_value *value);
/* x in another shape, with no new node if views made x from a value of that shape. */
tn_value *tn_view(tn_builder *b, tn_value *x, const tn_dim *shape, int rank);
/* Sets the node's first output to `value`, viewed in that output's shape. */
void tn_set_viewed_output(tn_builder *b, const tn_node *node, tn_value *value);

/* Whether the node is element-wise and of fixed shape; and that node in `frame`, a view of its
 * result. The rewrite does not apply if an operand cannot be viewed to suit. */
bool tn_can_change_frame(const tn_node *node);
void tn_compute_in_frame(tn_builder *b, const tn_node *node, const tn_tensor *frame);

/* The node's attributes, with each of `changes` in place of the one of its name. */
tn_attrs tn_attrs_with(tn_builder *b, const tn_node *node, tn_attrs changes);
/* Among those changes: leaves the attribute out. */
tn_attr tn_without(const char *name);
/* Replaces the node by the same operator with other inputs and attributes. The rewrite does not
 * apply if that changes the shape of the result. */
void tn_restate(tn_builder *b, const tn_node *node, tn_inputs inputs, tn_attrs changes);
/* The node's inputs, with one of them replaced. */
tn_inputs tn_inputs_with(tn_builder *b, const tn_node *node, int index, tn_value *value);

/* A zeroed constant to fill in; the rewrite gives up if it would be too large. */
tn_value *tn_blank(tn_builder *b, tn_dtype dtype, const int64_t *shape, int rank);

/* A Slice with constant bounds; its axes are counted from the front. */
typedef struct tn_slicing {
    int count;
    int64_t starts[TN_MAX_RANK], ends[TN_MAX_RANK], axes[TN_MAX_RANK], steps[TN_MAX_RANK];
} tn_slicing;

bool tn_read_slicing(tn_builder *b, const tn_node *node, tn_slicing *out);
/* Cuts x along one of those axes. */
tn_value *tn_slice_one(tn_builder *b, tn_value *x, const tn_slicing *slicing, int index);
