/* The command tables as help text and as a man page. */
#pragma once

#include <stdio.h>

#include "command.h"

#define CLI_PURPOSE "check a neural network against a target, fit it, seal it and run it"
#define CLI_MODEL_HELP "MODEL is an ONNX file, an MLX Graph IR file or a package."
#define CLI_EXIT_HELP                                                                              \
    "The exit status is 0 when done; 1 when the answer is no (the model does not fit, a gate or "  \
    "limit is missed, a seal or signature fails); 2 for bad usage or an unreadable or invalid "    \
    "file."

void cli_print_overview(FILE *out);
void cli_print_command_help(FILE *out, const cli_command *command);
void cli_print_man_page(FILE *out);
