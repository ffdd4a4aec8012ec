/* Describing a model. */
#include "report/inspection.h"
#include "session/load.h"
#include "tools/report.h"

tn_status tn_inspect(const tn_source *model, const tn_options *options, tn_report **out,
                     tn_error *err)
{
    if (!out)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is nowhere to put the report");
    *out = NULL;
    bool as_json = false;
    tn_loaded loaded;
    TN_TRY(tn_options_allow(options, TN_LOAD_OPTIONS "format color", err));
    TN_TRY(tn_wants_json(options, &as_json, err));
    TN_TRY(tn_load(model, options, &loaded, err));
    tn_text text = {0};
    tn_status status = tn_write_inspection(loaded.module->graph, tn_format_name(loaded.format),
                                           loaded.package, as_json, &text, err);
    tn_module_free(loaded.module);
    return status == TN_OK ? tn_report_create(&text, true, out, err) : status;
}
