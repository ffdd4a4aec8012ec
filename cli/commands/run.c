/* tenon run */
#include "data/outputs.h"
#include "data/summary.h"
#include "flags.h"
#include "running/audit.h"
#include "running/dump.h"
#include "tool.h"
#include "util/interrupt.h"
#include "util/terminal.h"

/* What --dump and --audit keep while they watch a run. */
typedef struct watch {
    const char *dump_folder, *audit_path;
    cli_dump dump;
    cli_draft audit;
    size_t steps;
    tn_error failure; /* its status is TN_OK until something goes wrong */
} watch;

static bool watch_step(void *context, const tn_step *step)
{
    watch *state = context;
    if (state->audit_path)
        cli_audit_step(&state->audit, state->steps++, step);
    return !state->dump_folder || cli_dump_step(&state->dump, step, &state->failure) == TN_OK;
}

static void keep_first_failure(watch *state, tn_status status, const tn_error *err)
{
    if (status != TN_OK && state->failure.status == TN_OK)
        cli_error_set(&state->failure, status, "%s", err->message);
}

/* The index and the log are written even if the run fails or is interrupted. */
static tn_status run_watched(cli_call *call, cli_runner *runner, tn_error *err)
{
    watch state = {.dump_folder = cli_value(call, "dump"), .audit_path = cli_value(call, "audit")};
    if (state.dump_folder)
        CLI_TRY(cli_dump_begin(&state.dump, state.dump_folder, err));
    if (state.audit_path)
        cli_audit_begin(&state.audit, call->operands[0], runner);

    tn_session_observe(runner->session, watch_step, &state);
    cli_interrupt_hold(runner->session);
    keep_first_failure(&state, cli_runner_run(runner, err), err);
    if (state.dump_folder)
        keep_first_failure(&state, cli_dump_end(&state.dump, err), err);
    if (state.audit_path) {
        const tn_error *failure = state.failure.status != TN_OK ? &state.failure : NULL;
        keep_first_failure(
            &state, cli_audit_end(&state.audit, state.audit_path, runner, failure, err), err);
    }
    cli_interrupt_release();
    tn_session_observe(runner->session, NULL, NULL);

    *err = state.failure;
    if (err->status == TN_OK && state.dump_folder)
        cli_note("wrote %zu tensors and index.json to %s", state.dump.count, state.dump_folder);
    return err->status;
}

static tn_status run_model(cli_call *call, cli_runner *runner, tn_error *err)
{
    const char *output = cli_value(call, "output"), *labels = cli_value(call, "labels");
    int64_t top = labels ? 5 : 0;
    CLI_TRY(cli_integer(call, "top", 1, INT32_MAX, &top, err));
    if (output)
        CLI_TRY(cli_check_output_path(output, runner->model, err));

    bool is_watched = cli_value(call, "dump") || cli_value(call, "audit");
    CLI_TRY(is_watched ? run_watched(call, runner, err) : cli_runner_run(runner, err));

    if (top > 0)
        CLI_TRY(cli_print_top(&call->arena, runner->session, (size_t)top, labels, err));
    if (output)
        return cli_write_outputs(&call->arena, output, runner->model, runner->session, err);
    if (top == 0)
        cli_print_summary(&call->arena, runner->model, runner->session);
    return TN_OK;
}

static tn_status run(cli_call *call, tn_error *err)
{
    CLI_TRY(cli_protect_operands(call, "output", err));
    CLI_TRY(cli_protect_operands(call, "audit", err));
    if (cli_value(call, "dump"))
        CLI_TRY(tn_options_set(call->options, "keep-tensors", "true", err));
    return cli_with_runner(call, run_model, err);
}

/* clang-format off */
const cli_command cli_run = {
    "run", "MODEL [-i INPUT]... [-o OUTPUT] [OPTIONS]", 1, 1,
    .summary = "Run a model on arrays or a photo",
    .description =
        "Runs the model once; a package's seal is checked first. Without -o it prints a short "
        "summary of each output.",
    .examples = "tenon run model.tenon -i inputs.npz -o outputs.npz\n"
                "tenon run model.onnx -i ids=ids.npy -i mask=mask.npy -o outputs.json\n"
                "tenon run model.tenon -i photo.jpg --normalize imagenet --top 5\n",
    .groups = {CLI_FLAGS(
        {"output", "OUTPUT", CLI_OWN,
         "An .npz or .json keyed by output name, an .npy or .pb, or a path that ends in / for "
         "output_K.pb files", 'o'},
        {"top", "N", CLI_OWN, .help = "Print the N best classes"},
        {"labels", "FILE", CLI_OWN, .help = "The names of the classes, one on each line"},
        {"dump", "FOLDER", CLI_OWN,
         .help = "Write every intermediate tensor as .npy, with their names in index.json"},
        {"audit", "FILE", CLI_OWN,
         .help = "Write JSON Lines with the hash and range of each input, step and output"}),
        &cli_session_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = run,
};
/* clang-format on */
