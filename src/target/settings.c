/* Reads the settings of a target file, or those of one of its variants. */
#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "target/reader.h"

/* ---- Definitions that all conditions share ---- */

typedef struct tn_shared_name {
    const char *name;
    const tn_document *document;
    const tn_yaml *value;
    struct tn_shared_name *next;
} tn_shared_name;

#define MOST_SHARED_NAMES 256

tn_status tn_gather_definitions(const tn_reader *r, const tn_yaml *layer)
{
    const tn_yaml *map = tn_yaml_get(layer, "define");
    if (!map)
        return TN_OK;
    TN_TRY(tn_read_keys(r, map, NULL, "define"));
    for (size_t i = 0; i < map->count; i += 2) {
        const char *name = map->items[i]->text;
        tn_shared_name **place = r->shared_names;
        for (int count = 1; *place && strcmp((*place)->name, name) != 0; place = &(*place)->next)
            if (++count > MOST_SHARED_NAMES)
                return tn_read_fail(r, map->items[i], "a target may define %d names at most",
                                    MOST_SHARED_NAMES);
        if (!*place && !(*place = TN_NEW(r->arena, tn_shared_name, 1)))
            return tn_out_of_memory(r->err);
        **place = (tn_shared_name){name, r->document, map->items[i + 1], (*place)->next};
    }
    return TN_OK;
}

tn_status tn_read_shared_definitions(const tn_reader *r)
{
    tn_reader at_source = *r;
    for (const tn_shared_name *each = *r->shared_names; each; each = each->next) {
        tn_scope scope = {.definitions = r->target->definitions};
        tn_definition *definition = TN_NEW(r->arena, tn_definition, 1);
        if (!definition)
            return tn_out_of_memory(r->err);
        *definition = (tn_definition){.name = each->name, .previous = scope.definitions};
        at_source.document = each->document;
        TN_TRY(tn_read_expr(&at_source, each->value, &scope, false, &definition->value));
        r->target->definitions = definition;
    }
    return TN_OK;
}

/* ---- Limits on the whole model ---- */

static tn_status read_size(const tn_reader *r, const tn_yaml *value, int64_t *out)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},     {"B", 1},        {"kB", 1e3},     {"MB", 1e6},
                 {"GB", 1e9}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
    size_t length = strspn(value->text, "0123456789.");
    const char *unit = value->text + length + strspn(value->text + length, " ");
    double number = 0;
    for (size_t i = 0; i < TN_COUNT(units); i++)
        if (!strcasecmp(unit, units[i].name) && tn_parse_double(value->text, length, &number) &&
            number * units[i].bytes >= 1 && number * units[i].bytes < 1e18) {
            *out = (int64_t)(number * units[i].bytes);
            return TN_OK;
        }
    return tn_read_fail(r, value, "expected a size such as 4096, 16 MiB or 2 GB");
}

static tn_status read_domains(const tn_reader *r, const tn_yaml *map)
{
    tn_model_limits *limits = &r->target->model;
    TN_TRY(tn_read_keys(r, map, NULL, "domains"));
    limits->domain_count = map->count / 2;
    if (!(limits->domains = TN_NEW(r->arena, tn_domain_range, limits->domain_count)))
        return tn_out_of_memory(r->err);
    for (size_t i = 0; i < limits->domain_count; i++) {
        tn_domain_range *range = &limits->domains[i];
        range->domain = map->items[2 * i]->text;
        if (!range->domain[0] || !strcmp(range->domain, "ai.onnx"))
            return tn_read_fail(r, map->items[2 * i], "give ONNX's own domain under 'opsets'");
        const tn_yaml pair = {.kind = TN_YAML_MAP, .items = map->items + 2 * i, .count = 2};
        TN_TRY(
            tn_read_opset_range(r, &pair, range->domain, &range->first_opset, &range->last_opset));
    }
    return TN_OK;
}

static tn_status read_model(const tn_reader *r, const tn_yaml *section)
{
    tn_model_limits *limits = &r->target->model;
    TN_TRY(
        tn_read_keys(r, section, "ir_version domains max_weights fixed_shapes require", "model"));
    TN_TRY(tn_read_count(r, section, "ir_version", &limits->ir_version));
    TN_TRY(tn_read_flag(r, section, "fixed_shapes", &limits->needs_fixed_shapes));
    const tn_yaml *size = tn_yaml_get(section, "max_weights");
    const tn_yaml *domains = tn_yaml_get(section, "domains");
    if (size)
        TN_TRY(read_size(r, size, &limits->weight_bytes));
    if (domains)
        TN_TRY(read_domains(r, domains));
    TN_TRY(tn_read_conditions(r, section, &limits->interface));
    if (limits->interface.reads_position)
        return tn_read_fail(r, section, "a condition on the model can use inputs and outputs");
    return TN_OK;
}

/* ---- The rest ---- */

static tn_status read_units(const tn_reader *r, const tn_yaml *section)
{
    tn_unit_rules *units = &r->target->units;
    if (!strcmp(section->text, "none")) {
        *units = (tn_unit_rules){0};
        return TN_OK;
    }
    units->are_used = true;
    TN_TRY(tn_read_keys(r, section, "types required", "quantized_units"));
    TN_TRY(tn_read_types(r, section, "types", &units->types));
    return tn_read_flag(r, section, "required", &units->are_required);
}

static tn_status read_host_operators(const tn_reader *r, const tn_yaml *section)
{
    tn_target *target = r->target;
    if (!strcmp(section->text, "any")) {
        target->host = NULL;
        return TN_OK;
    }
    if (!target->host) {
        if (!(target->host = TN_NEW(r->arena, tn_target, 1)))
            return tn_out_of_memory(r->err);
        *target->host = (tn_target){.has_batch_axis = true,
                                    .definitions = target->definitions,
                                    .rows = {.arena = r->arena}};
    }
    tn_reader of_host = *r;
    of_host.target = target->host;
    return tn_read_operators(&of_host, section);
}

static tn_status read_opsets(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    TN_TRY(tn_read_opset_range(r, root, "opsets", &target->first_opset, &target->last_opset));
    target->last_opset = TN_MIN(target->last_opset, TN_NEWEST_OPSET);
    if (target->first_opset > TN_NEWEST_OPSET || target->last_opset < TN_OLDEST_WRITTEN_OPSET)
        return tn_read_fail(r, tn_yaml_get(root, "opsets"),
                            "opsets must include one that tenon writes, from %d to %d",
                            TN_OLDEST_WRITTEN_OPSET, TN_NEWEST_OPSET);

    const tn_yaml *given = tn_yaml_get(root, "default_opset");
    int *chosen = &target->default_opset, last = *chosen;
    int least = TN_MAX(target->first_opset, TN_OLDEST_WRITTEN_OPSET);
    TN_TRY(tn_read_opset_range(r, root, "default_opset", chosen, &last));
    if (*chosen == last && *chosen >= least && *chosen <= target->last_opset)
        return TN_OK;
    *chosen = 0; /* that of a base whose opsets were others */
    return given ? tn_read_fail(r, given, "default_opset must be one number from %d to %d", least,
                                target->last_opset)
                 : TN_OK;
}

static tn_status read_quantization(const tn_reader *r, const tn_yaml *section)
{
    tn_quantization *scheme = &r->target->quantization;
    scheme->is_used = strcmp(section->text, "none") != 0;
    if (!scheme->is_used)
        return TN_OK;
    TN_TRY(
        tn_read_keys(r, section, "activations weights schemes fuses_activations", "quantization"));
    TN_TRY(tn_read_flag(r, section, "fuses_activations", &scheme->fuses_activations));
    const tn_yaml *names = tn_yaml_get(section, "schemes");
    if (names) {
        TN_TRY(tn_read_keys(r, names, TN_RANGE_METHODS, "schemes"));
        TN_TRY(tn_read_text(r, names, "minmax", &scheme->scheme_names[TN_RANGE_MINMAX]));
        TN_TRY(tn_read_text(r, names, "histogram", &scheme->scheme_names[TN_RANGE_HISTOGRAM]));
        TN_TRY(tn_read_text(r, names, "hybrid", &scheme->scheme_names[TN_RANGE_HYBRID]));
    }
    int method = (int)scheme->activations, per_channel = scheme->weights_per_channel;
    TN_TRY(tn_read_choice(r, section, "activations", "minmax histogram", &method));
    TN_TRY(tn_read_choice(r, section, "weights", "per_tensor per_channel", &per_channel));
    scheme->activations = (tn_range_method)method;
    scheme->weights_per_channel = per_channel;
    return TN_OK;
}

static tn_status read_placement(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    int fallback = (int)target->fallback, is_accelerator = target->is_accelerator;
    TN_TRY(tn_read_choice(r, root, "fallback", "none node split", &fallback));
    TN_TRY(tn_read_choice(r, root, "runs_on", "host accelerator", &is_accelerator));
    target->fallback = (tn_fallback)fallback;
    target->is_accelerator = is_accelerator;
    if (!is_accelerator && fallback != TN_FALLBACK_NONE) {
        const tn_yaml *place = tn_yaml_get(root, "fallback");
        return tn_read_fail(r, place ? place : root,
                            "a target that runs on the host has nothing to fall back to");
    }
    TN_TRY(tn_read_count(r, root, "max_partitions", &target->most_partitions));
    const tn_yaml *limit = tn_yaml_get(root, "max_partitions");
    const tn_yaml *host = tn_yaml_get(root, "host_operators");
    if (limit && fallback != TN_FALLBACK_NODE)
        return tn_read_fail(r, limit, "max_partitions needs 'fallback: node'");
    if (host && fallback == TN_FALLBACK_NONE)
        return tn_read_fail(r, host, "host_operators needs 'fallback: node' or 'fallback: split'");
    return TN_OK;
}

static tn_status read_settings(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    int is_channels_last = target->is_channels_last;
    TN_TRY(tn_read_choice(r, root, "layout", "channels_first channels_last", &is_channels_last));
    target->is_channels_last = is_channels_last;
    TN_TRY(tn_read_flag(r, root, "batch_axis", &target->has_batch_axis));
    TN_TRY(tn_read_evidence(r, root, &target->evidence));
    TN_TRY(tn_read_text(r, root, "title", &target->title));
    TN_TRY(tn_read_text(r, root, "source", &target->source));
    TN_TRY(tn_read_text(r, root, "unlisted_fix", &target->unlisted_fix));
    TN_TRY(tn_read_words(r, root, "notes", &target->notes));
    TN_TRY(tn_read_words(r, root, "always_write", &target->always_write));
    TN_TRY(tn_read_flag(r, root, "fixed_shapes", &target->needs_fixed_shapes));
    TN_TRY(tn_read_flag(r, root, "folds_constants", &target->folds_constants));
    TN_TRY(tn_read_flag(r, root, "kernels", &target->is_runtime));
    TN_TRY(tn_read_types(r, root, "types", &target->types));
    TN_TRY(read_opsets(r, root));
    return read_placement(r, root);
}

static tn_status read_sections(const tn_reader *r, const tn_yaml *root)
{
    static const struct {
        const char *key;
        tn_status (*read)(const tn_reader *, const tn_yaml *);
    } sections[] = {{"quantization", read_quantization},
                    {"quantized_units", read_units},
                    {"model", read_model},
                    {"host_operators", read_host_operators},
                    {"every_node", tn_read_every_node},
                    {"operators", tn_read_operators},
                    {"patterns", tn_read_patterns}};
    for (size_t i = 0; i < TN_COUNT(sections); i++) {
        const tn_yaml *section = tn_yaml_get(root, sections[i].key);
        if (tn_item_count(section) > 0)
            TN_TRY(sections[i].read(r, section));
    }
    return TN_OK;
}

tn_status tn_read_layer(const tn_reader *r, const tn_yaml *layer)
{
    TN_TRY(read_settings(r, layer));
    return read_sections(r, layer);
}
