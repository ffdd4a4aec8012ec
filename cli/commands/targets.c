/* tenon targets */
#include "flags.h"
#include "tool.h"

/* --markdown is a switch here, and names no file as it does for the commands of cli_report. */
static tn_status targets(cli_call *call, tn_error *err)
{
    if (cli_value(call, "markdown")) {
        if (cli_value(call, "json"))
            return cli_bad_usage(err, "--json and --markdown are two forms; choose one");
        CLI_TRY(tn_options_set(call->options, "format", "markdown", err));
    }
    CLI_TRY(cli_choose_format(call, err));
    const char *target = call->operand_count > 0 ? call->operands[0] : NULL;
    tn_report *report;
    CLI_TRY(tn_targets(target, call->options, &report, err));
    cli_print_report(call, report);
    return TN_OK;
}

/* clang-format off */
const cli_command cli_targets = {
    "targets", "[TARGET] [OPTIONS]", 0, 1,
    .summary = "List the targets, or print one's operator table",
    .description =
        "Lists the built-in targets and their variants. Given a name or the path of a target file, it prints that "
        "target's operators and their conditions.",
    .examples = "tenon targets\n"
                "tenon targets metis:1.6 --opset 17\n"
                "tenon targets my-chip.yaml --markdown\n",
    .groups = {CLI_FLAGS(
        {"opset", "N", CLI_TOOL, .help = "Show only this opset"},
        {"markdown", NULL, CLI_OWN, .help = "Print Markdown instead of text"},
        {CLI_JSON})},
    .run = targets,
};
/* clang-format on */
