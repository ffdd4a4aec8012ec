/* Both attention kernels against the separate operators, on random heads and masks. */
#include <float.h>

#include "kernel_test.h"
#include "kernels/attention.h"

enum { MOST_QUERIES = 35, MOST_KEYS = 2 * TN_KEY_BLOCK + 20, CELLS = MOST_QUERIES * MOST_KEYS };

typedef struct problem {
    tn_attention head;
    float *arrays[3];
    size_t sizes[3];
    float terms[TN_MAX_MASKS][CELLS];
    uint8_t flags[TN_MAX_MASKS][CELLS];
} problem;

static float at(tn_strided matrix, size_t row, size_t column)
{
    return matrix.data[row * matrix.row_stride + column * matrix.column_stride];
}

/* In floats, because a huge term must swallow the score as it does in the graph. */
static float plain_mask(const tn_mask *m, size_t query, size_t key, float score)
{
    size_t index = query * m->query_stride + key * m->key_stride;
    if (m->kind == TN_MASK_CAUSAL)
        return (int64_t)key > (int64_t)query + m->offset ? m->fill : score;
    if (m->kind == TN_MASK_RECENT)
        return (int64_t)key <= (int64_t)query + m->offset ? m->fill : score;
    if (m->kind == TN_MASK_ADD)
        return score + m->factor * ((const float *)m->data)[index];
    bool flag = ((const uint8_t *)m->data)[index];
    if (m->kind == TN_MASK_ADD_EITHER)
        return score + (flag ? m->if_true : m->if_false);
    return flag == m->replaced_when ? m->fill : score;
}

static void plain_weights(const tn_attention *h, size_t query, double *weights)
{
    double highest = -INFINITY, total = 0;
    for (size_t key = 0; key < h->key_count; key++) {
        double score = 0;
        for (size_t d = 0; d < h->depth; d++)
            score += (double)at(h->queries, query, d) * h->scale * at(h->keys, key, d);
        if (h->softcap != 0)
            score = h->softcap * tanh(score / h->softcap);
        for (int m = 0; m < h->mask_count; m++)
            score = plain_mask(&h->masks[m], query, key, (float)score);
        weights[key] = score;
        highest = isnan(score) || score > highest ? score : highest;
    }
    for (size_t key = 0; key < h->key_count; key++)
        total += exp(weights[key] - highest);
    bool clears = (h->guard == TN_GUARD_FULLY_MASKED && highest == -INFINITY) ||
                  (h->guard == TN_GUARD_ANY_NAN && isnan(total));
    for (size_t key = 0; key < h->key_count; key++)
        weights[key] = clears ? 0 : exp(weights[key] - highest) / total;
}

static void assert_results(const tn_attention *h)
{
    for (size_t query = 0; query < h->query_count; query++) {
        double weights[MOST_KEYS];
        plain_weights(h, query, weights);
        for (size_t column = 0; column < h->value_depth; column++) {
            double want = 0;
            for (size_t key = 0; key < h->key_count; key++)
                want += weights[key] * at(h->values, key, column);
            assert_close(h->out[query * h->out_stride + column], want, 1e-5);
        }
    }
}

static tn_strided random_matrix(problem *p, int index, size_t rows, size_t columns, uint64_t *seed)
{
    p->sizes[index] = rows * columns;
    float *data = p->arrays[index] = random_floats(seed, rows * columns);
    if (random_size(seed, 0, 11) == 0)
        data[random_size(seed, 0, rows * columns - 1)] = random_size(seed, 0, 1) ? NAN : INFINITY;
    return random_size(seed, 0, 3) ? (tn_strided){data, columns, 1} : (tn_strided){data, 1, rows};
}

/* Keys are hidden in long runs, so that whole tiles and whole rows are. */
static tn_mask random_mask(problem *p, int index, uint64_t *seed)
{
    size_t keys = p->head.key_count, first = random_size(seed, 0, 1) * random_size(seed, 0, keys);
    size_t end = random_size(seed, 0, keys), slope = random_size(seed, 0, 1);
    float fill = random_size(seed, 0, 1) ? -INFINITY : -FLT_MAX;
    tn_mask mask = {.kind = random_size(seed, 0, TN_MASK_RECENT),
                    .key_stride = random_size(seed, 0, 5) != 0,
                    .query_stride = random_size(seed, 0, 1) * keys,
                    .factor = 0.5F,
                    .if_true = (float)random_size(seed, 0, 1),
                    .if_false = fill,
                    .fill = random_size(seed, 0, 3) ? fill : 0.5F,
                    .replaced_when = random_size(seed, 0, 1),
                    .offset = (int64_t)random_size(seed, 0, keys) - 3};
    for (size_t i = 0; i < p->head.query_count * keys; i++) {
        bool is_seen = i % keys >= first && i % keys < end + i / keys * slope;
        p->flags[index][i] = is_seen != (mask.kind == TN_MASK_REPLACE && mask.replaced_when);
        p->terms[index][i] = is_seen ? (float)(i % 3 * slope) : fill;
    }
    mask.data = mask.kind == TN_MASK_ADD ? (void *)p->terms[index] : (void *)p->flags[index];
    return mask;
}

static void make_problem(problem *p, uint64_t *seed)
{
    tn_attention *h = &p->head;
    *h = (tn_attention){.scale = 0.7F};
    h->query_count = random_size(seed, 1, MOST_QUERIES);
    h->key_count = random_size(seed, 1, MOST_KEYS);
    h->depth = random_size(seed, 1, 20);
    h->out_stride = h->value_depth = random_size(seed, 1, random_size(seed, 0, 9) ? 20 : 200);
    h->softcap = random_size(seed, 0, 5) ? 0 : 2;
    h->guard = random_size(seed, 0, TN_GUARD_ANY_NAN);
    h->mask_count = (int)random_size(seed, 0, TN_MAX_MASKS);
    h->queries = random_matrix(p, 0, h->query_count, h->depth, seed);
    h->keys = random_matrix(p, 1, h->key_count, h->depth, seed);
    h->values = random_matrix(p, 2, h->key_count, h->value_depth, seed);
    for (int i = 0; i < h->mask_count; i++)
        h->masks[i] = random_mask(p, i, seed);
}

static void check_problem(const tn_attention_kernels *kernels, tn_attention *h, uint64_t *seed)
{
    size_t size = h->query_count * h->value_depth;
    size_t room = tn_attention_workspace(h, h->query_count);
    float *workspace = random_floats(seed, room), *results[3];
    for (size_t i = 0; i < TN_COUNT(results); i++)
        results[i] = random_floats(seed, size);

    h->out = results[0];
    kernels->attend_singly(h, 0, h->query_count, workspace);
    assert_results(h);
    h->out = results[1];
    kernels->attend_tiled(h, 0, h->query_count, workspace);
    assert_results(h);
    h->out = results[2];
    for (size_t first = 0; first < h->query_count; first += TN_QUERY_GROUP)
        kernels->attend_tiled(h, first, TN_MIN(h->query_count - first, TN_QUERY_GROUP), workspace);
    assert_memory_equal(results[1], results[2], size * sizeof(float));

    free_floats(workspace, room);
    for (size_t i = 0; i < TN_COUNT(results); i++)
        free_floats(results[i], size);
}

static void kernels_match_the_separate_operators(void **state)
{
    (void)state;
    static problem p;
    uint64_t seed = 1;
    for (int round = 0; round < 250; round++) {
        make_problem(&p, &seed);
        FOR_EACH_ISA (isa) {
            check_problem(tn_attention_kernels_for(isa), &p.head, &seed);
        }
        for (size_t i = 0; i < TN_COUNT(p.arrays); i++)
            free_floats(p.arrays[i], p.sizes[i]);
    }
}

/* A mask of -10000 is no reason to skip a key that scores far higher than that. */
static void a_finite_mask_can_be_outweighed(void **state)
{
    (void)state;
    enum { KEYS = 2 * TN_KEY_BLOCK };
    float query = 100, keys[KEYS] = {0}, values[KEYS] = {0}, terms[KEYS] = {0}, out;
    for (size_t key = TN_KEY_BLOCK; key < KEYS; key++)
        terms[key] = -10000;
    keys[KEYS - 1] = 200;
    values[KEYS - 1] = 7;
    tn_attention h = {.query_count = 1,
                      .key_count = KEYS,
                      .depth = 1,
                      .value_depth = 1,
                      .queries = {&query, 1, 1},
                      .keys = {keys, 1, 1},
                      .values = {values, 1, 1},
                      .out = &out,
                      .scale = 1,
                      .mask_count = 1,
                      .masks = {{TN_MASK_ADD, terms, .key_stride = 1, .factor = 1}}};
    uint64_t seed = 1;
    float *workspace = random_floats(&seed, tn_attention_workspace(&h, 1));
    FOR_EACH_ISA (isa) {
        tn_attention_kernels_for(isa)->attend_tiled(&h, 0, 1, workspace);
        assert_close(out, 7, 1e-6);
    }
    free_floats(workspace, tn_attention_workspace(&h, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_match_the_separate_operators),
        cmocka_unit_test(a_finite_mask_can_be_outweighed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
