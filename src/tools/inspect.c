/* Describing a model. */
#include "report/inspection.h"
#include "tools/job.h"

typedef struct inspector {
    tn_job job;
    const tn_census *census;
} inspector;

static tn_status inspect(void *state, tn_error *err)
{
    inspector *i = state;
    tn_loaded loaded;
    TN_TRY(tn_job_load(&i->job, 0, &loaded, err));
    return tn_take_census(&loaded, &i->census, err);
}

static void as_text(const void *state, tn_text *out)
{
    tn_write_census_text(out, ((const inspector *)state)->census);
}

static void as_json(const void *state, tn_text *out)
{
    tn_write_census_json(out, ((const inspector *)state)->census);
}

const tn_tool tn_inspect_tool = {
    TN_LOAD_OPTIONS, sizeof(inspector), inspect, {{"text", as_text}, {"json", as_json}}};
