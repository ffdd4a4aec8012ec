/* tenon check */
#include "flags.h"
#include "tool.h"

static tn_status make_report(cli_call *call, tn_report **out, tn_error *err)
{
    tn_source *models = CLI_NEW(&call->arena, tn_source, call->operand_count);
    for (size_t i = 0; i < call->operand_count; i++)
        models[i].path = call->operands[i];
    return tn_check(models, call->operand_count, call->options, out, err);
}

static tn_status check(cli_call *call, tn_error *err)
{
    if (cli_value(call, "compat-report")) {
        if (cli_value(call, "json"))
            return cli_bad_usage(err, "--json and --compat-report are two reports; choose one");
        CLI_TRY(tn_options_set(call->options, "format", "compat-report", err));
    }
    return cli_report(call, make_report, err);
}

/* clang-format off */
const cli_command cli_check = {
    "check", "MODEL... [--target TARGET] [OPTIONS]", 1, SIZE_MAX,
    .summary = "Say what becomes of each node on a target",
    .description =
        "Says what becomes of each node on the target, why, and what would fix it. Without "
        "--target it checks the CPU and adds a line for each built-in target. Given several "
        "models or targets, it gives a table. It exits with 0 if the model can be "
        "deployed, host fallback included.",
    .examples = "tenon check model.onnx\n"
                "tenon check model.onnx --target metis --dim batch=1 --html report.html\n"
                "tenon check model.onnx --target all\n"
                "tenon check graph.json --compat-report\n",
    .groups = {CLI_FLAGS(
        {"target", "TARGET", CLI_TOOL | CLI_REPEATS,
         .help = "A built-in target or a file; several with commas, or all"},
        {CLI_OPSET},
        {"as-written", NULL, CLI_TOOL, .help = "Judge the nodes as they are, with no rewrite"},
        {CLI_ALLOW_APPROXIMATE},
        {CLI_JSON},
        {"html", "FILE", CLI_OWN, .help = "Also write a page with the graph and a table"},
        {"markdown", "FILE", CLI_OWN, .help = "Also write a summary for a pull request"},
        {"junit", "FILE", CLI_OWN, .help = "Also write JUnit XML, with a test for each model and target"},
        {"sarif", "FILE", CLI_OWN, .help = "Also write SARIF, for code scanning"},
        {"compat-report", NULL, CLI_OWN, .help = "Print webgpu_compat_report_v1 for Graph IR"}),
        &cli_gate_flags, &cli_model_flags, &cli_limit_flags},
    .run = check,
};
/* clang-format on */
