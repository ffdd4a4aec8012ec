/* One call of a tool. The tool works once and keeps what it found; each format is a view of that.
 */
#pragma once

#include "base/text.h"
#include "session/load.h"

#define TN_MOST_VIEWS 8

/* The first member of each tool's own state. */
typedef struct tn_job {
    const tn_options *options;
    const tn_source *sources;
    size_t source_count;
    const char *name; /* where to write, or the target to list; may be NULL */

    const struct tn_tool *tool;
    bool wanted[TN_MOST_VIEWS], color;
    int view_count;  /* that are wanted */
    tn_arena arena;  /* lasts until the views are written */
    tn_text product; /* if not empty, it takes the place of the main view */
    bool failed;     /* the answer is no */
} tn_job;

typedef struct tn_view {
    const char *format;
    void (*write)(const void *state, tn_text *out);
} tn_view;

typedef struct tn_tool {
    const char *options; /* that it knows, beside those that choose the views */
    size_t state_size;
    tn_status (*run)(void *state, tn_error *err); /* `err` is never NULL */
    tn_view views[TN_MOST_VIEWS];                 /* the first is the default */
} tn_tool;

struct tn_report {
    const tn_tool *tool; /* NULL for bytes that are no tool's */
    tn_text texts[TN_MOST_VIEWS];
    bool has[TN_MOST_VIEWS], passed;
    int main;
};

extern const tn_tool tn_check_tool, tn_compare_tool, tn_convert_tool, tn_inspect_tool,
    tn_package_tool, tn_split_tool, tn_targets_tool, tn_verify_tool;

/* Runs the tool on the first four members of `job`, and writes the views that the options ask for.
 * `out` and `err` may be NULL. */
tn_status tn_run_tool(const tn_tool *tool, tn_job job, tn_report **out, tn_error *err);

/* The place of the format among the tool's views, or -1. */
int tn_find_view(const tn_tool *tool, const char *format);
bool tn_job_wants(const tn_job *job, const char *format);

/* Has the module freed when the job ends, or at once on failure. */
tn_status tn_job_keep(tn_job *job, tn_module *module, tn_error *err);
/* Loads one of the job's sources, which then lasts as long as the job. */
tn_status tn_job_load(tn_job *job, size_t index, tn_loaded *out, tn_error *err);
