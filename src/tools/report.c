/* Handing a tool's text to the caller. */
#include "tools/report.h"

#include <stdlib.h>

#include "base/options.h"

struct tn_report {
    tn_text text;
    bool passed;
};

tn_status tn_report_create(tn_text *text, bool passed, tn_report **out, tn_error *err)
{
    tn_report *report = out && !text->failed ? malloc(sizeof *report) : NULL;
    if (out)
        *out = report;
    if (!report) {
        tn_text_free(text);
        return out ? tn_out_of_memory(err) : TN_OK;
    }
    *report = (tn_report){*text, passed};
    *text = (tn_text){0};
    return TN_OK;
}

const char *tn_report_content(const tn_report *report, size_t *size)
{
    if (size)
        *size = report ? report->text.length : 0;
    return report ? tn_text_string(&report->text) : "";
}

bool tn_report_passed(const tn_report *report)
{
    return report && report->passed;
}

void tn_report_free(tn_report *report)
{
    if (report)
        tn_text_free(&report->text);
    free(report);
}

tn_status tn_wants_json(const tn_options *options, bool *json, tn_error *err)
{
    int format = 0;
    TN_TRY(tn_option_choice(options, "format", "text json", &format, err));
    *json = format == 1;
    return TN_OK;
}

const char *tn_version(void)
{
    return TN_VERSION;
}
