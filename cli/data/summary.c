/* Showing the outputs of a run to a person. */
#include "data/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

enum { SHOWN_ELEMENTS = 10, SHOWN_BYTES = 60 };

static void print_element(const tn_array *tensor, size_t index)
{
    const tn_array element = {tensor->dtype,
                              .data = (char *)tensor->data + index * tn_dtype_size(tensor->dtype)};
    const tn_string *string = element.data;
    double real = NAN;
    if (tensor->dtype == TN_STRING) {
        putchar('"');
        cli_put_escaped(stdout, string->bytes, CLI_MIN(string->length, SHOWN_BYTES));
        fputs(string->length > SHOWN_BYTES ? "...\"" : "\"", stdout);
    } else if (tensor->dtype == TN_INT64) {
        printf("%" PRId64, *(const int64_t *)element.data);
    } else if (tensor->dtype == TN_UINT64) {
        printf("%" PRIu64, *(const uint64_t *)element.data);
    } else if (tn_array_convert(&element, &(tn_array){TN_FLOAT64, .data = &real}, NULL) != TN_OK) {
        putchar('?');
    } else if (tensor->dtype == TN_BOOL) {
        fputs(real != 0 ? "true" : "false", stdout);
    } else {
        printf("%.*g", cli_is_float(tensor->dtype) ? 6 : 10, isnan(real) ? NAN : real);
    }
}

static void print_tensor(const tn_array *tensor)
{
    size_t count = tn_array_count(tensor);
    if (count > SHOWN_ELEMENTS && cli_is_real(tensor->dtype)) {
        cli_statistics found = cli_array_statistics(tensor);
        printf("  min %.6g  max %.6g  mean %.6g", found.least, found.most, found.mean);
        if (found.nans > 0)
            printf("  %zu NaN", found.nans);
        if (found.infinities > 0)
            printf("  %zu infinite", found.infinities);
    }
    fputs("\n  [", stdout);
    for (size_t i = 0; i < CLI_MIN(count, SHOWN_ELEMENTS); i++) {
        fputs(i > 0 ? ", " : "", stdout);
        print_element(tensor, i);
    }
    fputs(count > SHOWN_ELEMENTS ? ", ...]" : "]", stdout);
}

void cli_print_summary(cli_arena *arena, const tn_model *model, const tn_session *session)
{
    for (size_t i = 0; i < tn_model_output_count(model); i++) {
        const tn_array *array = tn_session_output(session, i);
        fputs(cli_paint(stdout, CLI_BOLD), stdout);
        cli_put_name(stdout, tn_model_output(model, i)->name, 0);
        printf("%s: %s", cli_paint(stdout, CLI_PLAIN), cli_describe_array(arena, array));
        if (array->kind == TN_ARRAY_TENSOR)
            print_tensor(array);
        putchar('\n');
    }
}

typedef struct scored_class {
    size_t index;
    double score;
} scored_class;

static int best_first(const void *left, const void *right)
{
    const scored_class *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static bool are_probabilities(const scored_class *ranking, size_t classes)
{
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += ranking[i].score;
    return ranking[classes - 1].score >= 0 && fabs(sum - 1) < 1e-2;
}

/* Scores that are not probabilities are taken for logits: both they and their softmax are shown. */
static void print_ranking(const scored_class *ranking, size_t classes, size_t count, char **labels)
{
    bool is_share = are_probabilities(ranking, classes);
    double total = 0;
    for (size_t i = 0; i < classes; i++)
        total += exp(ranking[i].score - ranking[0].score);
    printf("%s%6s  %9s%s%s%s\n", cli_paint(stdout, CLI_BOLD), "class", "score",
           is_share ? "" : "  softmax", labels ? "  label" : "", cli_paint(stdout, CLI_PLAIN));
    for (size_t i = 0; i < CLI_MIN(count, classes); i++) {
        printf("%6zu  %9.4f", ranking[i].index, ranking[i].score);
        if (!is_share)
            printf("  %6.1f%%", 100 * exp(ranking[i].score - ranking[0].score) / total);
        if (labels) {
            fputs("  ", stdout);
            cli_put_name(stdout, labels[ranking[i].index], 0);
        }
        putchar('\n');
    }
}

static tn_status find_scores(cli_arena *arena, const tn_session *session, tn_array *out,
                             tn_error *err)
{
    const tn_array *array;
    for (size_t i = 0; (array = tn_session_output(session, i)); i++) {
        if (array->kind != TN_ARRAY_TENSOR || !cli_is_float(array->dtype) ||
            tn_array_count(array) == 0)
            continue;
        if (cli_array_statistics(array).nans > 0)
            return cli_bad_usage(err, "the scores hold NaN, so the classes cannot be ranked");
        return cli_array_as(arena, array, TN_FLOAT64, out, err);
    }
    return cli_bad_usage(err, "--top needs an output of scores, but the model has no float tensor");
}

/* Classes lie along the last axis, but for trailing ones as in [batch, 1000, 1, 1]. */
static size_t class_count(const tn_array *scores)
{
    int axis = scores->rank - 1;
    while (axis > 1 && scores->shape[axis] == 1)
        axis--;
    return axis >= 0 ? (size_t)scores->shape[axis] : 1;
}

/* NULL unless that leaves a name for each class. */
static char **without_empty_lines(cli_arena *arena, const cli_class_names *names, size_t classes)
{
    char **kept = CLI_NEW(arena, char *, names->count);
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++)
        if (*names->items[i])
            kept[count++] = names->items[i];
    return count == classes ? kept : NULL;
}

tn_status cli_print_top(cli_arena *arena, const tn_session *session, size_t count,
                        const cli_class_names *names, tn_error *err)
{
    tn_array scores;
    CLI_TRY(find_scores(arena, session, &scores, err));
    size_t classes = class_count(&scores), rows = tn_array_count(&scores) / classes;
    char **labels =
        names->count == classes ? names->items : without_empty_lines(arena, names, classes);
    if (names->path && !labels)
        return cli_bad_usage(err,
                             "%s has %zu lines, but the model scores %zu classes; it needs one "
                             "name on each line, and no heading",
                             names->path, names->count, classes);

    scored_class *ranking = CLI_NEW(arena, scored_class, classes);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < classes; i++)
            ranking[i] = (scored_class){i, ((const double *)scores.data)[row * classes + i]};
        qsort(ranking, classes, sizeof *ranking, best_first);
        if (rows > 1)
            printf("%srow %zu:\n", row > 0 ? "\n" : "", row);
        print_ranking(ranking, classes, count, labels);
    }
    return TN_OK;
}
