/* Reads what a target file says of each operator. */
#include <limits.h>
#include <string.h>

#include "target/names.h"
#include "target/reader.h"

#define CONDITION_KEYS "define require allow uncertain warn"

static tn_status read_definitions(const tn_reader *r, const tn_yaml *map, tn_scope *scope)
{
    if (map)
        TN_TRY(tn_read_keys(r, map, NULL, "define"));
    for (size_t i = 0; map && i < map->count; i += 2) {
        tn_definition *definition = TN_NEW(r->arena, tn_definition, 1);
        if (!definition)
            return tn_out_of_memory(r->err);
        *definition = (tn_definition){.name = map->items[i]->text, .previous = scope->definitions};
        TN_TRY(tn_read_expr(r, map->items[i + 1], scope, false, &definition->value));
        scope->definitions = definition;
    }
    return TN_OK;
}

/* A condition alone, or a map that has it under `that`. */
static tn_status read_demand(const tn_reader *r, const tn_yaml *item, const tn_scope *scope,
                             tn_clause *clause)
{
    if (item->kind != TN_YAML_MAP)
        return tn_read_expr(r, item, scope, true, &clause->condition);
    TN_TRY(tn_read_keys(r, item, "that id note fix uncertain fatal evidence", "a condition"));
    const tn_yaml *condition = tn_yaml_get(item, "that");
    if (!condition)
        return tn_read_fail(r, item, "the condition itself is missing; give it under 'that'");
    TN_TRY(tn_read_text(r, item, "id", &clause->id));
    TN_TRY(tn_read_text(r, item, "note", &clause->note));
    TN_TRY(tn_read_text(r, item, "fix", &clause->fix));
    TN_TRY(tn_read_text(r, item, "uncertain", &clause->uncertain));
    TN_TRY(tn_read_flag(r, item, "fatal", &clause->is_fatal));
    TN_TRY(tn_read_evidence(r, item, &clause->evidence));
    return tn_read_expr(r, condition, scope, true, &clause->condition);
}

/* A note that always applies, or a map that says `when`. */
static tn_status read_remark(const tn_reader *r, const tn_yaml *item, const tn_scope *scope,
                             tn_clause *clause)
{
    if (item->kind == TN_YAML_TEXT) {
        clause->note = item->text;
        return TN_OK;
    }
    TN_TRY(tn_read_keys(r, item, "when note avoid", "a remark"));
    TN_TRY(tn_read_text(r, item, "note", &clause->note));
    TN_TRY(tn_read_flag(r, item, "avoid", &clause->avoid));
    if (!clause->note)
        return tn_read_fail(r, item, "this needs a 'note' that tells the user what the matter is");
    const tn_yaml *condition = tn_yaml_get(item, "when");
    return condition ? tn_read_expr(r, condition, scope, true, &clause->condition) : TN_OK;
}

typedef tn_status (*clause_fn)(const tn_reader *, const tn_yaml *, const tn_scope *, tn_clause *);

static tn_status read_clauses(const tn_reader *r, const tn_yaml *list, clause_fn read, tn_row *row,
                              tn_clauses *clauses)
{
    tn_scope scope = {row->op, row->definitions};
    for (size_t i = 0; i < tn_item_count(list); i++) {
        tn_clause clause = {.evidence = row->op ? NULL : r->evidence};
        TN_TRY(read(r, tn_item(list, i), &scope, &clause));
        tn_clause *items = tn_arena_grow(r->arena, clauses->items, clauses->count, sizeof clause);
        if (!items)
            return tn_out_of_memory(r->err);
        items[clauses->count++] = clause;
        clauses->items = items;
        row->reads_position |= tn_expr_reads_position(clause.condition);
    }
    return TN_OK;
}

tn_status tn_read_conditions(const tn_reader *r, const tn_yaml *map, tn_row *row)
{
    tn_scope scope = {row->op, row->definitions ? row->definitions : r->target->definitions};
    TN_TRY(read_definitions(r, tn_yaml_get(map, "define"), &scope));
    row->definitions = scope.definitions;
    TN_TRY(read_clauses(r, tn_yaml_get(map, "require"), read_demand, row, &row->require));
    TN_TRY(read_clauses(r, tn_yaml_get(map, "allow"), read_demand, row, &row->allow));
    TN_TRY(read_clauses(r, tn_yaml_get(map, "uncertain"), read_remark, row, &row->doubts));
    return read_clauses(r, tn_yaml_get(map, "warn"), read_remark, row, &row->warnings);
}

tn_status tn_read_every_node(const tn_reader *r, const tn_yaml *section)
{
    TN_TRY(tn_read_keys(r, section, CONDITION_KEYS, "every_node"));
    return tn_read_conditions(r, section, &r->target->every_node);
}

/* "Relu: supported" is short for a map with only a level. */
static tn_status read_level_alone(const tn_reader *r, const tn_yaml *word, tn_row *row)
{
    const tn_yaml key = {.text = "level"}, *items[] = {&key, word};
    const tn_yaml map = {.kind = TN_YAML_MAP, .items = items, .count = 2};
    int level = TN_LEVEL_SUPPORTED;
    if (word->text[0])
        TN_TRY(tn_read_choice(r, &map, "level", TN_LEVEL_NAMES, &level));
    row->level = (tn_level)level;
    return TN_OK;
}

static tn_status read_row(const tn_reader *r, const tn_yaml *entry, tn_row *row)
{
    if (entry->kind == TN_YAML_TEXT)
        return read_level_alone(r, entry, row);
    TN_TRY(tn_read_keys(
        r, entry, "level opsets types note fix into batch_axis evidence " CONDITION_KEYS, row->op));
    TN_TRY(tn_read_opset_range(r, entry, "opsets", &row->first_opset, &row->last_opset));
    TN_TRY(tn_read_types(r, entry, "types", &row->types));
    TN_TRY(tn_read_text(r, entry, "note", &row->note));
    TN_TRY(tn_read_text(r, entry, "fix", &row->fix));
    TN_TRY(tn_read_text(r, entry, "into", &row->into));
    TN_TRY(tn_read_flag(r, entry, "batch_axis", &row->handles_batch));
    TN_TRY(tn_read_evidence(r, entry, &row->evidence));
    TN_TRY(tn_read_conditions(r, entry, row));

    bool has_conditions = row->require.count + row->allow.count > 0;
    int level = has_conditions ? TN_LEVEL_CONSTRAINED : TN_LEVEL_SUPPORTED;
    TN_TRY(tn_read_choice(r, entry, "level", TN_LEVEL_NAMES, &level));
    row->level = (tn_level)level;
    if (has_conditions && row->level >= TN_LEVEL_REJECTED)
        return tn_read_fail(r, entry, "conditions have no effect at this level; drop the level");
    return TN_OK;
}

/* One entry, or a list of them for different opsets. */
static tn_status read_rows(const tn_reader *r, const char *op, const tn_yaml *entries, tn_row **out)
{
    size_t count = entries->kind == TN_YAML_LIST ? entries->count : 1;
    if (count == 0)
        return tn_read_fail(r, entries, "%s has no entry; to take it out, write 'unlisted'", op);
    tn_row *rows = TN_NEW(r->arena, tn_row, count);
    if (!rows)
        return tn_out_of_memory(r->err);
    for (size_t i = 0; i < count; i++) {
        tn_row *row = &rows[i];
        *row = (tn_row){.op = op, .first_opset = 1, .last_opset = INT_MAX, .evidence = r->evidence};
        row->next = i + 1 < count ? row + 1 : NULL;
        TN_TRY(read_row(r, tn_item(entries, i), row));
        for (const tn_row *other = rows; other < row; other++)
            if (row->first_opset <= other->last_opset && other->first_opset <= row->last_opset)
                return tn_read_fail(r, tn_item(entries, i),
                                    "%s has an earlier entry for some of these opsets", op);
    }
    *out = rows;
    return TN_OK;
}

static tn_status add_operator(const tn_reader *r, const char *op, tn_row *rows)
{
    tn_target *target = r->target;
    bool is_added =
        tn_words_add(&target->operators, r->arena, op) && tn_map_put(&target->rows, op, rows);
    return is_added ? TN_OK : tn_out_of_memory(r->err);
}

/* A key names one operator, or several with commas between them. */
static tn_status read_key(const tn_reader *r, const tn_yaml *key, const tn_yaml *entries,
                          tn_map *seen)
{
    const char *at = key->text + strspn(key->text, ", ");
    if (key->kind != TN_YAML_TEXT || !*at)
        return tn_read_fail(r, key, "expected the name of an operator");
    for (; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ", "), offset = (size_t)(at - key->text);
        const char *op = tn_arena_string(r->arena, at, length);
        if (!op)
            return tn_out_of_memory(r->err);
        const tn_yaml *earlier = tn_map_get(seen, op);
        tn_status status =
            earlier ? tn_fail(r->err, TN_INVALID_MODEL,
                              "%s is a duplicate: line %zu lists it already", op, earlier->line + 1)
                    : tn_check_operator_name(op, r->err);
        TN_TRY(tn_document_locate(r->document, key, offset, status, r->err));
        if (!tn_map_put(seen, op, (void *)key))
            return tn_out_of_memory(r->err);
        /* Each name reads the entries again, so the file's size alone does not bound the work. */
        if (r->arena->held > r->memory_limit)
            return tn_read_fail(r, key, "the file's conditions take too much memory");
        tn_row *rows = NULL;
        TN_TRY(read_rows(r, op, entries, &rows));
        TN_TRY(add_operator(r, op + (*op == ':'), rows));
        at += length;
    }
    return TN_OK;
}

static tn_status read_map(const tn_reader *r, const tn_yaml *map, tn_map *seen)
{
    TN_TRY(tn_read_keys(r, map, NULL, "operators"));
    for (size_t i = 0; i < map->count; i += 2)
        TN_TRY(read_key(r, map->items[i], map->items[i + 1], seen));
    return TN_OK;
}

tn_status tn_read_operators(const tn_reader *r, const tn_yaml *section)
{
    static const tn_yaml supported = {.text = ""};
    tn_map seen = {.arena = r->arena};
    if (section->kind != TN_YAML_LIST)
        return read_map(r, section, &seen);
    for (size_t i = 0; i < section->count; i++) {
        const tn_yaml *item = section->items[i];
        TN_TRY(item->kind == TN_YAML_MAP ? read_map(r, item, &seen)
                                         : read_key(r, item, &supported, &seen));
    }
    return TN_OK;
}

const tn_row *tn_target_row(const tn_target *target, const char *op, int opset)
{
    const tn_row *row = tn_map_get(&target->rows, op);
    while (row && (opset < row->first_opset || opset > row->last_opset))
        row = row->next;
    return row;
}
