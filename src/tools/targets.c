/* Listing the built-in targets, and printing one's operators. */
#include "base/options.h"
#include "ops/table.h"
#include "report/operators.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "tools/report.h"

typedef enum form { AS_TEXT, AS_MARKDOWN, AS_JSON } form;

typedef struct listing {
    tn_module *module; /* for its arena and its operator table */
    form form;
    bool color;
    int opset;
    tn_text text;
} listing;

static void list_one(listing *l, tn_json *json, const tn_target *target)
{
    tn_text opsets = {0}, variants = {0};
    tn_print_target_opsets(&opsets, target);
    tn_print_variants(&variants, target);
    if (l->form == AS_JSON) {
        tn_json_object(json, NULL);
        tn_write_target_facts(json, target);
        tn_json_end_object(json);
    } else if (l->form == AS_MARKDOWN) {
        tn_text_format(&l->text, "| `%s` | %s | %s | %s |\n", target->name, tn_text_string(&opsets),
                       target->title, tn_text_string(&variants));
    } else {
        tn_text_format(&l->text, "%-12s %-7s %s\n", target->name, tn_text_string(&opsets),
                       target->title);
        if (variants.length > 0)
            tn_text_format(&l->text, "%21s%s\n", "", variants.bytes);
    }
    tn_text_absorb(&l->text, &variants);
    tn_text_absorb(&l->text, &opsets);
}

static tn_status list_builtins(listing *l, tn_error *err)
{
    tn_json json = {.text = &l->text};
    if (l->form == AS_JSON) {
        tn_json_object(&json, NULL);
        tn_json_string(&json, "format", "tenon_targets_v1");
        tn_json_array(&json, "targets");
    } else {
        tn_text_add(&l->text,
                    l->form == AS_MARKDOWN
                        ? "| Target | Opsets | What it is | Variants |\n|---|---|---|---|\n"
                        : "Target       Opsets\n");
    }
    for (size_t i = 0; tn_builtin_target(i); i++) {
        const tn_target *target;
        TN_TRY(tn_target_load(&l->module->arena, tn_builtin_target(i), &target, err));
        list_one(l, &json, target);
    }
    if (l->form == AS_JSON) {
        tn_json_end_array(&json);
        tn_json_end_object(&json);
    } else if (l->form == AS_TEXT) {
        tn_text_add(&l->text, "\n`tenon targets NAME` prints a target's operators, and "
                              "NAME:VARIANT chooses a variant.\n"
                              "A target can also be the path of a YAML file.\n");
    }
    return TN_OK;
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

static void write_json(listing *l, const tn_target *target)
{
    tn_json json = {.text = &l->text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_target_v1");
    tn_write_target_facts(&json, target);
    if (target->is_runtime)
        write_kernel_rows(&json, l->module->ops);
    else
        tn_write_target_rows(&json, target, l->opset);
    tn_json_end_object(&json);
}

static tn_status list_operators(listing *l, const char *name, tn_error *err)
{
    const tn_target *target;
    TN_TRY(tn_target_load_checked(&l->module->arena, name, &target, err));
    if (l->opset > 0 && target->is_runtime)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the table of %s is one for all opsets",
                       target->name);
    if (l->opset > 0)
        TN_TRY(tn_target_check_opset(target, l->opset, err));
    if (target->is_runtime)
        TN_TRY(tn_module_add_operators(l->module, NULL, err));

    if (l->form == AS_JSON)
        write_json(l, target);
    else if (target->is_runtime)
        tn_report_operators(&l->text, l->module->ops, l->form == AS_MARKDOWN);
    else if (l->form == AS_MARKDOWN)
        tn_write_target_markdown(&l->text, target, l->opset);
    else
        tn_write_target_text(&l->text, target, l->opset, l->color);
    return TN_OK;
}

tn_status tn_targets(const char *target, const tn_options *options, tn_report **out, tn_error *err)
{
    if (out)
        *out = NULL;
    listing l = {0};
    int chosen = AS_TEXT;
    int64_t opset = 0;
    TN_TRY(tn_options_allow(options, "format color opset", err));
    TN_TRY(tn_option_choice(options, "format", "text markdown json", &chosen, err));
    TN_TRY(tn_option_bool(options, "color", &l.color, err));
    TN_TRY(tn_option_int(options, "opset", 1, TN_NEWEST_OPSET, &opset, err));
    TN_TRY(tn_module_create(NULL, &l.module, err));
    l.form = (form)chosen;
    l.opset = (int)opset;

    tn_status status = target ? list_operators(&l, target, err) : list_builtins(&l, err);
    tn_text_add(&l.text, l.form == AS_JSON ? "\n" : "");
    if (status == TN_OK)
        status = tn_report_create(&l.text, true, out, err);
    tn_text_free(&l.text);
    tn_module_free(l.module);
    return status;
}
