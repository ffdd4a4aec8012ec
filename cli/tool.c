/* What the commands that call one tool of the library and print its report have in common. */
#include "tool.h"

#include <sys/stat.h>

#include "data/samples.h"
#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

tn_status cli_choose_format(cli_call *call, tn_error *err)
{
    if (cli_value(call, "json"))
        return tn_options_set(call->options, "format", "json", err);
    return cli_wants_color(stdout) ? tn_options_set(call->options, "color", "true", err) : TN_OK;
}

void cli_print_report(cli_call *call, tn_report *report)
{
    size_t size;
    const char *content = tn_report_content(report, &size);
    cli_progress_erase();
    fwrite(content, 1, size, stdout);
    if (size > 0 && content[size - 1] != '\n')
        putchar('\n');
    call->answer_is_no = !tn_report_passed(report);
    tn_report_free(report);
}

/* Each of these flags names a file for the view of the same name. */
static const char *const file_views[] = {"html", "markdown", "junit", "sarif", NULL};

static tn_status write_views(const cli_call *call, const tn_report *report, tn_error *err)
{
    tn_outfiles *files;
    tn_status status = tn_outfiles_begin(call->options, &files, err);
    for (const char *const *view = file_views; *view && status == TN_OK; view++) {
        tn_string content;
        content.bytes =
            cli_value(call, *view) ? tn_report_view(report, *view, &content.length) : NULL;
        if (content.bytes)
            status = tn_outfiles_add(files, cli_value(call, *view), &content, 1, err);
    }
    return tn_outfiles_finish(files, status, err);
}

tn_status cli_report(cli_call *call, cli_reporter make, tn_error *err)
{
    for (const char *const *view = file_views; *view; view++) {
        CLI_TRY(cli_spare_models(call, *view, err));
        if (cli_value(call, *view))
            CLI_TRY(tn_options_set(call->options, "view", *view, err));
    }
    CLI_TRY(cli_choose_format(call, err));
    tn_report *report;
    CLI_TRY(make(call, &report, err));
    cli_progress_erase();
    tn_status status = write_views(call, report, err);
    cli_print_report(call, report);
    return status;
}

static tn_status add_samples(cli_call *call, cli_samples *samples, tn_error *err)
{
    bool calibrates = cli_value(call, "calibrate"), has_inputs = cli_value(call, "input");
    if (has_inputs && (calibrates || !cli_value(call, "verify")))
        return cli_bad_usage(err, "-i is only for --verify, which uses the data of --calibrate "
                                  "when there is any");
    if (calibrates) {
        CLI_TRY(tn_options_set(call->options, "calibrate", "true", err));
        return cli_samples_add_calibration(samples, err);
    }
    if (cli_value(call, "calibration") || cli_value(call, "keep-float"))
        return cli_bad_usage(err, "--calibration and --keep-float need --calibrate DATA");
    return cli_value(call, "verify") ? cli_samples_add_inputs(samples, CLI_KEEP_BATCHES, err)
                                     : TN_OK;
}

tn_status cli_write_model(cli_call *call, cli_writer write, tn_error *err)
{
    CLI_TRY(cli_choose_format(call, err));
    cli_samples samples = {.call = call};
    tn_report *report;
    tn_status status = add_samples(call, &samples, err);
    if (status == TN_OK)
        status = write(&(tn_source){.path = call->operands[0]}, cli_value(call, "output"),
                       call->options, &report, err);
    if (status == TN_OK && cli_value(call, "second-trace"))
        cli_note("what is equal in both traces is taken as fixed, as n // 2 would be at 2 and 3; "
                 "check the model against MLX at a third size");
    if (status == TN_OK)
        cli_print_report(call, report);
    return cli_samples_close(&samples, status, err);
}

/* One that does not load as it stands is still known by its name. */
static bool is_model(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0)
        return false;
    if (cli_has_suffix(path, ".onnx") || cli_has_suffix(path, ".tenon"))
        return true;
    tn_report *report = NULL;
    tn_status status = tn_inspect(&(tn_source){.path = path}, NULL, &report, NULL);
    tn_report_free(report);
    return status == TN_OK;
}

tn_status cli_spare_models(const cli_call *call, const char *flag, tn_error *err)
{
    const char *path = cli_value(call, flag);
    if (path && is_model(path))
        return cli_bad_usage(err, "--%s would overwrite the model %s; choose another path", flag,
                             path);
    return TN_OK;
}
