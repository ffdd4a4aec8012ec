/* tenon package */
#include "flags.h"
#include "tool.h"
#include "util/text.h"

static tn_status package(cli_call *call, tn_error *err)
{
    if (cli_has_suffix(cli_value(call, "output"), ".onnx"))
        CLI_TRY(cli_spare_models(call, "output", err));
    return cli_write_model(call, tn_package, err);
}

/* clang-format off */
const cli_command cli_package = {
    "package", "MODEL -o OUT.tenon [OPTIONS]", 1, 1,
    .summary = "Compile a model and seal it into one file",
    .description =
        "Compiles the model and seals it, with its weights, into one file. The same model and "
        "options always give the same bytes. If some operators cannot run, it lists them all.",
    .examples = "tenon package model.onnx -o model.tenon\n"
                "tenon package model.onnx -o model.tenon --dim sequence=1..512 --sign key.pem\n"
                "tenon package model.onnx -o int8.tenon --calibrate photos/\n",
    .groups = {CLI_FLAGS(
        {CLI_OUTPUT, .value = "FILE", .help = "Where to write the package"},
        {CLI_TARGET},
        {CLI_OPSET},
        {"sign", "KEY.pem", CLI_TOOL, .help = "Sign with this Ed25519 private key"},
        {"compress", NULL, CLI_TOOL, .help = "Compress the weights; loading is then slower"},
        {"allow-custom", "DOMAIN:OP", CLI_TOOL | CLI_REPEATS,
         .help = "Leave this operator for the application to supply"},
        {CLI_ALLOW_APPROXIMATE},
        {"no-optimize", NULL, CLI_TOOL, .help = "Keep the nodes as they are, where they can run"},
        {CLI_JSON}),
        &cli_calibration_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = package,
};
/* clang-format on */
