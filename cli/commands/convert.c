/* tenon convert */
#include "flags.h"
#include "tool.h"

static tn_status convert(cli_call *call, tn_error *err)
{
    return cli_write_model(call, tn_convert, err);
}

/* clang-format off */
const cli_command cli_convert = {
    "convert", "MODEL -o OUT.onnx [--target TARGET] [--opset N] [OPTIONS]", 1, 1,
    .summary = "Write ONNX, fitted to a target or an opset",
    .description =
        "Writes the model as ONNX, rewritten to fit the target or opset if one is named. Inputs "
        "and outputs keep their names and order. For a target with no fallback, a model that "
        "only partly fits is refused.",
    .examples = "tenon convert graph.json -o model.onnx\n"
                "tenon convert model.onnx -o fitted.onnx --target coelanox --verify\n"
                "tenon convert model.onnx -o int8.onnx --calibrate photos/\n",
    .groups = {CLI_FLAGS(
        {CLI_OUTPUT, .value = "FILE", .help = "Where to write; a .json file gets the JSON form"},
        {CLI_TARGET},
        {CLI_OPSET},
        {CLI_ALLOW_APPROXIMATE},
        {"verify", NULL, CLI_TOOL, .help = "Run both models and print the difference"},
        {CLI_INPUT, .help = "Data for --verify, as for run; without it, inputs are made up"},
        {"external-data", NULL, CLI_TOOL,
         .help = "Put the weights in a file beside the model, as always happens beyond 2 GB"},
        {"external-data-file", "NAME", CLI_TOOL, .help = "The name of that file"},
        {"external-data-threshold", "BYTES", CLI_TOOL,
         .help = "Keep smaller tensors inside the model"},
        {"model-name", "NAME", CLI_TOOL, .help = "The name of the graph"},
        {"output-format", "onnx|json", CLI_TOOL, .help = "The form, whatever the file is called"},
        {CLI_JSON}),
        &cli_calibration_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = convert,
};
/* clang-format on */
