/* Holding a check against an earlier report. */
#include "report/baseline.h"

#include <string.h>

/* Retraining or a new release moves a share by less. */
#define SHARE_TOLERANCE 0.001

static const char *text_of(const tn_json_value *report, const char *key)
{
    const tn_json_value *member = tn_json_member(report, key);
    return member ? member->text : "";
}

static double number_of(const tn_json_value *report, const char *key)
{
    double number = 0;
    tn_json_to_double(text_of(report, key), strlen(text_of(report, key)), &number);
    return number;
}

static bool is_true(const tn_json_value *report, const char *key)
{
    const tn_json_value *member = tn_json_member(report, key);
    return member && member->kind == TN_JSON_TRUE;
}

static tn_status read_reports(tn_arena *arena, const char *path, tn_baseline *out, tn_error *err)
{
    tn_file file;
    const tn_json_value *root;
    TN_TRY(tn_file_read(arena, path, SIZE_MAX, &file, err));
    TN_TRY(tn_json_parse(&(tn_json_input){file.bytes, file.size, TN_INVALID_ARGUMENT, NULL}, arena,
                         &root, err));
    const tn_json_value *models = tn_json_member(root, "models");
    *out = (tn_baseline){models ? models->first : root, true};
    bool is_valid = out->first != NULL;
    for (const tn_json_value *report = out->first; report; report = report->next) {
        is_valid &= !strcmp(text_of(report, "format"), "tenon_check_v1");
        out->is_single &= !strcmp(text_of(report, "model"), text_of(out->first, "model"));
    }
    return is_valid ? TN_OK
                    : tn_fail(err, TN_INVALID_ARGUMENT,
                              "this is no report; write one with `tenon check --json`");
}

tn_status tn_read_baseline(tn_arena *arena, const tn_options *options, tn_baseline *out,
                           tn_error *err)
{
    const char *path = tn_option_text(options, "baseline", NULL);
    tn_status status = path ? read_reports(arena, path, out, err) : TN_OK;
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "--baseline %s", path);
}

static const char *without_dots(const char *path)
{
    while (!strncmp(path, "./", 2))
        path += 2;
    return path;
}

static bool was_unsupported(const tn_json_value *report, const char *op)
{
    const tn_json_value *ops = tn_json_member(report, "unsupported_ops");
    for (const tn_json_value *each = ops ? ops->first : NULL; each; each = each->next)
        if (!strcmp(each->text, op))
            return true;
    return false;
}

static void print_changes(tn_text *text, const tn_json_value *before, const tn_check_result *now)
{
    const tn_plan *plan = now->plan;
    if (plan->fits != is_true(before, "fits")) {
        tn_text_add(text, plan->fits ? "" : "; it no longer fits");
        if (plan->fits)
            return;
    }
    double share = number_of(before, "accelerated_compute");
    if (now->accelerated_share < share - SHARE_TOLERANCE) {
        tn_text_add(text, "; the accelerated share fell from ");
        tn_print_share(text, share);
        tn_text_add(text, " to ");
        tn_print_share(text, now->accelerated_share);
    }
    for (size_t i = 0; i < now->unsupported_ops.count; i++)
        if (!was_unsupported(before, now->unsupported_ops.items[i]))
            tn_text_format(text, "; %s is newly unsupported", now->unsupported_ops.items[i]);
    double unsupported = number_of(before, "unsupported_nodes");
    if ((double)now->unsupported_count > unsupported)
        tn_text_format(text, "; %zu nodes are unsupported, up from %.0f", now->unsupported_count,
                       unsupported);
    double partitions = number_of(before, "partitions");
    if (partitions > 0 && plan->partition_count > partitions)
        tn_text_format(text, "; there are %d partitions, up from %.0f", plan->partition_count,
                       partitions);
}

tn_status tn_apply_baseline(const tn_baseline *baseline, bool is_alone, tn_check_result *result,
                            tn_error *err)
{
    const tn_json_value *before = baseline->first;
    const tn_target *target = result->plan->request.target;
    while (before &&
           (strcmp(text_of(before, "target"), target->name) != 0 ||
            (!(is_alone && baseline->is_single) &&
             strcmp(without_dots(text_of(before, "model")), without_dots(result->model)) != 0)))
        before = before->next;
    if (!before)
        return TN_OK;
    tn_text changes = {0};
    print_changes(&changes, before, result);
    result->passed = changes.length == 0 && !(is_true(before, "passed") &&
                                              (result->misses_strict || result->misses_share));
    if (result->passed)
        result->misses_strict = result->misses_share = false;
    if (changes.length > 0)
        result->regression =
            tn_arena_format(&result->plan->graph->module->arena, "%s", changes.bytes + 2);
    bool failed = changes.failed || (changes.length > 0 && !result->regression);
    tn_text_free(&changes);
    return failed ? tn_out_of_memory(err) : TN_OK;
}
