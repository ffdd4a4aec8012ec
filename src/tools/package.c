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
#include "package/package.h"
#include "report/target_table.h"
#include "session/graph_names.h"
#include "tools/compilation.h"

#define PACKAGE_OPTIONS TN_COMPILE_OPTIONS "sign compress allow-custom optimize"

/* The options that shape the result go into the manifest. Paths do not, so that the bytes do not
 * depend on where the files were. */
#define COMPILING_OPTIONS                                                                          \
    "shape dim inputs outputs overridable freeze null-as opset allow-approximate allow-custom "    \
    "optimize calibrate "                                                                          \
    "calibration keep-float min-snr"
#define RECORDED_OPTIONS COMPILING_OPTIONS " compress"

typedef struct packing {
    tn_compilation base;
    const tn_manifest *earlier; /* NULL unless the source is a package */
    tn_package_graph graphs[TN_PART_COUNT + 3];
    tn_package_spec spec;
    tn_package_info written;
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

static tn_status add_whole(packing *p, tn_error *err)
{
    tn_graph *graph = p->base.graph;
    if (p->base.calibrates) {
        TN_TRY(tn_compile_for_package(graph, err));
        TN_TRY(tn_compile_quantize(&p->base, (tn_calibration){.graph = graph}, err));
        TN_TRY(tn_compile_record_figures(&p->base, err));
        mark_as_quantized(p);
    }
    return add_compiled(p, TN_GRAPH_MODEL, graph, err);
}

static tn_status add_parts(packing *p, tn_error *err)
{
    TN_TRY(tn_compile_cut(&p->base, err));
    const tn_cut_part *parts = p->base.parts;
    tn_graph *int8_core = NULL;
    if (p->base.calibrates) {
        TN_TRY(tn_compile_quantize_core(&p->base, &int8_core, err));
        TN_TRY(tn_compile_record_figures(&p->base, err));
    }
    TN_TRY(add_compiled(p, TN_GRAPH_MODEL, p->base.graph, err));
    if (!parts[TN_CORE].graph) {
        tn_note(p->base.job.options,
                "no node runs on the accelerator; `tenon check --target %s` says why",
                tn_shell_word(tn_option_text(p->base.job.options, "target", "cpu")).text);
        return TN_OK;
    }
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
        if (parts[part].graph)
            TN_TRY(add_compiled(p, tn_part_name(part), tn_graph_clone(parts[part].graph), err));
    if (parts[TN_CORE].graph)
        add_graph(p, TN_GRAPH_CORE_FITTED, parts[TN_CORE].graph, parts[TN_CORE].opset);
    return int8_core ? add_compiled(p, TN_GRAPH_CORE_INT8, int8_core, err) : TN_OK;
}

static tn_status compile(packing *p, tn_error *err)
{
    const tn_target *target = p->base.request.target;
    TN_TRY(target->is_runtime ? tn_mlx_lower(p->base.graph, err)
                              : tn_compile_fit(&p->base, (tn_gates){0}, err));
    return target->fallback == TN_FALLBACK_SPLIT ? add_parts(p, err) : add_whole(p, err);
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
    size_t given = p->base.job.options ? p->base.job.options->count : 0, count = 0;
    tn_metadata *list = TN_NEW(&p->base.source.module->arena, tn_metadata, inherited + given);
    if (!list)
        return tn_out_of_memory(err);
    if (p->earlier)
        manifest->source_sha256 = p->earlier->source_sha256;
    else
        TN_TRY(hash_source(&p->base.source, &manifest->source_sha256, err));
    for (size_t i = 0; i < inherited; i++)
        if (strcmp(p->earlier->options[i].key, "compress") != 0)
            list[count++] = p->earlier->options[i];
    for (size_t i = 0; i < given; i++) {
        const tn_option *option = &p->base.job.options->items[i];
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
    for (size_t i = 0; p->base.job.options && i < p->base.job.options->count; i++)
        if (tn_word_index(COMPILING_OPTIONS, p->base.job.options->items[i].name) >= 0)
            return false;
    return p->earlier && !strcmp(tn_option_text(p->base.job.options, "target", p->earlier->target),
                                 p->earlier->target);
}

static tn_status check_what_is_lost(const packing *p, tn_error *err)
{
    const char *target = p->earlier->target;
    if (strcmp(target, "cpu") != 0 && !tn_option_text(p->base.job.options, "target", NULL))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "this package is for %s, and these options compile it again; say for what, "
                       "with --target %s or --target cpu",
                       target, tn_shell_word(target).text);
    if (tn_package_has_graph(p->base.source.package, TN_GRAPH_CORE_INT8) && !p->base.calibrates)
        tn_note(p->base.job.options,
                "the new package has no int8 pipe; --calibrate DATA makes one");
    return TN_OK;
}

/* ---- The whole job ---- */

static tn_status choose_content(packing *p, tn_error *err)
{
    if (only_seals_again(p)) {
        p->spec.manifest = *p->earlier;
        p->spec.copied = p->base.source.package;
        return TN_OK;
    }
    if (p->earlier)
        TN_TRY(check_what_is_lost(p, err));
    TN_TRY(tn_compile_aim(&p->base, err));
    p->spec.manifest = (tn_manifest){.version = TN_VERSION, .target = p->base.request.target->name};
    p->spec.graphs = p->graphs;
    if (p->earlier && tn_manifest_entry(p->earlier, TN_ENTRY_QUANTIZED))
        mark_as_quantized(p);
    return tn_compile_blame(&p->base, compile(p, err), err);
}

static tn_status package(void *state, tn_error *err)
{
    packing *p = state;
    const char *path = p->base.job.name;
    if (!path)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a package needs a path to be written to");
    TN_TRY(tn_option_bool(p->base.job.options, "compress", &p->spec.compress, err));
    TN_TRY(tn_compile_load(&p->base, err));
    p->earlier = p->base.source.package ? tn_package_manifest(p->base.source.package) : NULL;
    p->spec.key_path = tn_option_text(p->base.job.options, "sign", NULL);
    tn_arena *reader = &p->base.source.module->arena;
    if (p->spec.key_path)
        TN_TRY(tn_record_read(reader, p->spec.key_path, err));
    TN_TRY(choose_content(p, err));
    TN_TRY(record_provenance(p, err));
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin_after(reader, p->base.job.options, &files, err));
    return tn_outfiles_finish(files, tn_package_write(&p->spec, path, files, &p->written, err),
                              err);
}

static bool has_int8_pipe(const packing *p)
{
    return p->base.calibrates || tn_manifest_entry(&p->spec.manifest, TN_ENTRY_QUANTIZED) ||
           (p->spec.copied && tn_package_has_graph(p->spec.copied, TN_GRAPH_CORE_INT8));
}

/* NULL for a package that was only sealed again. */
static const tn_target *fitted_to(const packing *p)
{
    return p->base.request.target;
}

static void as_json(const void *state, tn_text *text)
{
    const packing *p = state;
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_package_v1");
    tn_json_string(&json, "path", p->base.job.name);
    if (fitted_to(p)) {
        tn_write_target_used(&json, fitted_to(p));
    } else {
        tn_json_string(&json, "target", p->spec.manifest.target);
        tn_json_string(&json, "variant", NULL);
    }
    tn_json_uint(&json, "bytes", p->written.size);
    tn_json_string(&json, "sha256", p->written.seal.text);
    tn_json_bool(&json, "quantized", has_int8_pipe(p));
    if (p->base.calibrates)
        tn_write_int8(&json, &p->base.int8);
    tn_json_bool(&json, "compressed", p->written.is_compressed);
    tn_json_bool(&json, "signed", p->written.is_signed);
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}

static void as_text(const void *state, tn_text *text)
{
    const packing *p = state;
    const tn_package_info *info = &p->written;
    tn_text_name(text, p->base.job.name);
    tn_text_add(text, ": ");
    tn_text_quantity(text, (double)info->size, "B");
    tn_text_add(text, ", for ");
    tn_text_name(text, fitted_to(p) ? fitted_to(p)->label : p->spec.manifest.target);
    tn_text_format(text, "%s%s%s, seal %.16s\n", has_int8_pipe(p) ? ", int8" : "",
                   info->is_compressed ? ", compressed" : "", info->is_signed ? ", signed" : "",
                   info->seal.text);
    if (p->base.fitted.plan)
        tn_write_basis(text, &p->base.fitted);
    if (p->base.calibrates)
        tn_print_int8(text, &p->base.int8);
}

const tn_tool tn_package_tool = {
    PACKAGE_OPTIONS, sizeof(packing), package, {{"text", as_text}, {"json", as_json}}};
