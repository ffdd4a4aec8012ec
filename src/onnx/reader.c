/* Reads an ONNX model: what it says around its graph, and then the graph. */
#include "onnx/reader.h"

#include <limits.h>
#include <string.h>

#include "onnx/outline.h"
#include "onnx/scope.h"

/* The module looks these up one by one, so a file must not choose how many there are. */
#define MOST_DOMAINS 4096
#define MOST_METADATA 16384

/* Models named their opsets from this version on. */
#define FIRST_IR_WITH_OPSETS 3

tn_string tn_plain_domain(tn_string domain)
{
    return domain.length == 0 || tn_bytes_are(domain, "ai.onnx") ? (tn_string){"", 0} : domain;
}

static tn_status add_opset(tn_reader *r, tn_opset opset, tn_map *opsets)
{
    if (r->module->opset_count >= MOST_DOMAINS)
        return tn_fail(r->err, TN_LIMIT, "the model imports more than the limit of %d domains",
                       MOST_DOMAINS);
    tn_opset *kept = tn_arena_copy(r->scratch, &opset, sizeof opset);
    if (!kept || !tn_map_put(opsets, opset.domain, kept))
        return tn_out_of_memory(r->err);
    /* The model's own imports come first, and a function only adds domains to them. */
    bool is_own = opsets == &r->opsets && !r->module->graph;
    if ((is_own || !tn_module_opset(r->module, opset.domain)) &&
        !tn_module_set_opset(r->module, opset.domain, opset.version))
        return tn_out_of_memory(r->err);
    return TN_OK;
}

tn_status tn_read_opsets(tn_reader *r, const tn_message *parent, int field, tn_map *opsets)
{
    tn_string bytes;
    TN_EACH_ITEM (bytes, parent, field) {
        tn_message import;
        const char *domain;
        TN_TRY(tn_message_parse(bytes, &tn_opset_schema, &import, r->err));
        TN_TRY(tn_copy_name(&r->module->arena, tn_plain_domain(import.fields[OPSET_DOMAIN].bytes),
                            &domain, r->err));
        int64_t version = (int64_t)import.fields[OPSET_VERSION].number;
        if (!domain[0] && version > TN_NEWEST_OPSET)
            return tn_fail(r->err, TN_UNSUPPORTED,
                           "the model uses opset %" PRId64 ", but the newest that tenon " TN_VERSION
                           " knows is %d; export it at an older opset, or upgrade tenon",
                           version, TN_NEWEST_OPSET);
        if (version < (domain[0] ? 0 : 1) || version > INT_MAX)
            return tn_fail(r->err, TN_INVALID_MODEL,
                           "the model imports domain '%s' at opset %" PRId64
                           ", but opsets count from 1",
                           domain, version);
        TN_TRY(add_opset(r, (tn_opset){domain, TN_MAX((int)version, 1)}, opsets));
    }
    return TN_OK;
}

/* Leaves `*out` alone for an empty field. False when out of memory. */
static bool keep_text(tn_module *module, const tn_field *field, const char **out)
{
    if (field->bytes.length == 0)
        return true;
    *out = tn_arena_string(&module->arena, field->bytes.bytes, field->bytes.length);
    return *out != NULL;
}

static tn_status read_metadata(tn_module *module, const tn_message *model, tn_error *err)
{
    const tn_field *fields = model->fields;
    module->ir_version = (int64_t)fields[MODEL_IR_VERSION].number;
    module->model_version = (int64_t)fields[MODEL_VERSION].number;
    if (!keep_text(module, &fields[MODEL_PRODUCER], &module->producer) ||
        !keep_text(module, &fields[MODEL_PRODUCER_VERSION], &module->producer_version) ||
        !keep_text(module, &fields[MODEL_DOMAIN], &module->domain) ||
        !keep_text(module, &fields[MODEL_DOC], &module->doc))
        return tn_out_of_memory(err);
    if (fields[MODEL_METADATA].count > MOST_METADATA)
        return tn_fail(err, TN_LIMIT, "the model has %zu metadata entries, but the limit is %d",
                       fields[MODEL_METADATA].count, MOST_METADATA);
    tn_string bytes;
    TN_EACH_ITEM (bytes, model, MODEL_METADATA) {
        tn_message entry;
        const char *key = "", *value = "";
        TN_TRY(tn_message_parse(bytes, &tn_entry_schema, &entry, err));
        if (!keep_text(module, &entry.fields[ENTRY_KEY], &key) ||
            !keep_text(module, &entry.fields[ENTRY_VALUE], &value) ||
            !tn_module_set_metadata(module, key, value))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

static tn_status parse_model(tn_string bytes, tn_message *model, tn_error *err)
{
    if (tn_message_parse(bytes, &tn_model_schema, model, err) != TN_OK)
        return tn_explain_unparsed(bytes, model->ends_early, err);
    size_t graphs = model->fields[MODEL_GRAPH].count;
    if (graphs > 1)
        return tn_fail(err, TN_INVALID_MODEL,
                       "the file has %zu graphs, as if models were joined end to end", graphs);
    if (graphs == 1)
        return TN_OK;
    tn_error_set(err, TN_INVALID_MODEL,
                 "the file has no ONNX graph: it is truncated, or in another format such as a "
                 "TensorFlow SavedModel or Core ML, which must be converted to ONNX first");
    return tn_explain_unparsed(bytes, false, err);
}

static tn_status read_model(tn_reader *r, tn_string bytes, tn_graph **out)
{
    tn_message model;
    TN_TRY(parse_model(bytes, &model, r->err));
    if (!r->module->graph)
        TN_TRY(read_metadata(r->module, &model, r->err));
    TN_TRY(tn_read_opsets(r, &model, MODEL_OPSET, &r->opsets));
    if (r->opsets.count == 0 && model.fields[MODEL_IR_VERSION].count > 0 &&
        model.fields[MODEL_IR_VERSION].number < FIRST_IR_WITH_OPSETS)
        TN_TRY(add_opset(r, (tn_opset){"", 1}, &r->opsets));
    tn_string function;
    TN_EACH_ITEM (function, &model, MODEL_FUNCTION)
        TN_TRY(tn_declare_function(r, function));

    tn_frame frame = {0};
    TN_TRY(tn_read_graph(r, model.fields[MODEL_GRAPH].bytes, NULL, &frame));
    *out = frame.graph;
    if (!r->module->graph)
        r->module->graph = frame.graph;
    return TN_OK;
}

static tn_status read_with(tn_decoder decoder, tn_string bytes, tn_graph **out, tn_error *err)
{
    tn_reader r = {.decoder = decoder, .module = decoder.module, .err = err};
    r.scratch = r.functions.arena = r.opsets.arena = &r.decoder.scratch;
    tn_status status = read_model(&r, bytes, out);
    tn_arena_free(r.scratch);
    return status;
}

tn_status tn_onnx_read(tn_module *module, const tn_file *file, const char *path, tn_error *err)
{
    tn_decoder decoder = {.module = module, .file = file, .path = path};
    TN_TRY(tn_fetch_outline(file, err));
    TN_TRY(read_with(decoder, (tn_string){file->bytes, file->size}, &module->graph, err));
    return tn_check_data_files(module, file, err);
}

tn_status tn_onnx_read_packaged(tn_module *module, tn_string bytes, const tn_weight_table *weights,
                                tn_graph **out, tn_error *err)
{
    return read_with((tn_decoder){.module = module, .weights = weights}, bytes, out, err);
}
