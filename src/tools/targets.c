/* Listing the built-in targets, and printing one's operators. */
#include "base/options.h"
#include "ops/table.h"
#include "report/operators.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "tools/job.h"

typedef struct listing {
    tn_job job;
    const tn_target **builtins; /* up to a NULL */
    const tn_target *target;    /* NULL lists the built-in ones */
    const tn_op_table *kernels; /* if the target is tenon's own runtime */
    int opset;
} listing;

static void list_builtins(const listing *l, bool as_markdown, tn_text *out)
{
    tn_text_add(out, as_markdown
                         ? "| Target | Opsets | What it is | Variants |\n|---|---|---|---|\n"
                         : "Target       Opsets\n");
    for (const tn_target **each = l->builtins; *each; each++) {
        const tn_target *target = *each;
        tn_text opsets = {0}, variants = {0};
        tn_print_target_opsets(&opsets, target);
        tn_print_variants(&variants, target);
        tn_text_format(out, as_markdown ? "| `%s` | %s | %s | " : "%-12s %-7s %s\n", target->name,
                       tn_text_string(&opsets), target->title);
        if (as_markdown)
            tn_text_format(out, "%s |\n", tn_text_string(&variants));
        else if (variants.length > 0)
            tn_text_format(out, "%21s%s\n", "", variants.bytes);
        tn_text_absorb(out, &variants);
        tn_text_absorb(out, &opsets);
    }
    if (!as_markdown)
        tn_text_add(out, "\n`tenon targets NAME` prints a target's operators, and "
                         "NAME:VARIANT chooses a variant.\n"
                         "A target can also be the path of a YAML file.\n");
}

static void write_kernel_rows(tn_json *json, const tn_op_table *table)
{
    tn_json_array(json, "operators");
    for (size_t i = 0; i < table->count; i++) {
        const tn_op *op = table->ops[i];
        tn_text name = {0};
        tn_text_format(&name, "%s%s%s", op->domain ? op->domain : "", op->domain ? ":" : "",
                       op->name);
        tn_json_object(json, NULL);
        tn_json_string(json, "op", tn_text_string(&name));
        tn_json_string(json, "level", op->run ? "supported" : "decomposed");
        tn_json_int(json, "first_opset", op->since);
        tn_json_int(json, "last_opset", tn_op_until(table, op));
        tn_json_end_object(json);
        tn_text_absorb(json->text, &name);
    }
    tn_json_end_array(json);
}

static void as_json(const void *state, tn_text *out)
{
    const listing *l = state;
    tn_json json = {.text = out};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", l->target ? "tenon_target_v1" : "tenon_targets_v1");
    if (l->target) {
        tn_write_target_facts(&json, l->target);
        if (l->kernels)
            write_kernel_rows(&json, l->kernels);
        else
            tn_write_target_rows(&json, l->target, l->opset);
    } else {
        tn_json_array(&json, "targets");
        for (const tn_target **each = l->builtins; *each; each++) {
            tn_json_object(&json, NULL);
            tn_write_target_facts(&json, *each);
            tn_json_end_object(&json);
        }
        tn_json_end_array(&json);
    }
    tn_json_end_object(&json);
    tn_text_add(out, "\n");
}

static void write_table(const listing *l, bool as_markdown, tn_text *out)
{
    if (!l->target)
        list_builtins(l, as_markdown, out);
    else if (l->kernels)
        tn_report_operators(out, l->kernels, as_markdown);
    else if (as_markdown)
        tn_write_target_markdown(out, l->target, l->opset);
    else
        tn_write_target_text(out, l->target, l->opset, l->job.color);
}

static void as_text(const void *state, tn_text *out)
{
    write_table(state, false, out);
}

static void as_markdown(const void *state, tn_text *out)
{
    write_table(state, true, out);
}

static tn_status load_builtins(listing *l, tn_error *err)
{
    size_t count = 0;
    while (tn_builtin_target(count))
        count++;
    if (!(l->builtins = TN_NEW(&l->job.arena, const tn_target *, count + 1)))
        return tn_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_target_load(&l->job.arena, tn_builtin_target(i), &l->builtins[i], err));
    return TN_OK;
}

static tn_status load_kernels(listing *l, tn_error *err)
{
    if (l->opset > 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the table of %s is one for all opsets",
                       l->target->name);
    tn_module *module;
    TN_TRY(tn_module_create(NULL, &module, err));
    TN_TRY(tn_job_keep(&l->job, module, err));
    TN_TRY(tn_module_add_operators(module, NULL, err));
    l->kernels = module->ops;
    return TN_OK;
}

static tn_status list(void *state, tn_error *err)
{
    listing *l = state;
    int64_t opset = 0;
    TN_TRY(tn_option_int(l->job.options, "opset", 1, TN_NEWEST_OPSET, &opset, err));
    l->opset = (int)opset;
    if (!l->job.name)
        return load_builtins(l, err);
    TN_TRY(tn_target_load_checked(&l->job.arena, l->job.name, &l->target, err));
    if (l->target->is_runtime)
        return load_kernels(l, err);
    return l->opset > 0 ? tn_target_check_opset(l->target, l->opset, err) : TN_OK;
}

const tn_tool tn_targets_tool = {"opset",
                                 sizeof(listing),
                                 list,
                                 {{"text", as_text}, {"markdown", as_markdown}, {"json", as_json}}};
