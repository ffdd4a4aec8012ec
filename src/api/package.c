/* Compiling a model and sealing it. */
#include <string.h>

#include "api/graph_names.h"
#include "api/load.h"
#include "api/quantize.h"
#include "api/report.h"
#include "base/json_writer.h"
#include "compile/compile.h"
#include "compile/lower_mlx.h"
#include "compile/plan.h"
#include "package/package.h"
#include "runtime/fusion/fusion.h"

#define PACKAGE_OPTIONS                                                                            \
    TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS                                            \
        "sign compress allow-custom optimize format color"

/* The options that shape the result go into the manifest. Paths do not, so that the bytes do not
 * depend on where the files were. */
#define RECORDED_OPTIONS                                                                           \
    "shape dim inputs outputs null-as opset allow-approximate allow-custom optimize compress "     \
    "calibrate calibration keep-float"

typedef struct packing {
    tn_loaded loaded;
    const tn_options *options;
    tn_plan_request request;
    bool calibrates;
    tn_package_graph graphs[TN_PART_COUNT + 3];
    tn_metadata entries[1];
    tn_package_spec spec;
} packing;

static void add_graph(packing *p, const char *name, tn_graph *graph, int opset)
{
    tn_choose_weight_layouts(graph);
    p->graphs[p->spec.graph_count++] = (tn_package_graph){name, graph, opset};
}

static tn_status add_compiled(packing *p, const char *name, tn_graph *graph, tn_error *err)
{
    if (!graph)
        return tn_out_of_memory(err);
    TN_TRY(tn_compile_for_cpu(graph, err));
    add_graph(p, name, graph, TN_NEWEST_OPSET);
    return TN_OK;
}

static tn_status add_whole(packing *p, tn_graph *graph, tn_error *err)
{
    if (p->calibrates) {
        tn_calibration job = {.whole = graph, .graph = graph, .target = p->request.target};
        TN_TRY(tn_compile_for_cpu(graph, err));
        TN_TRY(tn_calibrate_and_quantize(&job, NULL, err));
        p->entries[p->spec.manifest.entry_count++] = (tn_metadata){TN_ENTRY_QUANTIZED, "true"};
    }
    return add_compiled(p, TN_GRAPH_MODEL, graph, err);
}

static tn_status add_parts(packing *p, const tn_plan *plan, tn_error *err)
{
    tn_parts parts;
    TN_TRY(tn_plan_cut(plan, &parts, err));
    tn_graph *core = parts.graphs[TN_CORE];
    TN_TRY(add_compiled(p, TN_GRAPH_MODEL, plan->graph, err));
    if (!core && p->calibrates)
        return tn_fail(err, TN_UNSUPPORTED,
                       "no node runs on the accelerator, so there is no core to quantize; "
                       "`tenon check --target %s` says why",
                       p->request.target->name);
    if (!core) {
        tn_note(p->options, "no node runs on the accelerator; `tenon check --target %s` says why",
                p->request.target->name);
        return TN_OK;
    }
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
        if (parts.graphs[part])
            TN_TRY(add_compiled(p, tn_part_name(part), tn_graph_clone(parts.graphs[part]), err));
    add_graph(p, TN_GRAPH_CORE_FITTED, core, parts.opsets[TN_CORE]);
    if (!p->calibrates)
        return TN_OK;

    tn_calibration job = {plan->graph, parts.graphs[TN_PREAMBLE], tn_graph_clone(core),
                          p->request.target, 0};
    if (!job.graph)
        return tn_out_of_memory(err);
    TN_TRY(tn_calibrate_and_quantize(&job, NULL, err));
    return add_compiled(p, TN_GRAPH_CORE_INT8, job.graph, err);
}

static tn_status compile(packing *p, tn_error *err)
{
    tn_graph *graph = p->loaded.module->graph;
    if (p->request.target->is_runtime) {
        TN_TRY(tn_mlx_lower(graph, err));
        return add_whole(p, graph, err);
    }
    tn_plan *plan;
    TN_TRY(tn_plan_create(graph, &p->request, &plan, err));
    TN_TRY(tn_plan_require_fit(plan, p->options, err));
    return p->request.target->fallback == TN_FALLBACK_SPLIT ? add_parts(p, plan, err)
                                                            : add_whole(p, plan->graph, err);
}

static tn_status record_options(packing *p, tn_error *err)
{
    tn_arena *arena = &p->loaded.module->arena;
    tn_metadata *list = TN_NEW(arena, tn_metadata, p->options ? p->options->count : 0);
    if (!list)
        return tn_out_of_memory(err);
    p->spec.manifest.options = list;
    for (size_t i = 0; p->options && i < p->options->count; i++) {
        const tn_option *option = &p->options->items[i];
        if (tn_word_index(RECORDED_OPTIONS, option->name) >= 0)
            list[p->spec.manifest.option_count++] = (tn_metadata){option->name, option->value};
    }
    return TN_OK;
}

static tn_status write_package(packing *p, const char *path, tn_package_info *info, tn_error *err)
{
    TN_TRY(tn_plan_request_read(&p->loaded.module->arena, p->options, &p->request, err));
    tn_status status = compile(p, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "%s", p->loaded.label);

    /* Sealing a package again, to sign or compress it, keeps the first source's hash. */
    const tn_manifest *earlier = p->loaded.package ? tn_package_manifest(p->loaded.package) : NULL;
    tn_digest_text source = {0};
    if (!earlier)
        source = tn_digest_hex(tn_sha256_file(&p->loaded.file));
    else if (tn_manifest_entry(earlier, TN_ENTRY_QUANTIZED) && !p->calibrates)
        p->entries[p->spec.manifest.entry_count++] = (tn_metadata){TN_ENTRY_QUANTIZED, "true"};
    TN_TRY(record_options(p, err));
    p->spec.manifest.source_sha256 = earlier ? earlier->source_sha256 : source.text;
    p->spec.manifest.version = TN_VERSION;
    p->spec.manifest.target = p->request.target->name;
    p->spec.manifest.entries = p->entries;
    p->spec.graphs = p->graphs;
    p->spec.key_path = tn_option_text(p->options, "sign", NULL);
    if (earlier && tn_package_has_graph(p->loaded.package, "core") && p->request.target->is_runtime)
        tn_note(p->options, "the new package is for cpu, without the partition for %s",
                earlier->target);
    status = tn_package_write(&p->spec, path, info, err);
    p->spec.manifest.source_sha256 = NULL;
    return status;
}

static void describe(const packing *p, const char *path, const tn_package_info *info, bool as_json,
                     tn_text *text)
{
    const char *target = p->request.target->name;
    if (as_json) {
        tn_json json = {.text = text};
        tn_json_object(&json, NULL);
        tn_json_string(&json, "format", "tenon_package_v1");
        tn_json_string(&json, "path", path);
        tn_json_string(&json, "target", target);
        tn_json_uint(&json, "bytes", info->size);
        tn_json_string(&json, "sha256", info->seal.text);
        tn_json_bool(&json, "quantized", p->calibrates);
        tn_json_bool(&json, "compressed", info->is_compressed);
        tn_json_bool(&json, "signed", info->is_signed);
        tn_json_end_object(&json);
    } else {
        tn_text_name(text, path);
        tn_text_add(text, ": ");
        tn_text_quantity(text, (double)info->size, "B");
        tn_text_add(text, ", for ");
        tn_text_name(text, target);
        tn_text_format(text, "%s%s%s, seal %.16s", p->calibrates ? ", int8" : "",
                       info->is_compressed ? ", compressed" : "", info->is_signed ? ", signed" : "",
                       info->seal.text);
    }
    tn_text_add(text, "\n");
}

tn_status tn_package(const tn_source *model, const char *path, const tn_options *options,
                     tn_report **out, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (out)
        *out = NULL;
    if (!path)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a package needs a path to be written to");
    packing p = {.options = options};
    bool as_json = false;
    TN_TRY(tn_options_allow(options, PACKAGE_OPTIONS, err));
    TN_TRY(tn_wants_json(options, &as_json, err));
    TN_TRY(tn_option_bool(options, "compress", &p.spec.compress, err));
    TN_TRY(tn_wants_calibration(options, &p.calibrates, err));
    TN_TRY(tn_load(model, options, &p.loaded, err));

    p.loaded.module->output_path = path;
    tn_package_info info;
    tn_text text = {0};
    tn_status status = write_package(&p, path, &info, err);
    if (status == TN_OK)
        describe(&p, path, &info, as_json, &text);
    tn_module_free(p.loaded.module);
    return status == TN_OK ? tn_report_create(&text, true, out, err) : status;
}
