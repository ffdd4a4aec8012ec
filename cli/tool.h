/* What the commands that call one tool of the library and print its report have in common. */
#pragma once

#include "command.h"

/* Asks for JSON if --json is given, and otherwise for text, in colour on a terminal. */
tn_status cli_choose_format(cli_call *call, tn_error *err);

/* Prints and frees a report, and records its answer in the call. */
void cli_print_report(cli_call *call, tn_report *report);

typedef tn_status (*cli_reporter)(cli_call *call, tn_report **out, tn_error *err);

/* Prints what `make` reports. Flags such as --html FILE write other views of the same result. */
tn_status cli_report(cli_call *call, cli_reporter make, tn_error *err);

typedef tn_status (*cli_writer)(const tn_source *model, const char *path, const tn_options *options,
                                tn_report **out, tn_error *err);

/* Calls a tool that writes the model to --output, with the samples of --calibrate or --verify. */
tn_status cli_write_model(cli_call *call, cli_writer write, tn_error *err);

/* Refuses a flag that would put something else in the place of a model, even one that the command
 * does not read, as happens when a shell expands `check --html *.onnx`. */
tn_status cli_spare_models(const cli_call *call, const char *flag, tn_error *err);
