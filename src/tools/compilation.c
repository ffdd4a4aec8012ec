/* The steps from a source to fitted, cut and quantized graphs. */
#include "tools/compilation.h"

#include "base/shell.h"
#include "session/defaults.h"

tn_status tn_compile_load(tn_compilation *c, tn_error *err)
{
    TN_TRY(tn_wants_calibration(c->job.options, &c->calibrates, err));
    TN_TRY(tn_job_load(&c->job, 0, &c->source, err));
    c->source.module->output_path = c->job.name;
    c->graph = c->source.module->graph;
    tn_note_frozen_inputs(c->graph, c->job.options);
    return TN_OK;
}

tn_status tn_compile_aim(tn_compilation *c, tn_error *err)
{
    const tn_target *target;
    const char *name = tn_option_text(c->job.options, "target", "cpu");
    TN_TRY(tn_target_load(&c->source.module->arena, name, &target, err));
    return tn_plan_request_for(target, c->job.options, &c->request, err);
}

tn_status tn_compile_fit(tn_compilation *c, tn_gates gates, tn_error *err)
{
    tn_plan *plan;
    TN_TRY(tn_plan_create(c->graph, &c->request, &plan, err));
    TN_TRY(tn_plan_require_fit(plan, c->job.options, err));
    return tn_summarize_plan(c->source.label, plan, gates, &c->fitted, err);
}

tn_status tn_compile_cut(tn_compilation *c, tn_error *err)
{
    return tn_plan_cut(c->fitted.plan, &c->parts, &c->part_count, err);
}

tn_status tn_compile_copy_core(const tn_compilation *c, tn_graph **out, tn_error *err)
{
    if (!c->parts[TN_CORE].graph)
        return tn_fail(err, TN_UNSUPPORTED,
                       "no node runs on the accelerator, so there is no core to quantize; "
                       "`tenon check --target %s` says why",
                       tn_shell_word(tn_option_text(c->job.options, "target", "cpu")).text);
    return (*out = tn_graph_clone(c->parts[TN_CORE].graph)) ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_compile_quantize(tn_compilation *c, tn_calibration calibration, tn_error *err)
{
    calibration.whole = c->graph;
    calibration.target = c->request.target;
    calibration.preamble = c->parts ? c->parts[TN_PREAMBLE].graph : NULL;
    calibration.plan = c->parts ? NULL : c->fitted.plan;
    calibration.floor_db = TN_DEFAULT_FLOOR_DB;
    if (!calibration.ranks)
        TN_TRY(
            tn_option_number(c->job.options, "min-snr", -1000, 1000, &calibration.floor_db, err));
    TN_TRY(tn_calibrate_and_quantize(&calibration, &c->scales, &c->int8, err));
    return calibration.ranks ? TN_OK : tn_require_floor(&c->int8, err);
}

tn_status tn_compile_quantize_core(tn_compilation *c, tn_graph **out, tn_error *err)
{
    TN_TRY(tn_compile_copy_core(c, out, err));
    return tn_compile_quantize(
        c, (tn_calibration){.graph = *out, .balanced = &c->parts[TN_CORE].graph}, err);
}

tn_status tn_compile_record_figures(const tn_compilation *c, tn_error *err)
{
    tn_module *module = c->source.module;
    tn_text text = {0};
    tn_print_int8_figures(&text, &c->int8);
    const char *figures = tn_arena_format(&module->arena, "%s", tn_text_string(&text));
    bool is_kept = figures && !text.failed && tn_module_set_metadata(module, "tenon.int8", figures);
    tn_text_free(&text);
    return is_kept ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_compile_blame(const tn_compilation *c, tn_status status, tn_error *err)
{
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "%s", c->source.label);
}
