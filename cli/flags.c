/* Flags that several commands take. */
#include "flags.h"

/* clang-format off */
const cli_flag_group cli_model_flags = {"Reading the model", (const cli_flag[]){
    {"shape", "NAME=1x3x224x224", CLI_LOADING | CLI_REPEATS, .help = "Fix the size of an input"},
    {"dim", "NAME=N", CLI_LOADING | CLI_REPEATS,
     .help = "Fix a named dimension, or bound it: sequence=1..512"},
    {"inputs", "NAMES", CLI_LOADING | CLI_REPEATS,
     .help = "Start the model at these tensors, separated by commas"},
    {"outputs", "NAMES", CLI_LOADING | CLI_REPEATS, .help = "End the model at these tensors"},
    {"overridable", "NAMES", CLI_LOADING | CLI_REPEATS,
     .help = "Keep these inputs with a default as inputs; * is all"},
    {"freeze", "NAMES", CLI_LOADING | CLI_REPEATS,
     .help = "Make these inputs with a default constants; * is all"},
    {CLI_KEY},
    {"allow-data", "FILE", CLI_LOADING | CLI_REPEATS,
     .help = "Read this file as external data, although it is hidden or does not look like weights"},
    {"map-weights", NULL, CLI_LOADING,
     .help = "Use weights straight from the file, which then must not change; for a model near the "
             "size of memory"},
    {"second-trace", "FILE", CLI_LOADING,
     .help = "Graph IR of the same function traced at another size; the sizes that differ become "
             "dynamic"},
    {"null-as", "[NAME=]VALUE", CLI_LOADING | CLI_REPEATS,
     .help = "What the null constants of Graph IR, or the named one, stand for, such as -inf"},
    {0}}};

const cli_flag_group cli_limit_flags = {"Limits", (const cli_flag[]){
    {"max-memory", "SIZE", CLI_LOADING | CLI_SESSION,
     .help = "Working memory, such as 512M or 2G"},
    {"timeout", "SECONDS", CLI_LOADING | CLI_SESSION, .help = "Time for loading, and for each run"},
    {"max-nodes", "N", CLI_LOADING, .help = "Nodes, read or made by rewriting"},
    {"max-depth", "N", CLI_LOADING, .help = "Subgraphs and functions inside each other"},
    {"max-rank", "N", CLI_LOADING, .help = "Axes of one tensor"},
    {"max-decompressed", "SIZE", CLI_LOADING, .help = "A package or an .npz once decompressed"},
    {"max-fold-growth", "SIZE", CLI_LOADING, .help = "What constant folding may add to a model"},
    {"max-unroll", "N", CLI_LOADING, .help = "Steps of a recurrence that a rewrite may write out"},
    {0}}};

const cli_flag_group cli_gate_flags = {"Gates", (const cli_flag[]){
    {"strict", NULL, CLI_TOOL, .help = "Fail if any node falls back to the host"},
    {"min-accelerated", "SHARE", CLI_TOOL,
     .help = "Fail unless this share of the compute, from 0 to 1, is accelerated"},
    {"baseline", "REPORT.json", CLI_TOOL,
     .help = "Fail only on what is worse than in this report of check --json"},
    {0}}};

const cli_flag_group cli_picture_flags = {"Pictures", (const cli_flag[]){
    {"normalize", "imagenet|none", CLI_OWN, .help = "Use ImageNet's mean and deviation"},
    {"mean", "R,G,B", CLI_OWN, .help = "Subtract this from each pixel; one number serves all"},
    {"std", "R,G,B", CLI_OWN, .help = "Then divide by this"},
    {"pixel-range", "1|255", CLI_OWN,
     .help = "The value of white before the mean is subtracted (default 1)"},
    {"resize", "stretch|crop|letterbox", CLI_OWN,
     .help = "Stretch the picture to the input (default), or keep its proportions and take the "
             "centre, or keep them and fill the rest with grey"},
    {"bgr", NULL, CLI_OWN, .help = "Put blue first; --mean and --std follow that order"},
    {0}}};

const cli_flag_group cli_calibration_flags = {"Quantizing to int8", (const cli_flag[]){
    {"calibrate", "DATA", CLI_OWN,
     .help = "Measure ranges on a folder of pictures or .npz files, or on one .npz of stacked "
             "samples"},
    {"calibration", "minmax|histogram|hybrid", CLI_TOOL,
     .help = "How ranges are chosen, instead of the way that measures best"},
    {"keep-float", "NODE", CLI_TOOL | CLI_REPEATS, .help = "Leave this layer and its result in float"},
    {"min-snr", "DB", CLI_TOOL,
     .help = "Fail below this signal-to-noise ratio; when writing, the default is 10"},
    {0}}};

const cli_flag_group cli_session_flags = {"Running", (const cli_flag[]){
    {CLI_INPUT,
     .help = "An .npz or .json keyed by input name; NAME=FILE or, in input order, FILE (.npy, .pb, "
             ".json, JPEG or PNG); or a folder of input_K.pb. Without it, inputs are made up"},
    {"threads", "N", CLI_SESSION, .help = "Threads to use (default: one for each usable core)"},
    {"pipe", "float|int8", CLI_TOOL,
     .help = "Run a calibrated package all in float, or with its core in int8. For an accelerator, "
             "int8 is a simulation on this CPU"},
    {"no-optimize", NULL, CLI_TOOL, .help = "Run the nodes one by one, without fusing them"},
    {CLI_SEED},
    {0}}};
/* clang-format on */
