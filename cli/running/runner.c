/* A model, a session and inputs, as run and bench both need them. */
#include "running/runner.h"

#include <string.h>

#include "data/array.h"
#include "util/terminal.h"

bool cli_is_simulation(const tn_model *model)
{
    const char *pipe = tn_model_property(model, "pipe");
    const char *target = tn_model_property(model, "target");
    return pipe && !strcmp(pipe, "int8") && target && strcmp(target, "cpu") != 0;
}

static tn_status load(cli_call *call, cli_runner *runner, tn_error *err)
{
    double start = cli_now_ms();
    CLI_TRY(tn_model_open(call->operands[0], call->options, &runner->model, err));
    tn_options *options;
    tn_status status = cli_options(call, CLI_SESSION, &options, err);
    if (status == TN_OK)
        status = tn_session_create(runner->model, options, &runner->session, err);
    tn_options_free(options);
    runner->load_ms = cli_now_ms() - start;
    return status;
}

/* Only the inputs tell which of the weights that a model lists as inputs are to be replaced. */
static tn_status thaw_given_defaults(cli_call *call, cli_runner *runner, tn_error *err)
{
    const cli_inputs given = runner->inputs;
    bool is_needed = false;
    for (size_t i = given.count; i < given.total; i++) {
        const tn_port *port = cli_input_port(runner->model, i);
        if (given.is_given[i] && port->default_kind == TN_DEFAULT_FROZEN) {
            CLI_TRY(tn_options_set(call->options, "overridable", port->name, err));
            is_needed = true;
        }
    }
    if (!is_needed)
        return TN_OK;
    tn_model *frozen = runner->model;
    tn_session_free(runner->session);
    runner->session = NULL;
    tn_status status = load(call, runner, err);
    if (status == TN_OK) {
        runner->inputs = cli_inputs_begin(call, runner->model, &call->arena);
        cli_inputs_move(&runner->inputs, &given);
    }
    tn_model_free(frozen);
    return status;
}

static tn_status load_and_use(cli_call *call, cli_runner *runner, cli_runner_fn use, tn_error *err)
{
    CLI_TRY(load(call, runner, err));
    if (cli_is_simulation(runner->model))
        cli_note("the int8 pipe for %s is a simulation on this CPU: it is not bit-exact, and its "
                 "speed says nothing about the device",
                 tn_model_property(runner->model, "target"));
    runner->inputs = cli_inputs_begin(call, runner->model, &call->arena);
    runner->inputs.may_override = true;
    CLI_TRY(cli_inputs_from_flags(&runner->inputs, err));
    CLI_TRY(thaw_given_defaults(call, runner, err));
    return use(call, runner, err);
}

tn_status cli_with_runner(cli_call *call, cli_runner_fn use, tn_error *err)
{
    cli_runner runner = {0};
    tn_status status = load_and_use(call, &runner, use, err);
    if (status == TN_INVALID_INPUT && runner.model)
        cli_append_expected(err, runner.model);
    tn_session_free(runner.session);
    tn_model_free(runner.model);
    return status;
}

tn_status cli_runner_run(cli_runner *runner, tn_error *err)
{
    return tn_session_run(runner->session, runner->inputs.arrays, runner->inputs.total, err);
}
