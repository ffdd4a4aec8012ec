/* Reads a target file's patterns, whose steps are written as `q, k, v = Split(heads)`. */
#include <string.h>

#include "target/names.h"
#include "target/reader.h"
#include "target/scanner.h"

/* The tensors that the steps so far have named. */
typedef struct tensors {
    tn_token names[TN_PATTERN_TENSORS];
    int count;
} tensors;

static int number_of(tn_scanner *s, tensors *known, tn_token name)
{
    if (tn_token_is(name, "_"))
        return TN_ANY_TENSOR;
    for (int i = 0; i < known->count; i++)
        if (known->names[i].length == name.length &&
            !memcmp(known->names[i].text, name.text, name.length))
            return i;
    if (known->count == TN_PATTERN_TENSORS) {
        tn_scanner_fail(s, name.text, "a pattern may name %d tensors at most", TN_PATTERN_TENSORS);
        return TN_ANY_TENSOR;
    }
    known->names[known->count] = name;
    return known->count++;
}

static int parse_tensors(tn_scanner *s, tensors *known, int *numbers)
{
    int count = 0;
    do {
        if (s->token.kind != TN_TOKEN_WORD)
            tn_scanner_want(s, "the name of a tensor, or _");
        if (count == TN_PATTERN_PORTS)
            tn_scanner_fail(s, s->token.text, "a step may list %d tensors at most", count);
        if (s->status == TN_OK)
            numbers[count++] = number_of(s, known, tn_scanner_take(s));
    } while (tn_scanner_accept(s, ","));
    return count;
}

static bool reads_one_of(const tn_pattern_step *step, int known_count)
{
    for (int i = 0; i < step->input_count; i++)
        if (step->inputs[i] != TN_ANY_TENSOR && step->inputs[i] < known_count)
            return true;
    return false;
}

static void parse_step(tn_scanner *s, tn_arena *arena, tensors *known, bool is_first,
                       tn_pattern_step *step)
{
    int known_before = known->count;
    step->output_count = parse_tensors(s, known, step->outputs);
    tn_scanner_expect(s, "=");
    const char *op = s->token.text;
    while (s->token.kind != TN_TOKEN_END && !tn_token_is(s->token, "("))
        tn_scanner_take(s);
    if (s->status != TN_OK)
        return;
    step->op = tn_arena_string(arena, op, s->end > op ? (size_t)(s->end - op) : 0);
    tn_scanner_check(
        s, op, step->op ? tn_check_operator_name(step->op, s->err) : tn_out_of_memory(s->err));
    tn_scanner_expect(s, "(");
    step->input_count = parse_tensors(s, known, step->inputs);
    tn_scanner_expect(s, ")");
    if (s->token.kind != TN_TOKEN_END)
        tn_scanner_want(s, "the end of the step");
    if (!is_first && !reads_one_of(step, known_before))
        tn_scanner_fail(s, op,
                        "each step but the first must read a tensor that an earlier one names");
}

static tn_status read_step(const tn_reader *r, const tn_yaml *item, tensors *known, bool is_first,
                           tn_pattern_step *step)
{
    const tn_yaml *text = item, *condition = tn_yaml_get(item, "when");
    if (item->kind != TN_YAML_TEXT) {
        TN_TRY(tn_read_keys(r, item, "match when", "a step"));
        if (!(text = tn_yaml_get(item, "match")))
            return tn_read_fail(r, item, "a step needs 'match', such as: y = Relu(x)");
    }
    step->text = text->text;
    tn_scanner s = tn_scan(step->text, r->err);
    parse_step(&s, r->arena, known, is_first, step);
    if (s.status != TN_OK)
        return tn_document_locate(r->document, text, (size_t)(s.fault - step->text), s.status,
                                  r->err);
    tn_scope scope = {step->op, r->target->definitions};
    if (condition)
        TN_TRY(tn_read_expr(r, condition, &scope, true, &step->condition));
    if (tn_expr_reads_position(step->condition))
        return tn_read_fail(r, condition, "the steps of a pattern say where its nodes stand");
    return TN_OK;
}

static tn_status read_pattern(const tn_reader *r, const tn_yaml *entry, tn_pattern *pattern)
{
    if (!strcmp(entry->text, "unlisted"))
        return TN_OK;
    TN_TRY(tn_read_keys(r, entry, "steps uncertain", "a pattern"));
    TN_TRY(tn_read_text(r, entry, "uncertain", &pattern->uncertain));
    const tn_yaml *steps = tn_yaml_get(entry, "steps");
    size_t count = tn_item_count(steps);
    if (count == 0 || count > TN_PATTERN_STEPS)
        return tn_read_fail(r, entry, "a pattern needs from 1 to %d steps", TN_PATTERN_STEPS);
    pattern->steps = TN_NEW(r->arena, tn_pattern_step, count);
    if (!pattern->steps)
        return tn_out_of_memory(r->err);
    pattern->step_count = (int)count;
    tensors known = {0};
    for (size_t i = 0; i < count; i++)
        TN_TRY(read_step(r, tn_item(steps, i), &known, i == 0, &pattern->steps[i]));
    return TN_OK;
}

/* The base's pattern of that name, or else a new one; NULL when out of memory. */
static tn_pattern *place_for(const tn_reader *r, const char *name)
{
    tn_target *target = r->target;
    for (size_t i = 0; i < target->pattern_count; i++)
        if (!strcmp(target->patterns[i].name, name))
            return &target->patterns[i];
    tn_pattern *all = tn_arena_grow(r->arena, target->patterns, target->pattern_count, sizeof *all);
    if (!all)
        return NULL;
    target->patterns = all;
    return &all[target->pattern_count++];
}

tn_status tn_read_patterns(const tn_reader *r, const tn_yaml *section)
{
    TN_TRY(tn_read_keys(r, section, NULL, "patterns"));
    for (size_t i = 0; i < section->count; i += 2) {
        const char *name = section->items[i]->text;
        tn_pattern *pattern = place_for(r, name);
        if (!pattern)
            return tn_out_of_memory(r->err);
        *pattern = (tn_pattern){.name = name};
        TN_TRY(read_pattern(r, section->items[i + 1], pattern));
    }
    return TN_OK;
}
