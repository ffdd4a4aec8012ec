/* Arithmetic on blocks of widened elements, so that an operator has one loop for all floats and one
 * for all integers. */
#pragma once

#include "ops/tensor/view.h"

#define TN_BLOCK 256

typedef union tn_lane {
    double f;
    int64_t i;
    uint64_t u;
} tn_lane;

/* An operator's own numbers: the slope of LeakyRelu, the bounds of Clip. */
typedef struct tn_settings {
    tn_lane alpha, beta;
} tn_settings;

/* Replaces each x by its result. `y` is the second operand, if there is one. */
typedef void (*tn_lane_fn)(tn_lane *restrict xs, const tn_lane *restrict ys, size_t count,
                           tn_settings settings);

typedef struct tn_lane_op {
    tn_lane_fn floats;
    tn_lane_fn ints;  /* if NULL, integers are computed as floats */
    tn_lane_fn uints; /* for uint64; if NULL, `ints` serves */
} tn_lane_op;

/* These define a tn_lane_fn from an expression in x and y, or in x, alpha and beta. `field` is f,
 * i or u. */
#define TN_BINARY_LANES(name, type, field, expression)                                             \
    static void name(tn_lane *restrict xs, const tn_lane *restrict ys, size_t count,               \
                     tn_settings settings)                                                         \
    {                                                                                              \
        (void)settings;                                                                            \
        for (size_t lane = 0; lane < count; lane++) {                                              \
            type x = xs[lane].field, y = ys[lane].field;                                           \
            xs[lane].field = (expression);                                                         \
        }                                                                                          \
    }

#define TN_UNARY_LANES(name, type, field, expression)                                              \
    static void name(tn_lane *restrict xs, const tn_lane *restrict ys, size_t count,               \
                     tn_settings settings)                                                         \
    {                                                                                              \
        type alpha = settings.alpha.field, beta = settings.beta.field;                             \
        (void)alpha, (void)beta, (void)ys;                                                         \
        for (size_t lane = 0; lane < count; lane++) {                                              \
            type x = xs[lane].field;                                                               \
            xs[lane].field = (expression);                                                         \
        }                                                                                          \
    }

/* Defines the kernel `name`, which applies a tn_lane_op with the given members. */
#define TN_LANE_KERNEL(name, ...)                                                                  \
    static tn_status name(tn_call *c)                                                              \
    {                                                                                              \
        return tn_run_lanes(c, &(const tn_lane_op){__VA_ARGS__});                                  \
    }

/* Reductions, running totals and scatters combine elements with these too. */
extern const tn_lane_op tn_lanes_add, tn_lanes_mul, tn_lanes_min, tn_lanes_max;

/* The function of an operator that suits a type, and the lanes that it wants. */
typedef struct tn_lane_choice {
    tn_lane_fn apply;
    bool as_floats;
} tn_lane_choice;

tn_lane_choice tn_choose_lanes(const tn_lane_op *op, tn_dtype dtype);

/* A number, and the bounds on every element, in the lanes that a type is computed in. */
tn_lane tn_whole_lane(tn_dtype dtype, int number);
tn_lane tn_lowest_lane(tn_dtype dtype);
tn_lane tn_highest_lane(tn_dtype dtype);

void tn_load_lanes(bool as_floats, tn_dtype dtype, const void *data, size_t first, size_t count,
                   tn_lane *lanes);
void tn_store_lanes(bool as_floats, tn_dtype dtype, void *data, size_t first, size_t count,
                    const tn_lane *lanes);
/* At most TN_BLOCK elements of a view; see tn_view_read(). */
void tn_load_view(bool as_floats, tn_dtype dtype, const tn_view *view, int64_t shift, size_t first,
                  size_t count, tn_lane *lanes);

/* Whether to give each result its own lane, when each is made from `terms` shifted to an element of
 * `results`. That suits terms that are few, and results that lie side by side. */
static inline bool tn_suits_lanes_across(const tn_view *results, const tn_view *terms)
{
    bool are_adjacent = results->strides[results->rank - 1] == (int64_t)results->size;
    return terms->count < 16 || (are_adjacent && results->count >= 8);
}

/* The kernel of an operator of one input, or of two that broadcast. */
tn_status tn_run_lanes(tn_call *c, const tn_lane_op *op);
/* The same for input 0 alone, with settings. */
tn_status tn_run_lanes_with(tn_call *c, const tn_lane_op *op, tn_settings settings);
