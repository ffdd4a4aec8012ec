/* run --audit: JSON Lines that record what ran, on what, and with what result. */
#pragma once

#include "running/runner.h"
#include "util/file.h"

/* Starts the log with the model and its inputs. */
void cli_audit_begin(cli_draft *log, const char *model_path, const cli_runner *runner);
void cli_audit_step(cli_draft *log, size_t index, const tn_step *step);

/* Adds the outputs or, unless it is NULL, the `failure`, and writes the log. */
tn_status cli_audit_end(cli_draft *log, tn_outfiles *files, const char *path,
                        const cli_runner *runner, const tn_error *failure, tn_error *err);
