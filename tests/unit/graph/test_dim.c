/* Symbolic dimensions: whatever the algebra claims must hold for every size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "graph/dim.h"

#define SYMBOLS 3
#define TRIALS 8
#define STEPS 12

typedef tn_dim (*operation)(tn_dims *, tn_dim, tn_dim);

/* An expression, and what plain arithmetic gives for it on each trial's sizes. */
typedef struct term {
    tn_dim dim;
    tn_dim values[TRIALS];
} term;

static int64_t pick(uint64_t *seed, int64_t count)
{
    ++*seed;
    return (int64_t)(tn_hash(seed, sizeof *seed, 0) % (uint64_t)count);
}

static term number(int64_t value)
{
    term made = {.dim = value};
    for (int trial = 0; trial < TRIALS; trial++)
        made.values[trial] = value;
    return made;
}

static void check_term(const tn_dims *dims, const term *symbols, const term *checked)
{
    for (int trial = 0; trial < TRIALS && checked->dim != TN_DIM_UNKNOWN; trial++) {
        tn_dim sizes[SYMBOLS], want = checked->values[trial];
        for (int i = 0; i < SYMBOLS; i++)
            sizes[i] = symbols[i].values[trial];
        if (!tn_dim_is_number(want))
            continue; /* it divided by zero */
        assert_int_equal(tn_dim_evaluate(dims, checked->dim, sizes), want);
        assert_true(tn_dim_least(dims, checked->dim) <= want &&
                    want <= tn_dim_most(dims, checked->dim));
    }
}

static void random_expressions_keep_their_values(void **state)
{
    (void)state;
    static const operation operations[] = {tn_dim_add, tn_dim_sub, tn_dim_mul,
                                           tn_dim_div, tn_dim_min, tn_dim_max};
    uint64_t seed = 0;
    for (int round = 0; round < 5000; round++) {
        tn_arena arena = {0};
        tn_dims dims = {.interned.arena = &arena};
        term terms[SYMBOLS + STEPS];
        for (int i = 0; i < SYMBOLS; i++) {
            terms[i].dim = tn_dim_fresh(&dims);
            for (int trial = 0; trial < TRIALS; trial++)
                terms[i].values[trial] = pick(&seed, 10);
        }
        tn_dim_lookup(&dims, terms[0].dim)->most = 9;
        for (int i = SYMBOLS; i < SYMBOLS + STEPS; i++) {
            operation op = operations[pick(&seed, TN_COUNT(operations))];
            term sides[2];
            for (int j = 0; j < 2; j++)
                sides[j] = pick(&seed, 3) ? terms[pick(&seed, i)] : number(pick(&seed, 12) - 3);
            terms[i].dim = op(&dims, sides[0].dim, sides[1].dim);
            for (int trial = 0; trial < TRIALS; trial++)
                terms[i].values[trial] = op(NULL, sides[0].values[trial], sides[1].values[trial]);
            check_term(&dims, terms, &terms[i]);
        }
        tn_arena_free(&arena);
    }
}

static void reshapes_and_windows_resolve(void **state)
{
    (void)state;
    tn_arena arena = {0};
    tn_dims dims = {.interned.arena = &arena}, *d = &dims;
    tn_dim batch = tn_dim_named(d, "batch"), length = tn_dim_named(d, "length");
    assert_int_equal(tn_dim_named(d, "batch"), batch);
    tn_dim all = tn_dim_product(d, (tn_dim[]){batch, length, 384}, 3);
    assert_int_equal(tn_dim_div(d, all, tn_dim_product(d, (tn_dim[]){32, length, batch}, 3)), 12);
    assert_int_equal(tn_dim_sub(d, tn_dim_add(d, length, batch), batch), length);
    assert_int_equal(tn_dim_add(d, tn_dim_div(d, tn_dim_sub(d, length, 1), 2), 1),
                     tn_dim_ceil_div(d, length, 2));
    assert_int_equal(tn_dim_min(d, length, INT64_MAX), length);
    assert_int_equal(tn_dim_mul(d, INT64_MAX, 2), TN_DIM_INVALID);
    tn_arena_free(&arena);
}

static void broadcasts_are_sets_of_sizes(void **state)
{
    (void)state;
    tn_arena arena = {0};
    tn_dims dims = {.interned.arena = &arena}, *d = &dims;
    tn_dim a = tn_dim_named(d, "n"), b = tn_dim_namesake(d, a), c = tn_dim_fresh(d);
    tn_dim both = tn_dim_broadcast(d, a, b);
    assert_false(tn_dim_same(a, b) || tn_dim_same(both, a) || tn_dim_same(both, b));
    assert_string_equal(tn_dim_lookup(d, both)->name, "n");
    assert_int_equal(tn_dim_broadcast(d, b, both), both);
    assert_int_equal(tn_dim_broadcast(d, both, tn_dim_min(d, a, 512)), both);
    assert_int_equal(tn_dim_broadcast(d, c, both),
                     tn_dim_broadcast(d, tn_dim_broadcast(d, b, c), a));
    assert_int_equal(tn_dim_evaluate(d, both, (tn_dim[]){1, 0}), 0);
    assert_int_equal(tn_dim_evaluate(d, both, (tn_dim[]){5, 1}), 5);
    tn_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_expressions_keep_their_values),
        cmocka_unit_test(reshapes_and_windows_resolve),
        cmocka_unit_test(broadcasts_are_sets_of_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
