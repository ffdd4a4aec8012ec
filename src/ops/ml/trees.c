/* Running tree ensembles. */
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "ops/ml/forest.h"
#include "ops/ml/ml.h"

/* Walks that overlap, so that each one's loads hide behind the others'. */
#define WALKS 8
/* A block of rows meets each tree in turn, and should stay in the cache beside it. */
#define BLOCK_NUMBERS 16384
#define MOST_BLOCK_ROWS 512
#define MOST_TARGETS (1 << 24)

enum { AVERAGE, SUM, LEAST, GREATEST };

typedef struct ensemble {
    tn_forest forest;
    size_t targets; /* that the trees score; one for a binary classifier's two classes */
    int aggregate;
    tn_transform transform;
    tn_tensor labels;
    double *bases;
    bool has_bases, is_binary, has_shares; /* the last: no weight is negative */
    bool only_adds;                        /* no target needs to know whether it got a vote */
} ensemble;

static tn_dim target_count(const tn_node *node)
{
    return node->output_count > 1 ? tn_class_labels(node).dims[0] : tn_attr_int(node, "n_targets");
}

static tn_status infer_trees(tn_call *c)
{
    tn_dim shape[] = {0, target_count(c->node)}, features;
    if (shape[1] <= 0 || shape[1] > MOST_TARGETS)
        return tn_bad_node(c, "it has %" PRId64 " targets or classes", shape[1]);
    if (c->out_count > 1)
        return tn_infer_classes(c, shape[1]);
    TN_TRY(tn_count_rows(c, &shape[0], &features));
    tn_set_shape(c->out[0], 2, shape);
    return TN_OK;
}

/* Exporters give two classes the score of the second alone, under either's number. */
static void notice_binary(ensemble *e, size_t *scored)
{
    const tn_forest *f = &e->forest;
    e->is_binary = tn_count(&e->labels) == 2;
    e->has_shares = true;
    *scored = f->vote_count ? f->votes[0].target : 0;
    for (size_t i = 0; i < f->vote_count; i++) {
        e->is_binary &= f->votes[i].target == *scored;
        e->has_shares &= f->votes[i].weight >= 0;
    }
    for (size_t i = 0; i < f->vote_count && e->is_binary; i++)
        f->votes[i].target = 0;
    e->targets = e->is_binary ? 1 : e->targets;
}

static tn_status prepare_trees(const tn_node *node, const void **state, tn_error *err)
{
    tn_arena *arena = &node->graph->module->arena;
    ensemble *e = TN_NEW(arena, ensemble, 1);
    size_t targets = (size_t)target_count(node), scored;
    double *bases = TN_NEW(arena, double, targets);
    if (!(*state = e) || !bases)
        return tn_out_of_memory(err);
    const tn_attr *how = tn_attr_given(node, "aggregate_function");
    *e = (ensemble){.targets = targets,
                    .aggregate = !how ? SUM
                                 : how->kind == TN_ATTR_INT
                                     ? (int)how->i
                                     : tn_word_index("AVERAGE SUM MIN MAX", how->s),
                    .transform = tn_transform_of(node),
                    .labels = tn_class_labels(node),
                    .bases = bases};
    tn_tensor given;
    TN_TRY(tn_read_forest(node, targets, &e->forest, err));
    TN_TRY(tn_load_listed(node, "base_values base_values_as_tensor", &given, err));
    notice_binary(e, &scored);
    e->has_bases = given.dtype;
    e->only_adds = e->aggregate <= SUM && (!e->labels.dtype || e->is_binary || e->has_bases);
    bool has_one = tn_count(&given) == 1 && targets == 2;
    if (e->has_bases &&
        (!tn_dtype_is_float(given.dtype) || !(has_one || tn_count(&given) == targets)))
        return tn_fail(err, TN_INVALID_MODEL, "it has %zu base values for %zu targets",
                       tn_count(&given), targets);
    if (e->has_bases)
        tn_load_doubles(given.dtype, given.data, 0, tn_count(&given), bases);
    bases[0] = e->is_binary && !has_one ? bases[scored] : bases[0];
    return TN_OK;
}

/* ---- Walking ---- */

typedef struct job {
    const ensemble *e;
    const tn_call *call;
    size_t rows, features, block;
    bool sums_in_float32; /* as ONNX Runtime does, so that a tie falls the same way */
    double *scratch;
} job;

static void read_row(const job *j, size_t row, double *out)
{
    const tn_forest *f = &j->e->forest;
    const tn_tensor *x = j->call->in[0];
    out[0] = 0;
    for (size_t i = 1; i < f->column_count; i++) {
        const tn_column *column = &f->columns[i];
        size_t at = row * j->features + column->feature;
        double value = x->dtype == TN_FLOAT32 ? ((const float *)x->data)[at] : tn_get_double(x, at);
        bool is_low = column->nan_is_low && isnan(value);
        for (size_t k = 0; k < column->member_count; k++)
            is_low |= value == column->set[k];
        out[i] = column->set ? !is_low : is_low ? -INFINITY : value;
    }
}

static inline void walk(const tn_fork *forks, const double *rows, size_t stride, uint32_t depth,
                        uint32_t at[WALKS])
{
    for (uint32_t moved = 1; moved && depth > 0; depth--) {
        moved = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < WALKS; i++) {
            const tn_fork *fork = &forks[at[i]];
            moved |= fork->column;
            at[i] = fork->next + !(rows[i * stride + fork->column] <= fork->most);
        }
    }
}

/* Unless the ensemble only adds, a score is NaN until it gets a vote. */
static inline void count_votes(const job *j, uint32_t leaf, double *scores)
{
    const ensemble *e = j->e;
    const tn_vote *vote = e->forest.votes + e->forest.ballots[leaf].first;
    for (const tn_vote *end = vote + e->forest.ballots[leaf].count; vote < end; vote++) {
        double old = scores[vote->target], sum = old + vote->weight;
        sum = j->sums_in_float32 ? (float)sum : sum;
        scores[vote->target] = e->only_adds               ? sum
                               : e->aggregate == LEAST    ? fmin(old, vote->weight)
                               : e->aggregate == GREATEST ? fmax(old, vote->weight)
                               : isnan(old)               ? vote->weight
                                                          : sum;
    }
}

static void walk_row(const job *j, const double *row, double *scores)
{
    const tn_forest *f = &j->e->forest;
    for (size_t first = 0; first < f->tree_count; first += WALKS) {
        uint32_t at[WALKS], depth = 0;
        for (size_t i = 0; i < WALKS; i++) {
            at[i] = (uint32_t)TN_MIN(first + i, f->tree_count - 1);
            depth = TN_MAX(depth, f->depths[at[i]]);
        }
        walk(f->forks, row, 0, depth, at);
        for (size_t i = 0; i < TN_MIN(f->tree_count - first, WALKS); i++)
            count_votes(j, at[i], scores);
    }
}

static void walk_rows(const job *j, const double *rows, size_t count, double *scores)
{
    const tn_forest *f = &j->e->forest;
    size_t width = f->column_count, targets = j->e->targets, whole = count / WALKS * WALKS;
    for (uint32_t tree = 0; tree < f->tree_count && whole > 0; tree++)
        for (size_t first = 0; first < whole; first += WALKS) {
            uint32_t at[WALKS];
            for (size_t i = 0; i < WALKS; i++)
                at[i] = tree;
            walk(f->forks, rows + first * width, width, f->depths[tree], at);
            for (size_t i = 0; i < WALKS; i++)
                count_votes(j, at[i], scores + (first + i) * targets);
        }
    for (size_t row = whole; row < count; row++)
        walk_row(j, rows + row * width, scores + row * targets);
}

static void finish_row(const job *j, size_t row, double *scores)
{
    const ensemble *e = j->e;
    size_t best = 0, count = e->targets;
    double top = -INFINITY, pair[2];
    for (size_t i = 0; i < count; i++) {
        bool has_vote = e->only_adds || !isnan(scores[i]);
        scores[i] = has_vote ? scores[i] : 0;
        if (e->aggregate == AVERAGE)
            scores[i] /= (double)e->forest.tree_count;
        scores[i] += e->bases[i];
        if (has_vote && scores[i] > top)
            top = scores[best = i];
    }
    if (e->is_binary) {
        bool is_share = e->has_shares && e->transform == TN_NO_TRANSFORM;
        best = scores[0] > (is_share ? 0.5 : 0);
        pair[0] = is_share - scores[0];
        pair[1] = scores[0];
        scores = pair;
        count = 2;
    }
    tn_transform_scores(e->transform, scores, count);
    const tn_tensor *out = j->call->out[j->call->out_count - 1];
    tn_store_doubles(out->dtype, out->data, row * count, count, scores);
    if (e->labels.dtype)
        tn_copy_element(&e->labels, best, j->call->out[0], row);
}

static void run_block(void *context, size_t task, int thread)
{
    const job *j = context;
    size_t width = j->e->forest.column_count, targets = j->e->targets, first = task * j->block;
    size_t count = TN_MIN(j->rows - first, j->block);
    double *rows = j->scratch + (size_t)thread * j->block * (width + targets);
    double *scores = rows + j->block * width;
    for (size_t i = 0; i < count; i++)
        read_row(j, first + i, rows + i * width);
    for (size_t i = 0; i < count * targets; i++)
        scores[i] = j->e->only_adds ? 0 : NAN;
    walk_rows(j, rows, count, scores);
    for (size_t i = 0; i < count; i++)
        finish_row(j, first + i, scores + i * targets);
}

static tn_status run_trees(tn_call *c)
{
    const ensemble *e = c->node->state;
    const tn_tensor *x = c->in[0];
    job j = {e, c, (size_t)c->out[0]->dims[0], (size_t)x->dims[x->rank - 1],
             .sums_in_float32 = x->dtype != TN_FLOAT64};
    if (j.features < e->forest.feature_count)
        return tn_bad_data(c, "the input has %zu features, but the trees read %zu", j.features,
                           e->forest.feature_count);
    size_t threads = (size_t)tn_pool_threads(c->pool),
           numbers = e->forest.column_count + e->targets;
    j.block = TN_MIN(TN_MIN(BLOCK_NUMBERS / numbers, MOST_BLOCK_ROWS), j.rows / threads);
    j.block = TN_MIN(TN_MAX(j.block / WALKS, 1) * WALKS, j.rows);
    if (!(j.scratch = tn_scratch(c, threads * j.block * numbers, sizeof(double))))
        return c->err->status;
    tn_parallel(c->pool, (j.rows + j.block - 1) / j.block, run_block, &j);
    return TN_OK;
}

#define KERNEL .infer = infer_trees, .prepare = prepare_trees, .run = run_trees
#define TESTS                                                                                      \
    FREE("nodes_falsenodeids", INTS), FREE("nodes_featureids", INTS),                              \
        FREE("nodes_missing_value_tracks_true", INTS), FREE("nodes_truenodeids", INTS)
#define NUMBERED                                                                                   \
    TESTS, FREE("base_values", FLOATS), FREE("base_values_as_tensor", TENSOR),                     \
        FREE("nodes_hitrates", FLOATS), FREE("nodes_hitrates_as_tensor", TENSOR),                  \
        FREE("nodes_modes", STRINGS), FREE("nodes_nodeids", INTS), FREE("nodes_treeids", INTS),    \
        FREE("nodes_values", FLOATS), FREE("nodes_values_as_tensor", TENSOR), POST_TRANSFORM
#define VOTES(kind)                                                                                \
    FREE(kind "_ids", INTS), FREE(kind "_nodeids", INTS), FREE(kind "_treeids", INTS),             \
        FREE(kind "_weights", FLOATS), FREE(kind "_weights_as_tensor", TENSOR)

static const tn_op ops[] = {
    ML_OP("TreeEnsemble", FORMALS(DATA("X")), FORMALS(DATA("Y")),
          ATTRS(TESTS, INT_OF("aggregate_function", 1, "0|1|2|3"), NEEDED("leaf_targetids", INTS),
                NEEDED("leaf_weights", TENSOR), FREE("membership_values", TENSOR),
                FREE("n_targets", INT), NEEDED("nodes_falseleafs", INTS),
                FREE("nodes_hitrates", TENSOR), NEEDED("nodes_modes", TENSOR),
                NEEDED("nodes_splits", TENSOR), NEEDED("nodes_trueleafs", INTS),
                INT_OF("post_transform", 0, "0|1|2|3|4"), NEEDED("tree_roots", INTS)),
          .flags = TN_OP_ANY_TYPE, KERNEL),
    ML_OP("TreeEnsembleClassifier", FORMALS(ONE("X", FEATURES, 0)),
          FORMALS(ONE("Y", TEXT | INT64, 0), ONE("Z", FLOAT32, 0)),
          ATTRS(NUMBERED, VOTES("class"), FREE("classlabels_int64s", INTS),
                FREE("classlabels_strings", STRINGS)),
          KERNEL),
    ML_OP("TreeEnsembleRegressor", FORMALS(ONE("X", FEATURES, 0)), FORMALS(ONE("Y", FLOAT32, 0)),
          ATTRS(NUMBERED, VOTES("target"), CHOICE("aggregate_function", "AVERAGE|SUM|MIN|MAX"),
                FREE("n_targets", INT)),
          KERNEL),
};

TN_OP_FAMILY(tn_ml_tree_ops, ops);
