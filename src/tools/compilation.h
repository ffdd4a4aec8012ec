/* The steps from a source to fitted, cut and quantized graphs. convert, split, package and compare
 * each take those that they need, in this order. */
#pragma once

#include "report/check.h"
#include "report/int8.h"
#include "tools/job.h"

#define TN_COMPILE_OPTIONS TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS "min-snr "

typedef struct tn_compilation {
    tn_job job;
    tn_loaded source; /* its module owns all that follows */
    tn_graph *graph;  /* the source's, which is fitted in place */
    tn_plan_request request;
    bool calibrates;
    tn_check_result fitted; /* its plan is NULL until the graph is fitted */
    tn_cut_part *parts;     /* NULL until it is cut; the odd ones are the accelerator's */
    int part_count;
    tn_scales scales; /* these two once it is quantized */
    tn_int8_outcome int8;
} tn_compilation;

/* Loads the source of a job that writes it to `job.name`. */
tn_status tn_compile_load(tn_compilation *c, tn_error *err);
/* Reads the target and how to fit to it. */
tn_status tn_compile_aim(tn_compilation *c, tn_error *err);
/* TN_UNSUPPORTED, naming every offender, unless the model fits. */
tn_status tn_compile_fit(tn_compilation *c, tn_gates gates, tn_error *err);
tn_status tn_compile_cut(tn_compilation *c, tn_error *err);

/* Of a graph that was cut, it gives a copy of the core to quantize. */
tn_status tn_compile_copy_core(const tn_compilation *c, tn_graph **out, tn_error *err);
/* Makes `calibration.graph` int8: that copy, or else the whole graph or a copy of it. The caller
 * may also set the samples, and what else it wants back. Unless it asks for a ranking, a result
 * below the floor is TN_UNSUPPORTED. */
tn_status tn_compile_quantize(tn_compilation *c, tn_calibration calibration, tn_error *err);

/* Gives an int8 copy of the core, and the float core the same exact rewrites. */
tn_status tn_compile_quantize_core(tn_compilation *c, tn_graph **out, tn_error *err);
/* Puts what quantizing cost into the model's metadata. */
tn_status tn_compile_record_figures(const tn_compilation *c, tn_error *err);

/* Gives `status`, with the source's name before the message of a failure. */
tn_status tn_compile_blame(const tn_compilation *c, tn_status status, tn_error *err);
