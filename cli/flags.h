/* Flags that several commands take. */
#pragma once

#include "command.h"

extern const cli_flag_group cli_model_flags, cli_limit_flags, cli_picture_flags,
    cli_calibration_flags, cli_gate_flags, cli_session_flags;

/* A command's own group. */
#define CLI_FLAGS(...) (&(const cli_flag_group){"Options", (const cli_flag[]){__VA_ARGS__, {0}}})

/* Single flags, each to go between braces. */
#define CLI_JSON .name = "json", .help = "Print JSON instead of text"
#define CLI_TARGET_HELP "A name that 'tenon targets' lists, or a target file; :VARIANT may follow"
#define CLI_TARGET .name = "target", .value = "TARGET", .use = CLI_TOOL, .help = CLI_TARGET_HELP
#define CLI_OPSET                                                                                  \
    .name = "opset", .value = "N", .use = CLI_TOOL,                                                \
    .help = "The ONNX opset to fit to, instead of the target's default"
#define CLI_ALLOW_APPROXIMATE                                                                      \
    .name = "allow-approximate", .use = CLI_TOOL,                                                  \
    .help = "Also use rewrites that only approximate; their error is reported"
#define CLI_KEY                                                                                    \
    .name = "key", .value = "PUBLIC.pem", .use = CLI_LOADING,                                      \
    .help = "Refuse anything but a package that is signed for this public key"
#define CLI_INPUT .name = "input", .letter = 'i', .value = "INPUT", .use = CLI_REPEATS
#define CLI_OUTPUT .name = "output", .letter = 'o', .use = CLI_REQUIRED
#define CLI_SEED                                                                                   \
    .name = "seed", .value = "N", .use = CLI_SESSION,                                              \
    .help = "The seed for made-up inputs and random operators"
