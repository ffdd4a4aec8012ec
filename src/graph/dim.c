/* Interned dimension expressions, with just enough algebra to see through common reshapes. */
#include "graph/dim.h"

#include <string.h>

#define FIRST_SYMBOL (TN_DIM_BAND_START + 2)

/* A larger expression becomes unknown, which bounds all recursion here. */
#define MAX_SIZE 24

size_t tn_dim_index(tn_dim dim)
{
    return (size_t)(dim - FIRST_SYMBOL);
}

tn_dim_info *tn_dim_lookup(const tn_dims *dims, tn_dim dim)
{
    if (!dims || tn_dim_is_number(dim) || dim < FIRST_SYMBOL || tn_dim_index(dim) >= dims->count)
        return NULL;
    return &dims->infos[tn_dim_index(dim)];
}

/* Finds the dimension with that key, or adds `info` under it. A NULL key is always new. */
static tn_dim intern(tn_dims *dims, const void *key, size_t size, tn_dim_info info)
{
    const tn_dim *known = key ? tn_map_find(&dims->interned, key, size) : NULL;
    if (known)
        return *known;
    tn_arena *arena = dims->interned.arena;
    tn_dim dim = FIRST_SYMBOL + (tn_dim)dims->count;
    tn_dim_info *infos = tn_arena_grow(arena, dims->infos, dims->count, sizeof info);
    tn_dim *boxed = key ? tn_arena_copy(arena, &dim, sizeof dim) : NULL;
    if (!infos || tn_dim_is_number(dim) ||
        (key && (!boxed || !tn_map_store(&dims->interned, key, size, boxed)))) {
        dims->failed = true;
        return TN_DIM_UNKNOWN;
    }
    dims->infos = infos;
    infos[dims->count++] = info;
    return dim;
}

tn_dim tn_dim_named(tn_dims *dims, const char *name)
{
    if (!dims)
        return TN_DIM_UNKNOWN;
    const char *kept = tn_arena_string(dims->interned.arena, name, strlen(name));
    dims->failed |= !kept;
    return intern(dims, name, strlen(name), (tn_dim_info){.name = kept, .most = INT64_MAX});
}

tn_dim tn_dim_fresh(tn_dims *dims)
{
    return dims ? intern(dims, NULL, 0, (tn_dim_info){.most = INT64_MAX}) : TN_DIM_UNKNOWN;
}

tn_dim tn_dim_namesake(tn_dims *dims, tn_dim symbol)
{
    const tn_dim_info *info = tn_dim_lookup(dims, symbol);
    return info ? intern(dims, NULL, 0, *info) : symbol;
}

static tn_dim compute(tn_dim_op op, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool failed = false;
    switch (op) {
    case TN_DIM_ADD:
        failed = __builtin_add_overflow(a, b, &result);
        break;
    case TN_DIM_SUB:
        failed = __builtin_sub_overflow(a, b, &result);
        break;
    case TN_DIM_MUL:
        failed = __builtin_mul_overflow(a, b, &result);
        break;
    case TN_DIM_DIV:
        failed = b == 0 || (a == INT64_MIN && b == -1);
        result = failed ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
        break;
    case TN_DIM_BROADCAST:
        result = a == 1 ? b : a;
        break;
    default:
        result = op == TN_DIM_MIN ? TN_MIN(a, b) : TN_MAX(a, b);
    }
    return failed || !tn_dim_is_number(result) ? TN_DIM_INVALID : result;
}

/* Settles the cases that need no algebra. */
static bool is_settled(const tn_dims *dims, tn_dim_op op, tn_dim a, tn_dim b, tn_dim *result)
{
    if (tn_dim_is_number(a) && tn_dim_is_number(b))
        *result = compute(op, a, b);
    else if (a == TN_DIM_INVALID || b == TN_DIM_INVALID)
        *result = TN_DIM_INVALID;
    else if (op == TN_DIM_MUL && (a == 0 || b == 0))
        *result = 0;
    else if (!dims || a == TN_DIM_UNKNOWN || b == TN_DIM_UNKNOWN)
        *result = TN_DIM_UNKNOWN;
    else
        return false;
    return true;
}

static int size_of(const tn_dims *dims, tn_dim dim)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    return info ? info->size : 0;
}

static tn_dim derive(tn_dims *dims, tn_dim_op op, tn_dim a, tn_dim b)
{
    tn_dim result;
    if (is_settled(dims, op, a, b, &result))
        return result;
    int size = 1 + size_of(dims, a) + size_of(dims, b);
    const int64_t key[] = {op, a, b}; /* holds zero bytes, so it equals no name */
    tn_dim_info info = {op, a, b, NULL, INT64_MIN, INT64_MAX, size};
    return size > MAX_SIZE ? TN_DIM_UNKNOWN : intern(dims, key, sizeof key, info);
}

/* ---- Bounds, in which INT64_MIN and INT64_MAX stand for the infinities ---- */

typedef struct range {
    int64_t least, most;
} range;

static bool is_infinite(int64_t bound)
{
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t combine_bounds(tn_dim_op op, int64_t a, int64_t b, int64_t unbounded)
{
    tn_dim result = is_infinite(a) || is_infinite(b) ? TN_DIM_INVALID : compute(op, a, b);
    return result == TN_DIM_INVALID ? unbounded : result;
}

static range range_of(const tn_dims *dims, tn_dim dim)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    range any = {INT64_MIN, INT64_MAX};
    if (!info)
        return tn_dim_is_number(dim) ? (range){dim, dim} : any;
    if (info->op == TN_DIM_SYMBOL)
        return (range){info->least, info->most};

    range a = range_of(dims, info->a), b = range_of(dims, info->b);
    tn_dim_op op = info->op;
    if (op == TN_DIM_MIN)
        return (range){TN_MIN(a.least, b.least), TN_MIN(a.most, b.most)};
    if (op == TN_DIM_MAX)
        return (range){TN_MAX(a.least, b.least), TN_MAX(a.most, b.most)};
    if (op == TN_DIM_BROADCAST)
        return (range){a.least > 0 && b.least > 0 ? TN_MAX(a.least, b.least) : 0,
                       TN_MAX(a.most, b.most)};
    if (op == TN_DIM_SUB)
        b = (range){b.most, b.least};
    if (op == TN_DIM_MUL && (a.least < 0 || b.least < 0))
        return any;
    if (op == TN_DIM_DIV && !(b.least == b.most && b.least > 0))
        return a.least >= 0 && b.least >= 0 ? (range){0, a.most} : any;
    return (range){combine_bounds(op, a.least, b.least, INT64_MIN),
                   combine_bounds(op, a.most, b.most, INT64_MAX)};
}

int64_t tn_dim_least(const tn_dims *dims, tn_dim dim)
{
    return range_of(dims, dim).least;
}

int64_t tn_dim_most(const tn_dims *dims, tn_dim dim)
{
    return range_of(dims, dim).most;
}

/* ---- Sums: a number is kept outermost, as in (a + b) + 3 ---- */

typedef struct sum {
    tn_dim base; /* 0 for a plain number */
    int64_t offset;
} sum;

static sum as_sum(const tn_dims *dims, tn_dim dim)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (info && info->op == TN_DIM_ADD && tn_dim_is_number(info->b))
        return (sum){info->a, info->b};
    return tn_dim_is_number(dim) ? (sum){0, dim} : (sum){dim, 0};
}

static tn_dim from_sum(tn_dims *dims, tn_dim base, tn_dim offset)
{
    if (offset == TN_DIM_INVALID)
        return TN_DIM_UNKNOWN; /* the whole need not overflow */
    if (offset == 0)
        return base;
    sum inner = as_sum(dims, base);
    if (inner.offset != 0)
        return from_sum(dims, inner.base, compute(TN_DIM_ADD, inner.offset, offset));
    return derive(dims, TN_DIM_ADD, base, offset);
}

tn_dim tn_dim_add(tn_dims *dims, tn_dim a, tn_dim b)
{
    tn_dim base;
    if (is_settled(dims, TN_DIM_ADD, a, b, &base))
        return base;
    sum x = as_sum(dims, a), y = as_sum(dims, b);
    const tn_dim_info *left = tn_dim_lookup(dims, x.base), *right = tn_dim_lookup(dims, y.base);
    if (!left || !right)
        base = left ? x.base : y.base;
    else if (left->op == TN_DIM_SUB && left->b == y.base)
        base = left->a;
    else if (right->op == TN_DIM_SUB && right->b == x.base)
        base = right->a;
    else if (x.base == y.base)
        base = tn_dim_mul(dims, x.base, 2);
    else
        base = derive(dims, TN_DIM_ADD, TN_MIN(x.base, y.base), TN_MAX(x.base, y.base));
    return from_sum(dims, base, compute(TN_DIM_ADD, x.offset, y.offset));
}

tn_dim tn_dim_sub(tn_dims *dims, tn_dim a, tn_dim b)
{
    tn_dim base;
    if (is_settled(dims, TN_DIM_SUB, a, b, &base))
        return base;
    sum x = as_sum(dims, a), y = as_sum(dims, b);
    const tn_dim_info *left = tn_dim_lookup(dims, x.base);
    if (y.base == 0 || x.base == y.base)
        base = y.base == 0 ? x.base : 0;
    else if (left && left->op == TN_DIM_ADD && (left->a == y.base || left->b == y.base))
        base = left->a == y.base ? left->b : left->a;
    else
        base = derive(dims, TN_DIM_SUB, x.base, y.base);
    return from_sum(dims, base, compute(TN_DIM_SUB, x.offset, y.offset));
}

/* ---- Products: sorted factors, with a number outermost ---- */

typedef struct product {
    tn_dim number;
    tn_dim factors[2 * MAX_SIZE + 2];
    int count;
} product;

static void gather_factors(const tn_dims *dims, tn_dim dim, product *p)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (!info) {
        p->number = tn_dim_mul(NULL, p->number, dim);
    } else if (info->op == TN_DIM_MUL) {
        gather_factors(dims, info->a, p);
        gather_factors(dims, info->b, p);
    } else {
        int at = p->count++;
        for (; at > 0 && p->factors[at - 1] > dim; at--)
            p->factors[at] = p->factors[at - 1];
        p->factors[at] = dim;
    }
}

static tn_dim from_product(tn_dims *dims, const product *p)
{
    if (p->count == 0 || !tn_dim_is_number(p->number))
        return p->number;
    tn_dim result = p->factors[0];
    for (int i = 1; i < p->count; i++)
        result = derive(dims, TN_DIM_MUL, result, p->factors[i]);
    return p->number == 1 ? result : derive(dims, TN_DIM_MUL, result, p->number);
}

tn_dim tn_dim_mul(tn_dims *dims, tn_dim a, tn_dim b)
{
    tn_dim result;
    if (is_settled(dims, TN_DIM_MUL, a, b, &result))
        return result;
    product p = {.number = 1};
    gather_factors(dims, a, &p);
    gather_factors(dims, b, &p);
    return from_product(dims, &p);
}

tn_dim tn_dim_product(tn_dims *dims, const tn_dim *factors, int count)
{
    tn_dim result = 1;
    for (int i = 0; i < count; i++)
        result = tn_dim_mul(dims, result, factors[i]);
    return result;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void remove_factor(product *p, int index)
{
    p->count--;
    memmove(&p->factors[index], &p->factors[index + 1], (p->count - index) * sizeof(tn_dim));
}

/* Cancelling is safe even for a symbol that may be 0: the division would then be an error. */
static void cancel_factors(product *top, product *bottom)
{
    for (int i = bottom->count - 1; i >= 0; i--)
        for (int j = 0; j < top->count; j++)
            if (top->factors[j] == bottom->factors[i]) {
                remove_factor(top, j);
                remove_factor(bottom, i);
                break;
            }
    if (top->number > 0 && bottom->number > 0) {
        int64_t divisor = common_divisor(top->number, bottom->number);
        top->number /= divisor;
        bottom->number /= divisor;
    }
}

tn_dim tn_dim_div(tn_dims *dims, tn_dim a, tn_dim b)
{
    tn_dim result;
    if (b == 0)
        return TN_DIM_INVALID;
    if (is_settled(dims, TN_DIM_DIV, a, b, &result))
        return result;
    if (a == 0)
        return 0;
    /* (x + 5) / 2 is (x + 1) / 2 + 2, so that equal window sizes get equal expressions. */
    sum x = as_sum(dims, a);
    if (b > 0 && (x.offset < 0 || x.offset >= b)) {
        int64_t rest = x.offset % b + (x.offset % b < 0 ? b : 0);
        tn_dim quotient = tn_dim_div(dims, from_sum(dims, x.base, rest), b);
        return from_sum(dims, quotient, compute(TN_DIM_DIV, x.offset, b));
    }
    product top = {.number = 1}, bottom = {.number = 1};
    gather_factors(dims, a, &top);
    gather_factors(dims, b, &bottom);
    cancel_factors(&top, &bottom);
    a = from_product(dims, &top);
    b = from_product(dims, &bottom);
    return b == 1 ? a : derive(dims, TN_DIM_DIV, a, b);
}

tn_dim tn_dim_ceil_div(tn_dims *dims, tn_dim a, tn_dim b)
{
    if (a >= 0 && b > 0)
        return a / b + (a % b != 0);
    return tn_dim_div(dims, tn_dim_add(dims, a, tn_dim_sub(dims, b, 1)), b);
}

static bool is_at_most(tn_dims *dims, tn_dim a, tn_dim b)
{
    return tn_dim_most(dims, a) <= tn_dim_least(dims, b) ||
           tn_dim_least(dims, tn_dim_sub(dims, b, a)) >= 0;
}

static tn_dim extreme(tn_dims *dims, tn_dim_op op, tn_dim a, tn_dim b)
{
    tn_dim result;
    if (is_settled(dims, op, a, b, &result))
        return result;
    if (is_at_most(dims, a, b))
        return op == TN_DIM_MIN ? a : b;
    if (is_at_most(dims, b, a))
        return op == TN_DIM_MIN ? b : a;
    return derive(dims, op, TN_MIN(a, b), TN_MAX(a, b));
}

tn_dim tn_dim_min(tn_dims *dims, tn_dim a, tn_dim b)
{
    return extreme(dims, TN_DIM_MIN, a, b);
}

tn_dim tn_dim_max(tn_dims *dims, tn_dim a, tn_dim b)
{
    return extreme(dims, TN_DIM_MAX, a, b);
}

/* ---- Broadcasts: a sorted set of sizes, so that meeting one of them again changes nothing ---- */

typedef struct size_set {
    tn_dim sizes[2 * MAX_SIZE + 2];
    int count;
} size_set;

static bool has_size(const size_set *set, tn_dim size)
{
    for (int i = 0; i < set->count; i++)
        if (set->sizes[i] == size)
            return true;
    return false;
}

static void gather_sizes(const tn_dims *dims, tn_dim dim, size_set *set)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (info->op == TN_DIM_BROADCAST) {
        gather_sizes(dims, info->a, set);
        gather_sizes(dims, info->b, set);
    } else if (!has_size(set, dim)) {
        int at = set->count++;
        for (; at > 0 && set->sizes[at - 1] > dim; at--)
            set->sizes[at] = set->sizes[at - 1];
        set->sizes[at] = dim;
    }
}

/* A slice to min(n, 512) meeting n, as position tables do: the run fails unless they agree. */
static bool is_implied(const tn_dims *dims, const size_set *set, tn_dim size)
{
    const tn_dim_info *info = tn_dim_lookup(dims, size);
    return info->op == TN_DIM_MIN && info->b > 1 && has_size(set, info->a);
}

static tn_dim join_sizes(tn_dims *dims, tn_dim a, tn_dim b)
{
    tn_dim joined = derive(dims, TN_DIM_BROADCAST, a, b);
    tn_dim_info *info = tn_dim_lookup(dims, joined);
    if (!info)
        return joined;
    const char *left = tn_dim_lookup(dims, a)->name, *right = tn_dim_lookup(dims, b)->name;
    info->name = left && right && !strcmp(left, right) ? left : NULL;
    return joined;
}

tn_dim tn_dim_broadcast(tn_dims *dims, tn_dim a, tn_dim b)
{
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    if (a >= 0 || b >= 0 || a == b)
        return TN_MAX(a, b);
    if (!tn_dim_lookup(dims, a) || !tn_dim_lookup(dims, b))
        return TN_DIM_UNKNOWN;
    size_set set = {0};
    gather_sizes(dims, a, &set);
    gather_sizes(dims, b, &set);
    tn_dim result = 1;
    for (int i = 0; i < set.count; i++)
        if (!is_implied(dims, &set, set.sizes[i]))
            result = result == 1 ? set.sizes[i] : join_sizes(dims, result, set.sizes[i]);
    return result;
}

tn_dim tn_dim_evaluate(const tn_dims *dims, tn_dim dim, const tn_dim *values)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (!info)
        return dim;
    if (info->op == TN_DIM_SYMBOL)
        return values[tn_dim_index(dim)];
    tn_dim a = tn_dim_evaluate(dims, info->a, values), b = tn_dim_evaluate(dims, info->b, values);
    if (a == TN_DIM_UNKNOWN || b == TN_DIM_UNKNOWN)
        return TN_DIM_UNKNOWN;
    return derive(NULL, info->op, a, b);
}

static void print_operand(tn_text *text, const tn_dims *dims, tn_dim dim, bool bracket_products)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    tn_dim_op op = info ? info->op : TN_DIM_SYMBOL;
    bool bracket = op == TN_DIM_ADD || op == TN_DIM_SUB || op == TN_DIM_DIV ||
                   (op == TN_DIM_MUL && bracket_products);
    tn_text_add(text, bracket ? "(" : "");
    tn_dim_print(text, dims, dim);
    tn_text_add(text, bracket ? ")" : "");
}

void tn_dim_print(tn_text *text, const tn_dims *dims, tn_dim dim)
{
    static const char *const signs[] = {"", "+", "-", "*", "/", "min(", "max("};
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (tn_dim_is_number(dim)) {
        tn_text_format(text, "%" PRId64, dim);
    } else if (!info || info->op == TN_DIM_SYMBOL || info->op == TN_DIM_BROADCAST) {
        tn_text_name(text, info && info->name ? info->name : "?");
    } else if (info->op == TN_DIM_MIN || info->op == TN_DIM_MAX) {
        tn_text_add(text, signs[info->op]);
        tn_dim_print(text, dims, info->a);
        tn_text_add(text, ",");
        tn_dim_print(text, dims, info->b);
        tn_text_add(text, ")");
    } else {
        bool has_own_sign = info->op == TN_DIM_ADD && tn_dim_is_number(info->b) && info->b < 0;
        print_operand(text, dims, info->a, false);
        tn_text_add(text, has_own_sign ? "" : signs[info->op]);
        print_operand(text, dims, info->b, info->op == TN_DIM_DIV);
    }
}
