/* Lets the tests see the operator table and force one rule.
 *
 *     rule_driver entries             prints "domain:name since rule..." for each entry
 *     rule_driver rewrites            prints the name of each rewrite for other targets
 *     rule_driver spellings           prints each spelling
 *     rule_driver table               prints the Markdown of docs/operators.md
 *     rule_driver apply RULE IN OUT   rewrites the last node of IN that RULE takes, prints the
 *                                     operators that it made, and writes OUT in primitives */
#include <stdio.h>
#include <string.h>

#include "fit/for_cpu.h"
#include "fit/rewrites/rewrites.h"
#include "onnx/writer.h"
#include "report/operators.h"
#include "session/load.h"

enum { MOST_REWRITES = 1024 };

static size_t list_rewrites(const tn_rewrite *all[MOST_REWRITES])
{
    const tn_rewrite_lists groups[] = {tn_target_rewrites(true), tn_target_rewrites(false),
                                       tn_target_merges()};
    size_t count = 0;
    for (size_t i = 0; i < TN_COUNT(groups); i++)
        for (tn_rewrite_lists list = groups[i]; *list; list++)
            for (const tn_rewrite *each = *list; each->rule.apply && count < MOST_REWRITES; each++)
                all[count++] = each;
    return count;
}

static void print_rewrites(void)
{
    const tn_rewrite *all[MOST_REWRITES];
    for (size_t i = 0, count = list_rewrites(all); i < count; i++)
        printf("%s\n", all[i]->rule.name);
}

static void print_entries(const tn_op_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const tn_op *op = table->ops[i];
        printf("%s:%s %d", op->domain ? op->domain : "", op->name, op->since);
        for (int k = 0; k < TN_MAX_RULES && op->rules[k].name; k++)
            printf(" %s", op->rules[k].name);
        putchar('\n');
    }
}

static void print_spellings(const tn_op_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        for (const char *const *text = table->ops[i]->spellings; text && *text; text++)
            puts(*text);
}

static tn_status describe(const char *what, tn_error *err)
{
    tn_module *module;
    TN_TRY(tn_module_create(NULL, &module, err));
    tn_status status = tn_module_add_operators(module, NULL, err);
    if (status == TN_OK && strcmp(what, "entries") == 0) {
        print_entries(module->ops);
    } else if (status == TN_OK && strcmp(what, "rewrites") == 0) {
        print_rewrites();
    } else if (status == TN_OK && strcmp(what, "spellings") == 0) {
        print_spellings(module->ops);
    } else if (status == TN_OK) {
        tn_text text = {0};
        tn_report_operators(&text, module->ops, true);
        printf("%s", tn_text_string(&text));
        tn_text_free(&text);
    }
    tn_module_free(module);
    return status;
}

static tn_rule_fn find_rule(const tn_node *node, const char *name)
{
    for (int i = 0; node->op && i < TN_MAX_RULES && node->op->rules[i].name; i++)
        if (strcmp(node->op->rules[i].name, name) == 0)
            return node->op->rules[i].apply;
    const tn_rewrite *all[MOST_REWRITES];
    for (size_t i = 0, count = list_rewrites(all); i < count; i++)
        if (strcmp(all[i]->rule.name, name) == 0 && (!all[i]->op || tn_is(node, all[i]->op)))
            return all[i]->rule.apply;
    return NULL;
}

static tn_status force_rule(tn_graph *graph, const char *name, tn_error *err)
{
    for (tn_node *node = graph->last; node; node = node->previous) {
        tn_rule_fn rule = find_rule(node, name);
        if (!rule)
            continue;
        tn_builder b;
        tn_builder_begin(&b, node, err);
        rule(&b, node);
        TN_TRY(b.status);
        if (!tn_builder_is_complete(&b)) {
            tn_builder_discard(&b);
            continue;
        }
        for (const tn_node *made = tn_builder_first(&b); made != node; made = made->next)
            printf("%s\n", made->type);
        return tn_builder_commit(&b);
    }
    return tn_fail(err, TN_UNSUPPORTED, "%s applies to no node", name);
}

static tn_status rewrite(tn_graph *graph, const char *rule, const char *path, tn_error *err)
{
    TN_TRY(force_rule(graph, rule, err));
    TN_TRY(tn_compile_for_cpu(graph, err));
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin(NULL, &files, err));
    tn_onnx_options newest = {.opset = TN_NEWEST_OPSET};
    return tn_outfiles_finish(files, tn_onnx_write(graph, &newest, path, files, err), err);
}

static tn_status apply(const char *rule, const char *from, const char *to, tn_error *err)
{
    /* Simplifying could undo what the rule made. */
    tn_options *options = tn_options_create();
    tn_loaded loaded = {0};
    tn_status status =
        options ? tn_options_set(options, "optimize", "false", err) : tn_out_of_memory(err);
    if (status == TN_OK)
        status = tn_load(&(tn_source){.path = from}, options, &loaded, err);
    if (status == TN_OK)
        status = rewrite(loaded.module->graph, rule, to, err);
    tn_module_free(loaded.module);
    tn_options_free(options);
    return status;
}

int main(int argc, char **argv)
{
    tn_error err;
    tn_status status =
        tn_fail(&err, TN_INVALID_ARGUMENT, "give entries, rewrites, table, or apply RULE IN OUT");
    if (argc == 2)
        status = describe(argv[1], &err);
    else if (argc == 5 && strcmp(argv[1], "apply") == 0)
        status = apply(argv[2], argv[3], argv[4], &err);
    if (status != TN_OK)
        (void)fprintf(stderr, "%s\n", err.message);
    return status != TN_OK;
}
