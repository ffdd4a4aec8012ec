/* Explains a size that differs between two traces by the sizes of the model's tensors. */
#include "mlx/varying.h"

#include "ops/sizes.h"

/* Consecutive values, so that expressions differ that only round differently. */
enum { PROBES = 6, FIRST_PROBE = 1009, PROBE_SPACING = 211 };

void tn_mlx_add_sample(tn_mlx_samples *samples, tn_mlx_sample sample)
{
    for (int i = 0; i < samples->count; i++)
        if (samples->items[i].dim == sample.dim)
            return;
    if (sample.at[0] != sample.at[1] && samples->count < TN_MLX_MOST_VARYING)
        samples->items[samples->count++] = sample;
}

/* With no `symbols`, each has a value of its own for probe number `which`. Expressions are short,
 * which bounds the recursion. */
tn_dim tn_mlx_evaluate(const tn_dims *dims, tn_dim dim, const tn_mlx_samples *symbols, int which)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    if (!info)
        return dim;
    if (info->op != TN_DIM_SYMBOL)
        return tn_dim_apply(NULL, info->op, tn_mlx_evaluate(dims, info->a, symbols, which),
                            tn_mlx_evaluate(dims, info->b, symbols, which));
    if (!symbols)
        return FIRST_PROBE + PROBE_SPACING * (tn_dim)tn_dim_index(dim) + which;
    for (int i = 0; i < symbols->count; i++)
        if (symbols->items[i].dim == dim)
            return symbols->items[i].at[which];
    return TN_DIM_UNKNOWN;
}

tn_dim tn_mlx_agree(const tn_dims *dims, tn_dim a, tn_dim b)
{
    if (a == TN_DIM_UNKNOWN || b == TN_DIM_UNKNOWN)
        return a == TN_DIM_UNKNOWN ? b : a;
    for (int probe = 0; probe < PROBES; probe++)
        if (tn_mlx_evaluate(dims, a, NULL, probe) != tn_mlx_evaluate(dims, b, NULL, probe))
            return TN_DIM_INVALID;
    return a;
}

/* The k for which `large` is k times `small` in both traces, or 0. */
static int64_t ratio(const int64_t large[2], const int64_t small[2])
{
    if (small[0] <= 0 || small[1] <= 0 || large[0] % small[0] || large[1] % small[1])
        return 0;
    return large[0] / small[0] == large[1] / small[1] ? large[0] / small[0] : 0;
}

static tn_dim relate(tn_dims *dims, const tn_mlx_sample *known, tn_mlx_relation relation,
                     const int64_t at[2])
{
    int64_t k = relation == TN_MLX_FRACTION ? ratio(known->at, at) : ratio(at, known->at);
    if (relation == TN_MLX_SAME)
        return k == 1 ? known->dim : TN_DIM_UNKNOWN;
    if (relation == TN_MLX_FRACTION)
        return k > 0 ? tn_dim_div(dims, known->dim, k) : TN_DIM_UNKNOWN;
    if (relation != TN_MLX_OFFSET)
        return k != 0 ? tn_dim_mul(dims, known->dim, k) : TN_DIM_UNKNOWN;
    if (at[0] - known->at[0] == at[1] - known->at[1])
        return tn_dim_add(dims, known->dim, at[0] - known->at[0]);
    if (at[0] + known->at[0] == at[1] + known->at[1])
        return tn_dim_sub(dims, at[0] + known->at[0], known->dim);
    return TN_DIM_UNKNOWN;
}

tn_dim tn_mlx_explain(tn_dims *dims, const tn_mlx_sample *samples, int count,
                      tn_mlx_relation relation, const int64_t at[2])
{
    tn_dim found = TN_DIM_UNKNOWN;
    for (const tn_mlx_sample *d = samples; d < samples + count; d++) {
        if (relation != TN_MLX_OF_TWO) {
            found = tn_mlx_agree(dims, found, relate(dims, d, relation, at));
            continue;
        }
        for (const tn_mlx_sample *e = samples; e <= d; e++) {
            tn_mlx_sample both = {
                .at = {tn_dim_mul(NULL, d->at[0], e->at[0]), tn_dim_mul(NULL, d->at[1], e->at[1])}};
            if (ratio(at, both.at) <= 0)
                continue;
            both.dim = tn_dim_mul(dims, d->dim, e->dim);
            found = tn_mlx_agree(dims, found, relate(dims, &both, relation, at));
        }
    }
    return found;
}

tn_dim tn_mlx_explain_sum(tn_dims *dims, const tn_mlx_samples *samples, const int64_t at[2])
{
    tn_dim found = TN_DIM_UNKNOWN;
    for (const tn_mlx_sample *d = samples->items; d < samples->items + samples->count; d++)
        for (const tn_mlx_sample *e = samples->items; e < d; e++)
            if (tn_dim_add(NULL, d->at[0], e->at[0]) == at[0] &&
                tn_dim_add(NULL, d->at[1], e->at[1]) == at[1])
                found = tn_mlx_agree(dims, found, tn_dim_add(dims, d->dim, e->dim));
    return found;
}
