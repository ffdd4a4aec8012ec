/* What several families of this folder share. */
#pragma once

#include "ops/formula.h"

/* For inference and kernels. */

/* A set of axes, with one bit for each. */
typedef uint32_t tn_axis_set;

static inline bool tn_has_axis(tn_axis_set set, int axis)
{
    return (set >> axis & 1) != 0;
}

/* Checks that `axes` are distinct axes of that rank, and counts them from the front in place. */
tn_status tn_check_axes(tn_call *c, int64_t *axes, int count, int rank, tn_axis_set *set);
/* The attribute "axis" of a node that inference has accepted, counted from the front. */
int tn_checked_axis(const tn_call *c, int rank);

/* Reads the integers of an input that has one for each axis, or two if `capacity` allows. `*count`
 * is -1 if the input is omitted or its length is not known yet. */
tn_status tn_read_list(tn_call *c, int input, const char *name, tn_dim *items, int capacity,
                       int *count);
bool tn_all_numbers(const tn_dim *items, int count);
/* Refuses an input that is known not to have exactly one element. It may be omitted. */
tn_status tn_check_single(tn_call *c, int input, const char *name);
/* Reads an attribute that names an element type. */
tn_status tn_read_dtype(tn_call *c, const char *name, tn_dtype *dtype);

/* One operation for each element of input 0. */
double tn_cost_of_reading(const tn_call *c);
/* The kernel of an operator whose output has the bytes of input 0. */
tn_status tn_run_copy(tn_call *c);
/* Zero of any type, or the empty string. */
const void *tn_zero_element(tn_dtype dtype);
/* Below, at or above 0, in the order of their bytes. */
int tn_compare_strings(tn_string x, tn_string y);

/* For rules. */

/* The attribute as an int64 list, or NULL if the node has none. */
tn_value *tn_attr_as_input(tn_builder *b, const tn_node *node, const char *name);
/* The elements of a short integer list; the rule gives up, with a reason, unless they are fixed. */
int tn_fixed_list(tn_builder *b, tn_value *list, const char *name, int64_t *items, int capacity);
/* The type that the attribute "dtype" names, or that of input 0 if there is none. */
tn_dtype tn_dtype_or_input(tn_builder *b, const tn_node *node);
/* x with `count` more axes of size 1 at its end. */
tn_value *tn_append_axes(tn_builder *b, tn_value *x, int64_t count);
/* A single value, at rank 0. */
tn_value *tn_as_scalar(tn_builder *b, tn_value *x);
/* Zero, false or the empty string, of rank 0. */
tn_value *tn_zero_like(tn_builder *b, const tn_value *like);
/* Both bounds are numbers, in the type of x. */
tn_value *tn_clamp(tn_builder *b, tn_value *x, double low, double high);
/* log(1 + x) for finite x above -1, accurate near 0 too. */
tn_value *tn_log1p(tn_builder *b, tn_value *x);

/* The entry of an operator that is a rule, and whose output has the shape of input 0. */
#define TN_UNARY_FORMULA(op, opset, rule)                                                          \
    {                                                                                              \
        .name = (op), .since = (opset), .infer = tn_infer_like_input, .rules = { TN_RULE(rule) }   \
    }

/* The same for one that works element by element; more fields may follow the rule. */
#define TN_ELEMENTWISE_FORMULA(op, opset, rule, ...)                                               \
    {                                                                                              \
        .name = (op), .since = (opset), .traits = TN_ELEMENTWISE, .infer = tn_infer_like_input,    \
        .rules = {TN_RULE(rule)}, __VA_ARGS__                                                      \
    }

/* The rule of a binary operator before opset 7, whose `axis` says where the second input fits. */
void tn_align_second_input(tn_builder *b, const tn_node *node);
#define TN_OLD_BROADCAST(op)                                                                       \
    {                                                                                              \
        .name = (op), .since = 1, .rules = { TN_RULE(tn_align_second_input) }                      \
    }
