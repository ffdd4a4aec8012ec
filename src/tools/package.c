/* Compiling a model and sealing it. */
#include <stdlib.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/outfile.h"
#include "base/reads.h"
#include "base/shell.h"
#include "cpu/back_end.h"
#include "fit/for_cpu.h"
#include "fit/lower_mlx.h"
#include "fit/plan.h"
#include "package/package.h"
#include "quantize/calibrate.h"
#include "session/defaults.h"
#include "session/graph_names.h"
#include "session/load.h"
#include "tools/report.h"

#define PACKAGE_OPTIONS                                                                            \
    TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS                                            \
        "sign compress allow-custom optimize format color"

/* The options that shape the result go into the manifest. Paths do not, so that the bytes do not
 * depend on where the files were. */
#define COMPILING_OPTIONS                                                                          \
    "shape dim inputs outputs overridable freeze null-as opset allow-approximate allow-custom "    \
    "optimize calibrate "                                                                          \
    "calibration keep-float"
#define RECORDED_OPTIONS COMPILING_OPTIONS " compress"

typedef struct packing {
    tn_loaded loaded;
    const tn_manifest *earlier; /* NULL unless the source is a package */
    const tn_options *options;
    tn_plan_request request;
    bool calibrates;
    tn_package_graph graphs[TN_PART_COUNT + 3];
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
    TN_TRY(tn_compile_for_package(graph, err));
    add_graph(p, name, graph, TN_NEWEST_OPSET);
    return TN_OK;
}

static void mark_as_quantized(packing *p)
{
    static const tn_metadata quantized = {TN_ENTRY_QUANTIZED, "true"};
    p->spec.manifest.entries = &quantized;
    p->spec.manifest.entry_count = 1;
}

static tn_status add_whole(packing *p, tn_graph *graph, const tn_plan *plan, tn_error *err)
{
    if (p->calibrates) {
        tn_calibration job = {
            .whole = graph, .graph = graph, .target = p->request.target, .plan = plan};
        TN_TRY(tn_compile_for_package(graph, err));
        TN_TRY(tn_calibrate_and_quantize(&job, NULL, err));
        mark_as_quantized(p);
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
                       tn_shell_word(tn_option_text(p->options, "target", "cpu")).text);
    if (!core) {
        tn_note(p->options, "no node runs on the accelerator; `tenon check --target %s` says why",
                tn_shell_word(tn_option_text(p->options, "target", "cpu")).text);
        return TN_OK;
    }
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
        if (parts.graphs[part])
            TN_TRY(add_compiled(p, tn_part_name(part), tn_graph_clone(parts.graphs[part]), err));
    add_graph(p, TN_GRAPH_CORE_FITTED, core, parts.opsets[TN_CORE]);
    if (!p->calibrates)
        return TN_OK;

    tn_calibration job = {plan->graph, parts.graphs[TN_PREAMBLE], tn_graph_clone(core),
                          .target = p->request.target};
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
        return add_whole(p, graph, NULL, err);
    }
    tn_plan *plan;
    TN_TRY(tn_plan_create(graph, &p->request, &plan, err));
    TN_TRY(tn_plan_require_fit(plan, p->options, err));
    return p->request.target->fallback == TN_FALLBACK_SPLIT ? add_parts(p, plan, err)
                                                            : add_whole(p, plan->graph, plan, err);
}

/* ---- Provenance ---- */

static int by_location(const void *left, const void *right)
{
    return strcmp(((const tn_data_file *)left)->location, ((const tn_data_file *)right)->location);
}

/* As `cat MODEL DATA... | sha256sum` gives it. */
static tn_status hash_source(const tn_loaded *loaded, const char **out, tn_error *err)
{
    tn_module *module = loaded->module;
    tn_hasher hasher;
    tn_hasher_start(&hasher);
    TN_TRY(tn_hasher_add_file(&hasher, &loaded->file, err));
    if (module->data_file_count > 1)
        qsort(module->data_files, module->data_file_count, sizeof(tn_data_file), by_location);
    for (size_t i = 0; i < module->data_file_count; i++)
        TN_TRY(tn_hasher_add_file(&hasher, &module->data_files[i].file, err));
    *out = tn_arena_format(&module->arena, "%s", tn_digest_hex(tn_hasher_finish(&hasher)).text);
    return *out ? TN_OK : tn_out_of_memory(err);
}

/* A package made from another keeps the first source's hash, and the options that led to it. */
static tn_status record_provenance(packing *p, tn_error *err)
{
    tn_manifest *manifest = &p->spec.manifest;
    size_t inherited = p->earlier ? p->earlier->option_count : 0;
    size_t given = p->options ? p->options->count : 0, count = 0;
    tn_metadata *list = TN_NEW(&p->loaded.module->arena, tn_metadata, inherited + given);
    if (!list)
        return tn_out_of_memory(err);
    if (p->earlier)
        manifest->source_sha256 = p->earlier->source_sha256;
    else
        TN_TRY(hash_source(&p->loaded, &manifest->source_sha256, err));
    for (size_t i = 0; i < inherited; i++)
        if (strcmp(p->earlier->options[i].key, "compress") != 0)
            list[count++] = p->earlier->options[i];
    for (size_t i = 0; i < given; i++) {
        const tn_option *option = &p->options->items[i];
        if (tn_word_index(RECORDED_OPTIONS, option->name) >= 0)
            list[count++] = (tn_metadata){option->name, option->value};
    }
    manifest->options = list;
    manifest->option_count = count;
    return TN_OK;
}

/* ---- A package as the source ---- */

/* Signing or compressing a package must not change what it computes. */
static bool only_seals_again(const packing *p)
{
    for (size_t i = 0; p->options && i < p->options->count; i++)
        if (tn_word_index(COMPILING_OPTIONS, p->options->items[i].name) >= 0)
            return false;
    return p->earlier &&
           !strcmp(tn_option_text(p->options, "target", p->earlier->target), p->earlier->target);
}

static tn_status check_what_is_lost(const packing *p, tn_error *err)
{
    const char *target = p->earlier->target;
    if (strcmp(target, "cpu") != 0 && !tn_option_text(p->options, "target", NULL))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "this package is for %s, and these options compile it again; say for what, "
                       "with --target %s or --target cpu",
                       target, tn_shell_word(target).text);
    if (tn_package_has_graph(p->loaded.package, TN_GRAPH_CORE_INT8) && !p->calibrates)
        tn_note(p->options, "the new package has no int8 pipe; --calibrate DATA makes one");
    return TN_OK;
}

/* ---- The whole job ---- */

static tn_status choose_content(packing *p, tn_error *err)
{
    if (only_seals_again(p)) {
        p->spec.manifest = *p->earlier;
        p->spec.copied = p->loaded.package;
        return TN_OK;
    }
    if (p->earlier)
        TN_TRY(check_what_is_lost(p, err));
    TN_TRY(tn_plan_request_read(&p->loaded.module->arena, p->options, &p->request, err));
    p->spec.manifest = (tn_manifest){.version = TN_VERSION, .target = p->request.target->name};
    p->spec.graphs = p->graphs;
    if (p->earlier && tn_manifest_entry(p->earlier, TN_ENTRY_QUANTIZED))
        mark_as_quantized(p);
    tn_status status = compile(p, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "%s", p->loaded.label);
}

static tn_status write_package(packing *p, const char *path, tn_package_info *info, tn_error *err)
{
    p->earlier = p->loaded.package ? tn_package_manifest(p->loaded.package) : NULL;
    p->spec.key_path = tn_option_text(p->options, "sign", NULL);
    tn_arena *reader = &p->loaded.module->arena;
    if (p->spec.key_path)
        TN_TRY(tn_record_read(reader, p->spec.key_path, err));
    TN_TRY(choose_content(p, err));
    TN_TRY(record_provenance(p, err));
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin_after(reader, p->options, &files, err));
    return tn_outfiles_finish(files, tn_package_write(&p->spec, path, files, info, err), err);
}

static bool has_int8_pipe(const packing *p)
{
    return p->calibrates || tn_manifest_entry(&p->spec.manifest, TN_ENTRY_QUANTIZED) ||
           (p->spec.copied && tn_package_has_graph(p->spec.copied, TN_GRAPH_CORE_INT8));
}

static void describe(const packing *p, const char *path, const tn_package_info *info, bool as_json,
                     tn_text *text)
{
    const char *target = p->spec.manifest.target;
    const tn_target *fitted_to =
        p->request.target && !strcmp(p->request.target->name, target) ? p->request.target : NULL;
    if (as_json) {
        tn_json json = {.text = text};
        tn_json_object(&json, NULL);
        tn_json_string(&json, "format", "tenon_package_v1");
        tn_json_string(&json, "path", path);
        tn_json_string(&json, "target", target);
        tn_json_string(&json, "variant", fitted_to ? fitted_to->variant : NULL);
        tn_json_uint(&json, "bytes", info->size);
        tn_json_string(&json, "sha256", info->seal.text);
        tn_json_bool(&json, "quantized", has_int8_pipe(p));
        tn_json_bool(&json, "compressed", info->is_compressed);
        tn_json_bool(&json, "signed", info->is_signed);
        tn_json_end_object(&json);
    } else {
        tn_text_name(text, path);
        tn_text_add(text, ": ");
        tn_text_quantity(text, (double)info->size, "B");
        tn_text_add(text, ", for ");
        tn_text_name(text, fitted_to ? fitted_to->label : target);
        tn_text_format(text, "%s%s%s, seal %.16s", has_int8_pipe(p) ? ", int8" : "",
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
    tn_note_frozen_inputs(p.loaded.module->graph, options);

    p.loaded.module->output_path = path;
    tn_package_info info;
    tn_text text = {0};
    tn_status status = write_package(&p, path, &info, err);
    if (status == TN_OK)
        describe(&p, path, &info, as_json, &text);
    tn_module_free(p.loaded.module);
    return status == TN_OK ? tn_report_create(&text, true, out, err) : status;
}
