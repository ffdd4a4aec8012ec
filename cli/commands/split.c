/* tenon split */
#include "flags.h"
#include "tool.h"

static tn_status split(cli_call *call, tn_error *err)
{
    return cli_write_model(call, tn_split, err);
}

/* clang-format off */
const cli_command cli_split = {
    "split", "MODEL --target TARGET -o FOLDER [OPTIONS]", 1, 1,
    .summary = "Divide a model between an accelerator and its host",
    .description =
        "Writes preamble.onnx, core.onnx and postamble.onnx, those that are not empty, and "
        "manifest.json. For a target that falls back node by node, the parts are host_1.onnx, "
        "core_1.onnx, host_2.onnx and so on. They are joined by tensor name. To run on the card "
        "itself, a core must still be compiled by the vendor's tool.",
    .examples = "tenon split model.onnx --target metis --dim batch=1 -o parts/\n",
    .groups = {CLI_FLAGS(
        {CLI_OUTPUT, .value = "FOLDER", .help = "Where to write the parts"},
        {"target", "TARGET", CLI_TOOL | CLI_REQUIRED, .help = CLI_TARGET_HELP},
        {CLI_OPSET},
        {CLI_ALLOW_APPROXIMATE},
        {"verify", NULL, CLI_TOOL, .help = "Run the parts and the source, and write nothing if they differ"},
        {CLI_INPUT, .help = "Data for --verify, in place of made-up inputs"},
        {CLI_JSON}),
        &cli_gate_flags, &cli_calibration_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = split,
};
/* clang-format on */
