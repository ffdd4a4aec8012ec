/* Lists what the cpu target does with each operator: runs it, decomposes it or refuses it. */
#include "report/operators.h"

#include <stdio.h>
#include <string.h>

typedef struct listing {
    tn_text *text;
    bool markdown;
    size_t direct, decomposed, refused;
} listing;

static const char *domain_of(const tn_op *op)
{
    return op->domain ? op->domain : "";
}

static bool is_same_operator(const tn_op *a, const tn_op *b)
{
    return strcmp(domain_of(a), domain_of(b)) == 0 && strcmp(a->name, b->name) == 0;
}

static void begin_row(const listing *l, const char *name, const char *opsets, const char *verdict)
{
    if (l->markdown)
        tn_text_format(l->text, "| %s | %s | %s |", name, opsets, verdict);
    else
        tn_text_format(l->text, "%-46s %-7s %s", name, opsets, verdict);
}

static void end_row(const listing *l)
{
    tn_text_add(l->text, l->markdown ? " |\n" : "\n");
}

/* A rule's name says what it makes: "ceil_as_floor" is printed as "ceil as floor". */
static void add_rules(const listing *l, const tn_op *op)
{
    for (int i = 0; i < TN_MAX_RULES && op->rules[i].name; i++) {
        tn_text_add(l->text, i > 0 ? "; " : l->markdown ? " " : ": ");
        const char *name = op->rules[i].name;
        for (const char *letter = name + (strncmp(name, "tn_", 3) == 0 ? 3 : 0); *letter; letter++)
            tn_text_append(l->text, *letter == '_' ? " " : letter, 1);
        tn_text_add(l->text, op->rules[i].approximate ? " (approximate)" : "");
    }
}

static void add_entry(listing *l, const tn_op_table *table, const tn_op *op, bool is_newest)
{
    char name[128], opsets[32];
    int until = tn_op_until(table, op);
    (void)snprintf(name, sizeof name, "%s%s%s", domain_of(op), domain_of(op)[0] ? ":" : "",
                   op->name);
    if (is_newest)
        (void)snprintf(opsets, sizeof opsets, "%d+", op->since);
    else
        (void)snprintf(opsets, sizeof opsets, until > op->since ? "%d-%d" : "%d", op->since, until);

    begin_row(l, name, opsets,
              !op->run      ? "decomposed"
              : op->can_run ? "direct, or else decomposed"
                            : "direct");
    if (!op->run || op->can_run)
        add_rules(l, op);
    end_row(l);
    l->direct += is_newest && op->run;
    l->decomposed += is_newest && !op->run;
}

/* Each run of ONNX's own versions of an operator that has no entry. */
static void add_refusals(listing *l, const tn_op_table *table)
{
    size_t count;
    const tn_signature *all = tn_all_signatures(&count);
    for (size_t first = 0, end; first < count; first = end) {
        const char *name = all[first].name;
        int entered = 0; /* the first opset that has an entry */
        for (end = first; end < count && strcmp(all[end].name, name) == 0; end++)
            if (!entered && tn_find_op(table, "", name, all[end].since))
                entered = all[end].since;
        if (entered == all[first].since)
            continue;
        char opsets[32];
        (void)snprintf(opsets, sizeof opsets, entered ? "%d-%d" : "%d+", all[first].since,
                       entered - 1);
        begin_row(l, name, opsets, "refused");
        end_row(l);
        l->refused += !entered;
    }
}

void tn_report_operators(tn_text *text, const tn_op_table *table, bool markdown)
{
    listing l = {.text = text, .markdown = markdown};
    begin_row(&l, "Operator", "Opsets", "On the cpu target");
    tn_text_add(text, markdown ? " Rules |\n|---|---|---|---|\n" : "\n");
    for (size_t i = 0; i < table->count; i++) {
        const tn_op *op = table->ops[i];
        bool is_newest = i + 1 == table->count || !is_same_operator(op, table->ops[i + 1]);
        if (op->run || op->rules[0].name)
            add_entry(&l, table, op, is_newest);
    }
    add_refusals(&l, table);
    tn_text_format(text,
                   "\nAt their newest opset, %zu operators are direct, %zu decomposed and %zu "
                   "refused. Any other is `Custom(\"Name\")`.\n",
                   l.direct, l.decomposed, l.refused);
}
