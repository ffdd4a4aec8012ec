/* The tools that need the compiler. */
#include "tools/job.h"

tn_status tn_inspect(const tn_source *model, const tn_options *options, tn_report **out,
                     tn_error *err)
{
    return tn_run_tool(&tn_inspect_tool, (tn_job){options, model, .source_count = 1}, out, err);
}

tn_status tn_check(const tn_source *models, size_t model_count, const tn_options *options,
                   tn_report **out, tn_error *err)
{
    tn_job job = {options, models, .source_count = models ? model_count : 0};
    return tn_run_tool(&tn_check_tool, job, out, err);
}

tn_status tn_convert(const tn_source *model, const char *path, const tn_options *options,
                     tn_report **out, tn_error *err)
{
    return tn_run_tool(&tn_convert_tool, (tn_job){options, model, 1, .name = path}, out, err);
}

tn_status tn_split(const tn_source *model, const char *folder, const tn_options *options,
                   tn_report **out, tn_error *err)
{
    return tn_run_tool(&tn_split_tool, (tn_job){options, model, 1, .name = folder}, out, err);
}

tn_status tn_package(const tn_source *model, const char *path, const tn_options *options,
                     tn_report **out, tn_error *err)
{
    return tn_run_tool(&tn_package_tool, (tn_job){options, model, 1, .name = path}, out, err);
}

tn_status tn_targets(const char *target, const tn_options *options, tn_report **out, tn_error *err)
{
    return tn_run_tool(&tn_targets_tool, (tn_job){options, .name = target}, out, err);
}

tn_status tn_compare(const tn_source *model, const tn_source *other, const tn_options *options,
                     tn_report **out, tn_error *err)
{
    const tn_source pair[] = {model ? *model : (tn_source){0}, other ? *other : (tn_source){0}};
    tn_job job = {options, pair, .source_count = other ? 2 : 1};
    return tn_run_tool(&tn_compare_tool, job, out, err);
}
