/* Handing a tool's views to the caller. */
#include <stdlib.h>

#include "base/machine.h"
#include "tools/job.h"

int tn_usable_threads(void)
{
    return tn_default_threads();
}

const char *tn_version(void)
{
    return TN_VERSION;
}

const char *tn_report_content(const tn_report *report, size_t *size)
{
    if (size)
        *size = report ? report->texts[report->main].length : 0;
    return report ? tn_text_string(&report->texts[report->main]) : "";
}

const char *tn_report_view(const tn_report *report, const char *format, size_t *size)
{
    int view = report && report->tool && format ? tn_find_view(report->tool, format) : -1;
    const tn_text *text = view >= 0 && report->has[view] ? &report->texts[view] : NULL;
    if (size)
        *size = text ? text->length : 0;
    return text ? tn_text_string(text) : NULL;
}

bool tn_report_passed(const tn_report *report)
{
    return report && report->passed;
}

void tn_report_free(tn_report *report)
{
    for (int i = 0; report && i < TN_MOST_VIEWS; i++)
        tn_text_free(&report->texts[i]);
    free(report);
}
