/* tenon inspect */
#include "flags.h"
#include "tool.h"

static tn_status make_report(cli_call *call, tn_report **out, tn_error *err)
{
    return tn_inspect(&(tn_source){.path = call->operands[0]}, call->options, out, err);
}

static tn_status inspect(cli_call *call, tn_error *err)
{
    return cli_report(call, make_report, err);
}

/* clang-format off */
const cli_command cli_inspect = {
    "inspect", "MODEL [--json] [OPTIONS]", 1, 1,
    .summary = "Show inputs, outputs, operators, compute and memory",
    .description =
        "Shows a model's inputs, outputs, operators, parameters, compute and memory and, for a "
        "package, what it was made from.",
    .examples = "tenon inspect model.onnx\n"
                "tenon inspect model.onnx --dim batch=8 --json\n",
    .groups = {CLI_FLAGS({CLI_JSON}), &cli_model_flags, &cli_limit_flags},
    .run = inspect,
};
/* clang-format on */
