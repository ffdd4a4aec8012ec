/* Reading and applying attention masks. Every kind is first read as rows of float terms, where 0
 * leaves a score as it is. */
#pragma once

#include "kernels/attention.h"
#include "kernels/simd/vec_bytes.h"
#include "kernels/simd/vec_math.h"

TN_INLINE bool replaces(const tn_mask *mask)
{
    return mask->kind == TN_MASK_REPLACE || tn_mask_is_diagonal(mask);
}

/* The terms of one query and up to TN_LANES keys. */
TN_INLINE tn_vf mask_terms(const tn_mask *mask, size_t query, size_t key, size_t count)
{
    if (tn_mask_is_diagonal(mask)) {
        int64_t earlier = (int64_t)query + mask->offset + 1 - (int64_t)key;
        tn_vi is_earlier = tn_vi_first((size_t)TN_MIN(TN_MAX(earlier, 0), TN_LANES));
        return tn_vf_select(is_earlier, tn_vf_splat(mask->kind == TN_MASK_RECENT),
                            tn_vf_splat(mask->kind == TN_MASK_CAUSAL));
    }
    size_t at = query * mask->query_stride + key * mask->key_stride;
    if (mask->kind == TN_MASK_ADD) {
        const float *terms = (const float *)mask->data + at;
        return mask->factor *
               (mask->key_stride ? tn_vf_load_upto(terms, count) : tn_vf_splat(*terms));
    }
    const uint8_t *flags = (const uint8_t *)mask->data + at;
    tn_vi is_false = (mask->key_stride ? tn_vi_load_bytes(flags, count) : (tn_vi){0} + *flags) == 0;
    if (mask->kind == TN_MASK_REPLACE)
        return tn_vf_select(is_false, tn_vf_splat(!mask->replaced_when),
                            tn_vf_splat(mask->replaced_when));
    return tn_vf_select(is_false, tn_vf_splat(mask->if_false), tn_vf_splat(mask->if_true));
}

TN_INLINE tn_vf apply_mask(const tn_mask *mask, tn_vf terms, tn_vf scores)
{
    if (replaces(mask))
        return tn_vf_select(terms == 0, scores, tn_vf_splat(mask->fill));
    return scores + terms;
}

/* One mask's terms for a group of queries and a block of keys. */
typedef struct mask_tile {
    float terms[TN_QUERY_GROUP][TN_KEY_BLOCK];
    size_t rows;   /* those after the last are like it */
    float highest; /* NaN if any term is */
    bool has_zero, has_other;
} mask_tile;

/* Whether those queries all have the same terms for those keys, as they do in most tiles. */
static bool has_equal_rows(const tn_mask *mask, size_t query, size_t queries, size_t key,
                           size_t keys)
{
    if (tn_mask_is_diagonal(mask)) {
        int64_t first_sees = (int64_t)query + mask->offset + 1 - (int64_t)key;
        return first_sees >= (int64_t)keys || first_sees + (int64_t)queries <= 1;
    }
    size_t size = mask->kind == TN_MASK_ADD ? sizeof(float) : 1, stride = mask->query_stride * size;
    const char *first = (const char *)mask->data + query * stride + key * mask->key_stride * size;
    for (size_t i = 1; stride != 0 && i < queries; i++)
        if (memcmp(first, first + i * stride, (mask->key_stride ? keys : 1) * size) != 0)
            return false;
    return true;
}

static void read_mask_tile(const tn_mask *from, size_t query, size_t queries, size_t key,
                           size_t keys, mask_tile *tile)
{
    const tn_mask mask = *from;
    tile->rows = has_equal_rows(&mask, query, queries, key, keys) ? 1 : queries;
    tn_vf highest = tn_vf_splat(-INFINITY);
    tn_vi has_zero = {0}, has_other = {0}, has_nan = {0};
    for (size_t j = 0; j < keys; j += TN_LANES) {
        tn_vi inside = tn_vi_first(keys - j);
        for (size_t i = 0; i < tile->rows; i++) {
            tn_vf terms = mask_terms(&mask, query + i, key + j, keys - j);
            tn_vf_store(&tile->terms[i][j], terms);
            highest = tn_vf_select(inside & (terms > highest), terms, highest);
            has_zero |= inside & (terms == 0);
            has_other |= inside & (terms != 0);
            has_nan |= inside & tn_vf_is_nan(terms);
        }
    }
    tile->highest = tn_vi_any(has_nan) ? NAN : tn_vf_highest(highest);
    tile->has_zero = tn_vi_any(has_zero);
    tile->has_other = tn_vi_any(has_other);
}

/* What masked scores cannot exceed, if the scores cannot exceed `ceiling`. NaN if unknown. */
static float masked_ceiling(const tn_mask *mask, const mask_tile *tile, float ceiling)
{
    if (!replaces(mask))
        return ceiling + tile->highest;
    if (!tile->has_other)
        return ceiling;
    return !tile->has_zero || mask->fill > ceiling || isnan(mask->fill) ? mask->fill : ceiling;
}

TN_INLINE void mask_vector(const tn_mask *mask, tn_vf terms, float *scores)
{
    tn_vf_store(scores, apply_mask(mask, terms, tn_vf_load(scores)));
}

/* `scores` has a row for each key. */
static void apply_mask_tile(const tn_mask *from, const mask_tile *tile, size_t keys,
                            float scores[][TN_QUERY_GROUP])
{
    const tn_mask mask = *from;
    if (tile->rows == 1) {
        for (size_t j = 0; j < keys; j++)
            for (size_t i = 0; i < TN_QUERY_GROUP; i += TN_LANES)
                mask_vector(&mask, tn_vf_splat(tile->terms[0][j]), &scores[j][i]);
        return;
    }
    for (size_t j = 0; j < keys; j += TN_LANES)
        for (size_t i = 0; i < TN_QUERY_GROUP; i += TN_LANES) {
            tn_vf terms[TN_LANES];
            TN_UNROLL
            for (size_t n = 0; n < TN_LANES; n++)
                terms[n] = tn_vf_load(&tile->terms[TN_MIN(i + n, tile->rows - 1)][j]);
            tn_vf_transpose(terms);
            TN_UNROLL
            for (size_t n = 0; n < TN_LANES; n++)
                mask_vector(&mask, terms[n], &scores[j + n][i]);
        }
}
