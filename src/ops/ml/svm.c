/* Support vector machines, in the layout of LIBSVM. */
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "ops/ml/ml.h"

#define MOST_CLASSES 4096
#define ROWS_IN_A_TASK 16
#define LEAST_PROBABILITY 1e-7
#define MOST_SWEEPS 100

enum { LINEAR, POLY, RBF, SIGMOID };

typedef struct machine {
    const tn_call *call;
    int kernel;
    double gamma, offset, degree;
    const float *vectors, *coefficients, *rho, *slopes, *shifts;
    const int64_t *class_sizes;
    size_t vector_count, features, rows; /* with no vectors, the coefficients are a linear model */
    size_t classes, pairs, scores;       /* a regressor has no classes */
    tn_transform transform;
    bool tells_outliers;
    tn_tensor labels;
    double *scratch;
    size_t scratch_size;
} machine;

static tn_status count_vectors(tn_call *c, machine *m)
{
    size_t count;
    m->class_sizes = tn_attr_ints(c->node, "vectors_per_class", &count);
    int64_t total = tn_attr_int(c->node, "n_supports");
    bool is_valid = count == 0 || count == m->classes;
    for (size_t i = 0; i < count && is_valid; i++) {
        is_valid = m->class_sizes[i] >= 0 && m->class_sizes[i] <= INT32_MAX;
        total += is_valid ? m->class_sizes[i] : 0;
    }
    m->vector_count = (size_t)total;
    return is_valid && total >= 0 && total <= INT32_MAX
               ? TN_OK
               : tn_bad_node(c, "its counts of support vectors do not suit its classes");
}

static tn_status read_machine(tn_call *c, machine *m)
{
    const tn_node *node = c->node;
    size_t settings, numbers, weights, rhos, slopes, shifts;
    const float *given = tn_attr_floats(node, "kernel_params", &settings);
    *m = (machine){
        c,
        TN_MAX(tn_word_index("LINEAR POLY RBF SIGMOID", tn_attr_string(node, "kernel_type")), 0),
        settings > 0 ? given[0] : 0,
        settings > 1 ? given[1] : 0,
        settings > 2 ? given[2] : 0,
        .transform = tn_transform_of(node),
        .tells_outliers = tn_attr_int(node, "one_class"),
        .labels = tn_class_labels(node)};
    m->vectors = tn_attr_floats(node, "support_vectors", &numbers);
    m->coefficients = tn_attr_floats(node, "coefficients", &weights);
    m->rho = tn_attr_floats(node, "rho", &rhos);
    m->slopes = tn_attr_floats(node, "prob_a", &slopes);
    m->shifts = tn_attr_floats(node, "prob_b", &shifts);
    m->classes = tn_count(&m->labels);
    if (c->out_count > 1 && (m->classes == 0 || m->classes > MOST_CLASSES))
        return tn_bad_node(c, "it has %zu class labels, but needs 1 to %d", m->classes,
                           MOST_CLASSES);
    TN_TRY(count_vectors(c, m));
    bool is_linear = m->vector_count == 0, has_pairs = m->classes > 0 && !is_linear;
    m->pairs = has_pairs ? m->classes * (m->classes - 1) / 2 : 0;
    m->slopes = has_pairs && slopes > 0 ? m->slopes : NULL;
    m->scores = has_pairs && !m->slopes && m->classes > 2 ? m->pairs : TN_MAX(m->classes, 1);
    m->features = is_linear ? weights / m->scores : numbers / m->vector_count;
    if (m->features == 0 || rhos < TN_MAX(m->pairs, 1) ||
        weights < m->vector_count * (has_pairs ? m->classes - 1 : 1) ||
        (m->slopes && TN_MIN(slopes, shifts) < m->pairs))
        return tn_bad_node(c, "its lists are too short for %zu classes and %zu support vectors",
                           m->classes, m->vector_count);
    return TN_OK;
}

static tn_status infer_machine(tn_call *c)
{
    machine m;
    tn_dim shape[] = {0, 1}, features;
    TN_TRY(read_machine(c, &m));
    TN_TRY(tn_count_rows(c, &shape[0], &features));
    if (tn_dim_differs(features, (tn_dim)m.features))
        return tn_bad_node(c, "the input has %" PRId64 " features, but the model expects %zu",
                           features, m.features);
    if (c->out_count > 1)
        return tn_infer_classes(c, (tn_dim)m.scores);
    tn_set_shape(c->out[0], 2, shape);
    return TN_OK;
}

/* ---- One row ---- */

static double similarity(int kernel, const machine *m, const double *x, const float *vector)
{
    double sums[4] = {0};
    for (size_t i = 0; i < m->features && kernel == RBF; i++)
        sums[i % 4] += (x[i] - vector[i]) * (x[i] - vector[i]);
    for (size_t i = 0; i < m->features && kernel != RBF; i++)
        sums[i % 4] += x[i] * vector[i];
    double sum = sums[0] + sums[1] + sums[2] + sums[3];
    return kernel == RBF       ? exp(-m->gamma * sum)
           : kernel == POLY    ? pow(m->gamma * sum + m->offset, m->degree)
           : kernel == SIGMOID ? tanh(m->gamma * sum + m->offset)
                               : sum;
}

static double weigh(const float *coefficients, const double *similarities, size_t first,
                    size_t count)
{
    double sum = 0;
    for (size_t i = first; i < first + count; i++)
        sum += coefficients[i] * similarities[i];
    return sum;
}

/* Each class has a row of coefficients against every other one. */
static void decide_pairs(const machine *m, const double *similarities, double *decisions,
                         double *votes)
{
    memset(votes, 0, m->classes * sizeof *votes);
    for (size_t i = 0, pair = 0, own = 0; i < m->classes; own += (size_t)m->class_sizes[i++])
        for (size_t j = i + 1, other = own + (size_t)m->class_sizes[i]; j < m->classes;
             other += (size_t)m->class_sizes[j++], pair++) {
            decisions[pair] = m->rho[pair] +
                              weigh(m->coefficients + (j - 1) * m->vector_count, similarities, own,
                                    (size_t)m->class_sizes[i]) +
                              weigh(m->coefficients + i * m->vector_count, similarities, other,
                                    (size_t)m->class_sizes[j]);
            votes[decisions[pair] > 0 ? i : j]++;
        }
}

/* Wu, Lin and Weng's second method: the probabilities p that sum to 1 and make p'Qp least, found
 * one class at a time, and to LIBSVM's tolerance. `q` has room for Q and one more row. */
static void couple_pairs(const machine *m, const double *decisions, double *q, double *p)
{
    size_t n = m->classes;
    double *qp = memset(q, 0, n * n * sizeof *q);
    qp += n * n;
    for (size_t i = 0; i < n; i++)
        p[i] = 1 / (double)n;
    for (size_t i = 0, pair = 0; i < n; i++)
        for (size_t j = i + 1; j < n; j++, pair++) {
            double wins = 1 / (1 + exp(decisions[pair] * m->slopes[pair] + m->shifts[pair]));
            wins = fmin(fmax(wins, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY);
            q[i * n + i] += (1 - wins) * (1 - wins);
            q[j * n + j] += wins * wins;
            q[i * n + j] = q[j * n + i] = -wins * (1 - wins);
        }
    for (size_t turn = 0; turn < MOST_SWEEPS * n && !tn_pool_is_stopped(m->call->pool); turn++) {
        double form = 0, worst = 0;
        for (size_t i = 0; i < n; form += p[i] * qp[i], i++) {
            qp[i] = 0;
            for (size_t j = 0; j < n; j++)
                qp[i] += q[i * n + j] * p[j];
        }
        for (size_t i = 0; i < n; i++)
            worst = fmax(worst, fabs(qp[i] - form));
        size_t own = turn % n;
        if (own == 0 && worst < 0.005 / (double)n)
            return;
        double step = (form - qp[own]) / q[own * n + own];
        p[own] += step;
        for (size_t i = 0; i < n; i++)
            p[i] /= 1 + step;
    }
}

/* Gives the class. */
static size_t score_row(const machine *m, const double *x, double *scores, double *room)
{
    double *similarities = room, *votes = room + m->vector_count, *decisions = votes + m->classes;
    for (size_t i = 0; i < m->vector_count; i++)
        similarities[i] = similarity(m->kernel, m, x, m->vectors + i * m->features);
    if (m->vector_count == 0) {
        for (size_t i = 0; i < m->scores; i++)
            scores[i] = m->rho[0] + similarity(LINEAR, m, x, m->coefficients + i * m->features);
        votes = scores;
    } else if (m->classes == 0) {
        scores[0] = m->rho[0] + weigh(m->coefficients, similarities, 0, m->vector_count);
    } else {
        decisions[0] = 0;
        decide_pairs(m, similarities, decisions, votes);
        if (m->slopes)
            couple_pairs(m, decisions, decisions + m->pairs + 1, scores);
        for (size_t i = 0; i < m->scores && !m->slopes; i++)
            scores[i] = m->classes > 2 ? decisions[i] : i ? decisions[0] : -decisions[0];
    }
    size_t best = 0;
    for (size_t i = 1; i < m->classes; i++)
        best = votes[i] > votes[best] ? i : best;
    if (m->tells_outliers)
        scores[0] = scores[0] > 0 ? 1 : -1;
    tn_transform_scores(m->transform, scores, m->scores);
    return best;
}

static void score_rows(void *context, size_t task, int thread)
{
    const machine *m = context;
    const tn_call *c = m->call;
    double *x = m->scratch + (size_t)thread * m->scratch_size, *scores = x + m->features;
    for (size_t row = task * ROWS_IN_A_TASK; row < TN_MIN((task + 1) * ROWS_IN_A_TASK, m->rows);
         row++) {
        tn_load_doubles(c->in[0]->dtype, c->in[0]->data, row * m->features, m->features, x);
        size_t best = score_row(m, x, scores, scores + m->scores);
        tn_store_doubles(TN_FLOAT32, c->out[c->out_count - 1]->data, row * m->scores, m->scores,
                         scores);
        if (m->classes)
            tn_copy_element(&m->labels, best, c->out[0], row);
    }
}

static tn_status run_machine(tn_call *c)
{
    machine m;
    TN_TRY(read_machine(c, &m));
    m.rows = (size_t)c->out[0]->dims[0];
    m.scratch_size = m.features + m.scores + m.vector_count + m.classes + m.pairs + 1 +
                     (m.slopes ? m.classes * (m.classes + 1) : 0);
    m.scratch = tn_scratch(c, m.scratch_size * (size_t)tn_pool_threads(c->pool), sizeof(double));
    if (!m.scratch)
        return c->err->status;
    tn_parallel(c->pool, (m.rows + ROWS_IN_A_TASK - 1) / ROWS_IN_A_TASK, score_rows, &m);
    return TN_OK;
}

#define SHARED                                                                                     \
    FREE("coefficients", FLOATS), FREE("kernel_params", FLOATS),                                   \
        CHOICE("kernel_type", "LINEAR|POLY|RBF|SIGMOID"), POST_TRANSFORM, FREE("rho", FLOATS),     \
        FREE("support_vectors", FLOATS)

static const tn_op ops[] = {
    ML_OP("SVMClassifier", FORMALS(ONE("X", FEATURES, 0)),
          FORMALS(ONE("Y", TEXT | INT64, 0), ONE("Z", FLOAT32, 0)),
          ATTRS(SHARED, FREE("classlabels_ints", INTS), FREE("classlabels_strings", STRINGS),
                FREE("prob_a", FLOATS), FREE("prob_b", FLOATS), FREE("vectors_per_class", INTS)),
          .infer = infer_machine, .run = run_machine),
    ML_OP("SVMRegressor", FORMALS(ONE("X", FEATURES, 0)), FORMALS(ONE("Y", FLOAT32, 0)),
          ATTRS(SHARED, INT("n_supports", 0), FLAG("one_class", 0)), .infer = infer_machine,
          .run = run_machine),
};

TN_OP_FAMILY(tn_ml_svm_ops, ops);
