/* A dimension is a number or an interned symbol, so equal expressions are equal integers.
 *
 * Symbols occupy a band of hugely negative numbers. In a shape, `dim >= 0` therefore means known.
 * The elements of small integer tensors are tn_dims too, and those may be negative numbers. */
#pragma once

#include "base/map.h"
#include "base/text.h"

typedef int64_t tn_dim;

#define TN_DIM_BAND_START (-(INT64_C(1) << 62) - (INT64_C(1) << 40))
#define TN_DIM_BAND_SIZE (INT64_C(1) << 32)

/* Nothing is known, not even that two of these are equal. Inference replaces it by a new symbol. */
#define TN_DIM_UNKNOWN TN_DIM_BAND_START
/* The arithmetic overflowed or divided by zero. It spreads, and is an error in a shape. */
#define TN_DIM_INVALID (TN_DIM_BAND_START + 1)

typedef enum tn_dim_op {
    TN_DIM_SYMBOL,
    TN_DIM_ADD,
    TN_DIM_SUB,
    TN_DIM_MUL,
    TN_DIM_DIV, /* rounds down */
    TN_DIM_MIN,
    TN_DIM_MAX,
    TN_DIM_BROADCAST /* the second if the first is 1, else the first */
} tn_dim_op;

typedef struct tn_dim_info {
    tn_dim_op op;
    tn_dim a, b;
    const char *name;    /* of a symbol, or of those that a broadcast joins; may be NULL */
    int64_t least, most; /* inclusive bounds */
    int size;            /* operations in the expression */
} tn_dim_info;

/* The symbols of one model. Where a function takes NULL, as it does at run time, anything that is
 * not a number is TN_DIM_UNKNOWN. So is the result when memory runs out. */
typedef struct tn_dims {
    tn_map interned;
    tn_dim_info *infos;
    size_t count;
    bool failed; /* memory ran out */
} tn_dims;

static inline bool tn_dim_is_number(tn_dim dim)
{
    return dim < TN_DIM_BAND_START || dim >= TN_DIM_BAND_START + TN_DIM_BAND_SIZE;
}

/* Any integer from a file. One inside the band moves just below it, where it means the same as an
 * index or a bound. */
static inline tn_dim tn_dim_from_int(int64_t value)
{
    return tn_dim_is_number(value) ? value : TN_DIM_BAND_START - 1;
}

/* Provably equal, and provably different. Often neither holds. */
static inline bool tn_dim_same(tn_dim a, tn_dim b)
{
    return a == b && a != TN_DIM_UNKNOWN && a != TN_DIM_INVALID;
}

static inline bool tn_dim_differs(tn_dim a, tn_dim b)
{
    return a != b && tn_dim_is_number(a) && tn_dim_is_number(b);
}

/* Of two dimensions that must be equal, the one that says more. */
static inline tn_dim tn_dim_merge(tn_dim a, tn_dim b)
{
    return tn_dim_is_number(b) || a == TN_DIM_UNKNOWN ? b : a;
}

/* The symbol of that name, made on first use; and a new symbol with none. Both are at least 0. */
tn_dim tn_dim_named(tn_dims *dims, const char *name);
tn_dim tn_dim_fresh(tn_dims *dims);
/* A new symbol with the name and the bounds of `symbol`, but not known to equal it. */
tn_dim tn_dim_namesake(tn_dims *dims, tn_dim symbol);

/* NULL for a number, TN_DIM_UNKNOWN and TN_DIM_INVALID. The pointer lasts until the next symbol. */
tn_dim_info *tn_dim_lookup(const tn_dims *dims, tn_dim dim);
/* The position of a symbol in `infos`. */
size_t tn_dim_index(tn_dim dim);

tn_dim tn_dim_add(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_sub(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_mul(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_div(tn_dims *dims, tn_dim a, tn_dim b); /* rounds down; cancels common factors */
tn_dim tn_dim_ceil_div(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_min(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_max(tn_dims *dims, tn_dim a, tn_dim b);
tn_dim tn_dim_product(tn_dims *dims, const tn_dim *factors, int count);
/* The size that results where two sizes broadcast, which they are taken to do. */
tn_dim tn_dim_broadcast(tn_dims *dims, tn_dim a, tn_dim b);

/* Inclusive bounds; INT64_MIN and INT64_MAX where there is none. */
int64_t tn_dim_least(const tn_dims *dims, tn_dim dim);
int64_t tn_dim_most(const tn_dims *dims, tn_dim dim);

/* The number that `dim` stands for, given the value of each symbol by tn_dim_index(). It is
 * TN_DIM_UNKNOWN if a needed one is. */
tn_dim tn_dim_evaluate(const tn_dims *dims, tn_dim dim, const tn_dim *values);

/* Appends "3", "batch", "batch*sequence" or "?". */
void tn_dim_print(tn_text *text, const tn_dims *dims, tn_dim dim);
