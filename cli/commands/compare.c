/* tenon compare */
#include "data/samples.h"
#include "flags.h"
#include "tool.h"

static tn_status make_report(cli_call *call, tn_report **out, tn_error *err)
{
    const tn_source model = {.path = call->operands[0]}, other = {.path = call->operands[1]};
    return tn_compare(&model, other.path ? &other : NULL, call->options, out, err);
}

static tn_status compare_on(cli_call *call, cli_samples *samples, tn_error *err)
{
    bool compares_pipes = call->operand_count == 1;
    if (compares_pipes && !cli_value(call, "input"))
        return cli_bad_usage(err,
                             "comparing the float and int8 pipes needs real data: give -i a "
                             "folder of pictures or .npz files, or an .npz of stacked samples");
    if (cli_value(call, "calibrate")) {
        if (!compares_pipes)
            return cli_bad_usage(err, "--calibrate is for comparing the two pipes of one model");
        CLI_TRY(cli_samples_add_calibration(samples, err));
        CLI_TRY(tn_options_set(call->options, "calibration-samples",
                               cli_format(&call->arena, "%zu", samples->count), err));
    }
    bool counts_answers =
        compares_pipes || cli_value(call, "labels") || cli_value(call, "min-agreement");
    CLI_TRY(cli_samples_add_inputs(samples, counts_answers ? CLI_SPLIT_BATCHES : CLI_KEEP_BATCHES,
                                   err));
    return cli_report(call, make_report, err);
}

static tn_status compare(cli_call *call, tn_error *err)
{
    cli_samples samples = {.call = call};
    return cli_samples_close(&samples, compare_on(call, &samples, err), err);
}

/* clang-format off */
const cli_command cli_compare = {
    "compare", "MODEL [OTHER] [-i INPUT]... [OPTIONS]", 1, 2,
    .summary = "Show where two models, or two pipes of one, part ways",
    .description =
        "Given two models, it prints the error at each tensor that both name and marks the first "
        "divergence. Given one, it runs the float and int8 pipes over a data set and shows what "
        "int8 does to the answers and which layers lose most. For an accelerator, the int8 pipe "
        "is a simulation on this CPU and is not bit-exact. Without --calibrate, half of the "
        "samples calibrate it and the others are compared.",
    .examples = "tenon compare model.onnx fitted.onnx -i inputs.npz\n"
                "tenon compare model.onnx -i photos/ --normalize imagenet --html loss.html\n"
                "tenon compare model.onnx -i test.npz --calibrate train.npz --min-snr 20\n",
    .groups = {CLI_FLAGS(
        {CLI_INPUT,
         .help = "Inputs as for run, or a data set: a folder of pictures or .npz files, or one "
                 ".npz of stacked samples"},
        {"labels", "FILE", CLI_OWN,
         .help = "The right class of each sample: an .npy, or lines of CLASS or of FILE CLASS"},
        {CLI_TARGET},
        {CLI_OPSET},
        {CLI_ALLOW_APPROXIMATE},
        {"tolerance", "ERROR", CLI_TOOL, .help = "The relative error that counts as diverging"},
        {"min-agreement", "SHARE", CLI_TOOL, .help = "Fail below this top-1 agreement, 0 to 1"},
        {"threads", "N", CLI_TOOL, .help = "Threads to use"},
        {CLI_JSON},
        {"html", "FILE", CLI_OWN, .help = "Also write a page with a chart"}),
        &cli_calibration_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = compare,
};
/* clang-format on */
