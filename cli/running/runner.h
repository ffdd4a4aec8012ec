/* A model, a session and inputs, as run and bench both need them. */
#pragma once

#include "data/inputs.h"

typedef struct cli_runner {
    tn_model *model;
    tn_session *session;
    cli_inputs inputs;
    double load_ms; /* to open the model and create the session */
} cli_runner;

typedef tn_status (*cli_runner_fn)(cli_call *call, cli_runner *runner, tn_error *err);

/* Opens the call's model, reads its inputs, calls `use`, and frees everything. */
tn_status cli_with_runner(cli_call *call, cli_runner_fn use, tn_error *err);

tn_status cli_runner_run(cli_runner *runner, tn_error *err);

/* Whether the model is an accelerator's int8 pipe, which this CPU can only simulate. */
bool cli_is_simulation(const tn_model *model);
