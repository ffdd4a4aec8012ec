/* tenon verify */
#include "flags.h"
#include "tool.h"

static tn_status make_report(cli_call *call, tn_report **out, tn_error *err)
{
    return tn_verify(&(tn_source){.path = call->operands[0]}, call->options, out, err);
}

static tn_status verify(cli_call *call, tn_error *err)
{
    return cli_report(call, make_report, err);
}

/* clang-format off */
const cli_command cli_verify = {
    "verify", "PACKAGE [--key PUBLIC.pem]", 1, 1,
    .summary = "Check a package's seal and signature",
    .description =
        "Checks that no byte of the package has changed and, with a key, who signed it. Nothing "
        "is run.",
    .examples = "tenon verify model.tenon\n"
                "tenon verify model.tenon --key key.pub.pem\n",
    .groups = {CLI_FLAGS({CLI_JSON}), &cli_model_flags, &cli_limit_flags},
    .run = verify,
};
/* clang-format on */
