/* A target's operator table, for people and programs. */
#include "report/target_table.h"

#include <stdio.h>
#include <string.h>

#include "ops/table.h"
#include "report/markdown.h"
#include "report/prose.h"
#include "target/condition.h"

#define MOST_COLUMNS 4 /* a target with more opsets gets one column of ranges */
#define NAME_WIDTH 28
#define LEVEL_WIDTH 13

static const char *const level_names[] = {"Supported",  "Direct",   "Constrained",
                                          "Decomposed", "Rejected", "Unlisted"};

/* A table in the making. Text and Markdown differ only in how lines are ended. */
typedef struct table {
    const tn_target *target;
    tn_prose prose;
    bool is_markdown;
    int first_opset, last_opset;
    int detail_count; /* in the current row */
} table;

/* ---- What a row says ---- */

/* Narrows the range to where the row holds, and to where ONNX has its operator unless it has it
 * nowhere there. False if nothing is left. */
static bool row_range(const tn_row *row, int *first, int *last)
{
    bool has_own_versions = strchr(row->op, ':') != NULL;
    *first = has_own_versions ? row->first_opset : TN_MAX(*first, row->first_opset);
    *last = TN_MIN(has_own_versions ? TN_NEWEST_OPSET : *last, row->last_opset);
    for (int opset = *first; opset <= *last; opset++)
        if (tn_find_signature(row->op, opset)) {
            *first = opset;
            break;
        }
    return *first <= *last;
}

static void print_range(tn_text *text, int first, int last)
{
    if (first == last)
        tn_text_format(text, "%d", first);
    else if (last >= TN_NEWEST_OPSET)
        tn_text_format(text, "%d+", first);
    else
        tn_text_format(text, "%d-%d", first, last);
}

void tn_print_target_opsets(tn_text *text, const tn_target *target)
{
    print_range(text, target->first_opset, target->last_opset);
}

void tn_print_evidence(tn_text *text, const tn_evidence *evidence)
{
    if (evidence->tool)
        tn_text_format(text, "This target was observed from %s %s.", evidence->tool,
                       evidence->version);
    else
        tn_text_add(text, "This target follows documents, and was not held against a tool.");
}

static bool starts_group(const tn_target *target, size_t index)
{
    return index == 0 ||
           strcmp(target->variants[index].group, target->variants[index - 1].group) != 0;
}

void tn_print_variants(tn_text *text, const tn_target *target)
{
    for (size_t i = 0; i < target->variant_count; i++) {
        const tn_variant *variant = &target->variants[i];
        if (starts_group(target, i))
            tn_text_format(text, "%s%s: ", i > 0 ? "; " : "", variant->group);
        tn_text_format(text, "%s%s%s", starts_group(target, i) ? "" : ", ", variant->name,
                       variant->is_default ? " (default)" : "");
    }
}

static void print_types(tn_text *text, tn_types types)
{
    const char *separator = "";
    for (int dtype = 1; dtype < TN_DTYPE_COUNT && types != TN_TYPES_ANY; dtype++)
        if (tn_dtype_in((tn_dtype)dtype, types)) {
            tn_text_format(text, "%s%s", separator, tn_dtype_name((tn_dtype)dtype));
            separator = ", ";
        }
    tn_text_add(text, *separator ? "" : "any");
}

static void print_code(tn_text *text, const tn_expr *expr)
{
    tn_text_add(text, "`");
    tn_expr_print(text, expr);
    tn_text_add(text, "`");
}

static void end_detail(table *t)
{
    tn_prose *p = &t->prose;
    if (!t->is_markdown) {
        tn_prose_end(p, 4, 8);
        return;
    }
    tn_text_add(p->out, t->detail_count++ > 0 ? "<br>" : "");
    tn_markdown_text(p->out, tn_text_string(&p->line), true);
    p->line.length = 0;
}

static void print_exception(table *t, const tn_evidence *evidence)
{
    if (evidence && evidence->tool)
        tn_text_format(&t->prose.line, "%sobserved from %s %s", t->prose.line.length ? "; " : "",
                       evidence->tool, evidence->version);
    else if (evidence && t->target->evidence->tool)
        tn_text_format(&t->prose.line, "%sfrom documents", t->prose.line.length ? "; " : "");
}

static void write_demands(table *t, const tn_clauses *clauses, const char *first_word,
                          const char *later_word)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const tn_clause *clause = &clauses->items[i];
        tn_text *line = &t->prose.line;
        tn_text_format(line, "%s %s%s", i == 0 ? first_word : later_word,
                       clause->id ? clause->id : "", clause->id ? " " : "");
        print_code(line, clause->condition);
        if (clause->note)
            tn_text_format(line, " (%s)", clause->note);
        tn_text_add(line, clause->is_fatal ? ", or the model fails" : "");
        print_exception(t, clause->evidence);
        end_detail(t);
    }
}

static void write_remarks(table *t, const tn_clauses *clauses, const char *word)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const tn_clause *clause = &clauses->items[i];
        tn_text_format(&t->prose.line, "%s%s", word, clause->condition ? " when " : "");
        if (clause->condition)
            print_code(&t->prose.line, clause->condition);
        tn_text_format(&t->prose.line, ": %s", clause->note);
        end_detail(t);
    }
}

static void write_labelled(table *t, const char *label, const char *text)
{
    if (!text)
        return;
    tn_text_format(&t->prose.line, "%s%s", label, text);
    end_detail(t);
}

static void write_definitions(table *t, const tn_definition *latest, const tn_definition *end)
{
    for (const tn_definition *each = latest; each && each != end; each = each->previous) {
        tn_text_format(&t->prose.line, "where %s is ", each->name);
        print_code(&t->prose.line, each->value);
        end_detail(t);
    }
}

static void write_details(table *t, const tn_row *row)
{
    tn_text *line = &t->prose.line;
    t->detail_count = 0;
    if (row->types) {
        tn_text_add(line, "types: ");
        print_types(line, row->types);
        end_detail(t);
    }
    write_demands(t, &row->require, "needs", "and");
    write_demands(t, &row->allow, row->allow.count > 1 ? "either" : "needs", "or");
    write_definitions(t, row->definitions, t->target->definitions);
    write_labelled(t, "", row->handles_batch ? "takes a batch axis" : NULL);
    write_labelled(t, "into ", row->into);
    write_labelled(t, "advice: ", row->level >= TN_LEVEL_REJECTED ? row->fix : NULL);
    write_labelled(t, "", row->note);
    write_remarks(t, &row->doubts, "uncertain");
    write_remarks(t, &row->warnings, "warning");
    print_exception(t, row->evidence);
    if (line->length > 0)
        end_detail(t);
}

/* ---- The table ---- */

static bool has_opset_columns(const table *t)
{
    return t->last_opset - t->first_opset < MOST_COLUMNS;
}

static const char *word_for_rest(const tn_target *target)
{
    return target->fallback == TN_FALLBACK_NONE ? "Custom" : "host";
}

static void add_column(table *t, const char *cell, int width)
{
    if (!t->is_markdown) {
        tn_text_format(&t->prose.line, "%-*s ", width - 1, cell);
        return;
    }
    tn_text_add(t->prose.out, "| ");
    tn_markdown_text(t->prose.out, cell, true);
    tn_text_add(t->prose.out, " ");
}

static void end_columns(table *t, bool is_header)
{
    tn_text *line = &t->prose.line;
    if (t->is_markdown) {
        tn_text_add(t->prose.out, "| ");
        return;
    }
    while (line->length > 0 && line->bytes[line->length - 1] == ' ')
        line->bytes[--line->length] = '\0';
    if (is_header)
        tn_prose_end_styled(&t->prose, TN_BOLD, 0, 0);
    else
        tn_prose_end(&t->prose, 0, 0);
}

static void write_header(table *t)
{
    int columns = has_opset_columns(t) ? t->last_opset - t->first_opset + 1 : 2;
    tn_text_add(t->prose.out, "\n");
    add_column(t, "Operator", NAME_WIDTH);
    for (int i = 0; i < columns; i++) {
        char title[32];
        snprintf(title, sizeof title, "Opset %d", t->first_opset + i);
        add_column(t, has_opset_columns(t) ? title : i == 0 ? "Opsets" : "Level", LEVEL_WIDTH);
    }
    end_columns(t, true);
    if (!t->is_markdown)
        return;
    tn_text_add(t->prose.out, "Conditions and notes |\n|");
    for (int i = 0; i < columns + 2; i++)
        tn_text_add(t->prose.out, "---|");
    tn_text_add(t->prose.out, "\n");
}

static void write_row(table *t, const tn_row *row)
{
    int first = t->first_opset, last = t->last_opset;
    if (!row_range(row, &first, &last))
        return;
    const char *rest = word_for_rest(t->target);
    const char *level = row->level == TN_LEVEL_UNLISTED ? rest : level_names[row->level];
    add_column(t, row->op, NAME_WIDTH);
    for (int opset = t->first_opset; opset <= t->last_opset && has_opset_columns(t); opset++) {
        bool holds = strchr(row->op, ':') || (opset >= first && opset <= last);
        bool has_other_row = !holds && tn_target_row(t->target, row->op, opset);
        add_column(t, holds ? level : has_other_row ? "" : rest, LEVEL_WIDTH);
    }
    if (!has_opset_columns(t)) {
        tn_text range = {0};
        print_range(&range, first, last);
        add_column(t, tn_text_string(&range), LEVEL_WIDTH);
        add_column(t, level, LEVEL_WIDTH);
        tn_text_absorb(t->prose.out, &range);
    }
    end_columns(t, false);
    write_details(t, row);
    tn_text_add(t->prose.out, t->is_markdown ? " |\n" : "");
}

/* ---- Around the table ---- */

/* It is not wrapped, because a word at the start of a line could open a list or a block of HTML. */
static void end_markdown_line(tn_prose *p)
{
    tn_markdown_text(p->out, tn_text_string(&p->line), false);
    tn_text_add(p->out, "\n");
    p->line.length = 0;
}

static void end_paragraph(table *t)
{
    tn_text_add(t->prose.out, "\n");
    if (t->is_markdown)
        end_markdown_line(&t->prose);
    else
        tn_prose_end(&t->prose, 0, 0);
}

static void print_device(tn_text *line, const tn_target *target)
{
    if (target->most_partitions > 0)
        tn_text_format(line, " The accelerator runs at most %d partition%s.",
                       target->most_partitions, tn_plural((size_t)target->most_partitions));
    tn_text_add(line, target->is_channels_last ? " Its tensors are channels-last." : "");
    tn_text_add(line, target->has_batch_axis ? "" : " Its tensors have no batch axis.");
    if (!target->units.are_used)
        return;
    tn_text_format(line,
                   " An operator is taken %stogether with its DequantizeLinear and QuantizeLinear "
                   "nodes, with activations of these types: ",
                   target->units.are_required ? "only " : "");
    print_types(line, target->units.types ? target->units.types : TN_TYPES_ANY);
    tn_text_add(line, ".");
}

static void write_introduction(table *t)
{
    static const char *const fates[] = {"fails the whole model", "runs on the host, node by node",
                                        "runs on the host, before or after one accelerated core"};
    const tn_target *target = t->target;
    tn_text *line = &t->prose.line;
    tn_text_add(t->prose.out, t->is_markdown ? "## " : "");
    tn_text_add(line, target->label);
    if (strlen(target->title) != strcspn(target->name, ":") ||
        strncmp(target->name, target->title, strlen(target->title)) != 0)
        tn_text_format(line, ": %s", target->title);
    if (t->is_markdown)
        end_markdown_line(&t->prose);
    else
        tn_prose_end_styled(&t->prose, TN_BOLD, 0, 0);

    tn_text_add(line, target->first_opset == target->last_opset ? "Opset " : "Opsets ");
    tn_print_target_opsets(line, target);
    if (target->default_opset && target->first_opset != target->last_opset)
        tn_text_format(line, ", by default %d", target->default_opset);
    tn_text_add(line, ". Types, unless a row says otherwise: ");
    print_types(line, target->types ? target->types : TN_TYPES_ANY);
    tn_text_format(line, ".%s Anything that no row takes, and no rewrite reaches, %s.",
                   target->needs_fixed_shapes ? " Shapes must be fixed." : "",
                   fates[target->fallback]);
    print_device(line, target);
    tn_text_add(line, " ");
    tn_print_evidence(line, target->evidence);
    for (size_t i = 0; i < target->notes.count; i++)
        tn_text_format(line, " %s", target->notes.items[i]);
    end_paragraph(t);
    if (target->source[0]) {
        tn_text_format(line, "Source: %s", target->source);
        end_paragraph(t);
    }
    if (target->variant_count > 0) {
        tn_text_add(line, "Variants, by ");
        tn_print_variants(line, target);
        tn_text_add(line, ".");
        end_paragraph(t);
    }
}

static void write_pattern(table *t, const tn_pattern *pattern)
{
    tn_text *line = &t->prose.line;
    tn_text_format(line,
                   "The nodes of the pattern `%s` are taken together, whatever their rows say.",
                   pattern->name);
    if (pattern->uncertain)
        tn_text_format(line, " Uncertain: %s.", pattern->uncertain);
    end_paragraph(t);
    tn_text_add(t->prose.out, "\n");
    for (int i = 0; i < pattern->step_count; i++) {
        const tn_pattern_step *step = &pattern->steps[i];
        tn_text_format(line, "%s%s", step->text, step->condition ? "  when " : "");
        if (step->condition)
            tn_expr_print(line, step->condition);
        tn_prose_end(&t->prose, 4, 8);
    }
}

static void begin_section(table *t, const char *title)
{
    tn_text_format(t->prose.out, t->is_markdown ? "\n%s: " : "\n%s\n", title);
    t->detail_count = 0;
}

static void write_every_node(table *t)
{
    const tn_row *row = &t->target->every_node;
    if (row->require.count + row->allow.count + row->doubts.count + row->warnings.count == 0 &&
        !t->target->definitions)
        return;
    begin_section(t, t->is_markdown ? "For every node" : "Every node");
    write_details(t, row);
    write_definitions(t, t->target->definitions, NULL);
    tn_text_add(t->prose.out, t->is_markdown ? "\n" : "");
}

static void write_model_limits(table *t)
{
    const tn_model_limits *limits = &t->target->model;
    tn_text *line = &t->prose.line;
    if (!limits->ir_version && !limits->weight_bytes && !limits->needs_fixed_shapes &&
        limits->domain_count + limits->interface.require.count == 0)
        return;
    begin_section(t, "The model as a whole");
    if (limits->ir_version) {
        tn_text_format(line, "IR version %d at most", limits->ir_version);
        end_detail(t);
    }
    for (size_t i = 0; i < limits->domain_count; i++) {
        tn_text_format(line, "%s at opset ", limits->domains[i].domain);
        print_range(line, limits->domains[i].first_opset, limits->domains[i].last_opset);
        end_detail(t);
    }
    if (limits->weight_bytes) {
        tn_text_add(line, "weights of up to ");
        tn_text_quantity(line, (double)limits->weight_bytes, "B");
        end_detail(t);
    }
    write_labelled(t, "", limits->needs_fixed_shapes ? "inputs and outputs of fixed shapes" : NULL);
    write_demands(t, &limits->interface.require, "needs", "and");
    tn_text_add(t->prose.out, t->is_markdown ? "\n" : "");
}

static void write_rows(table *t)
{
    const tn_target *target = t->target;
    write_header(t);
    for (size_t i = 0; i < target->operators.count; i++)
        for (const tn_row *row = tn_map_get(&target->rows, target->operators.items[i]); row;
             row = row->next)
            write_row(t, row);
}

static void write_table(table *t, int opset)
{
    const tn_target *target = t->target;
    t->first_opset = opset > 0 ? opset : target->first_opset;
    t->last_opset = opset > 0 ? opset : target->last_opset;
    write_introduction(t);
    write_rows(t);
    write_every_node(t);
    write_model_limits(t);
    for (size_t i = 0; i < target->pattern_count; i++)
        if (target->patterns[i].step_count > 0)
            write_pattern(t, &target->patterns[i]);
    if (target->host) {
        tn_text_add(
            &t->prose.line,
            "The host has only these operators; any other node that falls back fails the model.");
        end_paragraph(t);
        t->target = target->host;
        write_rows(t);
    }
    tn_prose_finish(&t->prose);
}

void tn_write_target_text(tn_text *text, const tn_target *target, int opset, bool color)
{
    write_table(&(table){.target = target, .prose = {.out = text, .color = color}}, opset);
}

void tn_write_target_markdown(tn_text *text, const tn_target *target, int opset)
{
    write_table(&(table){.target = target, .prose = {.out = text}, .is_markdown = true}, opset);
}

/* ---- JSON ---- */

void tn_write_evidence(tn_json *json, const tn_evidence *evidence)
{
    tn_json_object(json, "evidence");
    tn_json_string(json, "kind", evidence->tool ? "observed" : "documents");
    tn_json_string(json, "tool", evidence->tool);
    tn_json_string(json, "version", evidence->version);
    tn_json_end_object(json);
}

void tn_write_target_used(tn_json *json, const tn_target *target)
{
    tn_json_string(json, "target", target->name);
    tn_json_string(json, "variant", target->variant);
    tn_write_evidence(json, target->evidence);
}

static void write_variants(tn_json *json, const tn_target *target)
{
    tn_json_string(json, "variant", target->variant);
    tn_json_array(json, "variants");
    for (size_t i = 0; i < target->variant_count; i++) {
        tn_json_object(json, NULL);
        tn_json_string(json, "name", target->variants[i].name);
        tn_json_string(json, "group", target->variants[i].group);
        tn_json_string(json, "title", target->variants[i].title);
        tn_json_bool(json, "default", target->variants[i].is_default);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
}

static void write_limit(tn_json *json, const char *key, int64_t limit)
{
    if (limit > 0)
        tn_json_int(json, key, limit);
}

void tn_write_target_facts(tn_json *json, const tn_target *target)
{
    static const char *const fallbacks[] = {"none", "node", "split"};
    tn_json_string(json, "name", target->name);
    tn_json_string(json, "title", target->title);
    tn_json_string(json, "source", target->source);
    tn_json_int(json, "first_opset", target->first_opset);
    tn_json_int(json, "last_opset", target->last_opset);
    tn_json_string(json, "fallback", fallbacks[target->fallback]);
    tn_json_bool(json, "fixed_shapes", target->needs_fixed_shapes);
    tn_json_string(json, "layout", target->is_channels_last ? "channels_last" : "channels_first");
    tn_json_bool(json, "batch_axis", target->has_batch_axis);
    tn_json_bool(json, "quantized_units", target->units.are_used);
    write_limit(json, "max_partitions", target->most_partitions);
    write_limit(json, "ir_version", target->model.ir_version);
    write_limit(json, "max_weights", target->model.weight_bytes);
    tn_write_evidence(json, target->evidence);
    write_variants(json, target);
}

static void write_conditions(tn_json *json, const char *key, const tn_clauses *clauses)
{
    tn_json_array(json, key);
    for (size_t i = 0; i < clauses->count; i++) {
        tn_text condition = {0};
        tn_expr_print(&condition, clauses->items[i].condition);
        tn_json_string(json, NULL, tn_text_string(&condition));
        tn_text_absorb(json->text, &condition);
    }
    tn_json_end_array(json);
}

static void write_json_row(tn_json *json, const tn_target *target, const tn_row *row, int opset)
{
    int first = opset > 0 ? opset : target->first_opset;
    int last = opset > 0 ? opset : target->last_opset;
    if (!row_range(row, &first, &last))
        return;
    char level[16];
    snprintf(level, sizeof level, "%s", level_names[row->level]);
    level[0] += 'a' - 'A';
    tn_types types = row->types ? row->types : target->types ? target->types : TN_TYPES_ANY;
    tn_json_object(json, NULL);
    tn_json_string(json, "op", row->op);
    tn_json_string(json, "level", level);
    tn_json_int(json, "first_opset", first);
    tn_json_int(json, "last_opset", last);
    if (types != TN_TYPES_ANY) {
        tn_json_array(json, "types");
        for (int dtype = 1; dtype < TN_DTYPE_COUNT; dtype++)
            if (tn_dtype_in((tn_dtype)dtype, types))
                tn_json_string(json, NULL, tn_dtype_name((tn_dtype)dtype));
        tn_json_end_array(json);
    }
    write_conditions(json, "require", &row->require);
    write_conditions(json, "allow", &row->allow);
    tn_json_string(json, "note", row->note);
    if (row->evidence)
        tn_write_evidence(json, row->evidence);
    tn_json_end_object(json);
}

static void write_json_rows(tn_json *json, const char *key, const tn_target *target, int opset)
{
    tn_json_array(json, key);
    for (size_t i = 0; i < target->operators.count; i++)
        for (const tn_row *row = tn_map_get(&target->rows, target->operators.items[i]); row;
             row = row->next)
            write_json_row(json, target, row, opset);
    tn_json_end_array(json);
}

void tn_write_target_rows(tn_json *json, const tn_target *target, int opset)
{
    write_json_rows(json, "operators", target, opset);
    if (target->host)
        write_json_rows(json, "host_operators", target->host, opset);
}
