/* Where the time of a run goes: by step, by operator and by part. */
#include "running/profile.h"

#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

enum { WIDEST_NAME = 48, WIDEST_OP = 32 };

typedef struct recorder {
    cli_arena *arena;
    cli_profile *profile;
    size_t next; /* the step's place in this run */
} recorder;

static const char *keep(cli_arena *arena, const char *text)
{
    return text ? cli_format(arena, "%s", text) : NULL;
}

/* A node with no name goes by that of its result. */
static const char *name_of(const tn_step *step)
{
    if (step->name && *step->name)
        return step->name;
    return step->output_count > 0 && step->output_names[0] ? step->output_names[0] : "";
}

static bool record(void *context, const tn_step *step)
{
    recorder *state = context;
    cli_profile *profile = state->profile;
    if (state->next == profile->count) {
        cli_arena *arena = state->arena;
        profile->steps = cli_grow(arena, profile->steps, profile->count, sizeof *profile->steps);
        profile->steps[profile->count++] = (cli_timed_step){.name = keep(arena, name_of(step)),
                                                            .op = keep(arena, step->op),
                                                            .part = keep(arena, step->part),
                                                            .operations = step->operations};
    }
    cli_timed_step *timed = &profile->steps[state->next++];
    timed->time_ms += step->time_ms;
    timed->last_start_ms = step->start_ms;
    timed->last_time_ms = step->time_ms;
    return true;
}

/* Adds a step to the sum that is called `name`, making that if need be. */
static void add_to_sum(cli_arena *arena, cli_timed_step **sums, size_t *count, const char *name,
                       const cli_timed_step *step)
{
    size_t i = 0;
    while (i < *count && strcmp((*sums)[i].name, name) != 0)
        i++;
    if (i == *count) {
        *sums = cli_grow(arena, *sums, (*count)++, sizeof **sums);
        (*sums)[i] = (cli_timed_step){.name = name};
    }
    (*sums)[i].time_ms += step->time_ms;
    (*sums)[i].operations += step->operations;
}

static bool has_parts(const cli_profile *profile)
{
    for (size_t i = 0; i < profile->count; i++)
        if (profile->steps[i].part)
            return true;
    return false;
}

tn_status cli_profile_measure(cli_arena *arena, cli_runner *runner, size_t runs, bool parts_only,
                              cli_profile *out, tn_error *err)
{
    recorder state = {arena, out, 0};
    size_t done = 0;
    tn_status status;
    *out = (cli_profile){0};
    tn_session_observe(runner->session, record, &state);
    do {
        state.next = 0;
        status = cli_runner_run(runner, err);
    } while (++done < runs && status == TN_OK && (!parts_only || has_parts(out)));
    tn_session_observe(runner->session, NULL, NULL);

    for (size_t i = 0; i < out->count; i++) {
        cli_timed_step *step = &out->steps[i];
        step->time_ms /= (double)done;
        out->time_ms += step->time_ms;
        out->operations += step->operations;
        if (step->part)
            add_to_sum(arena, &out->parts, &out->part_count, step->part, step);
    }
    return status;
}

static double ratio(double amount, double whole)
{
    return whole > 0 ? amount / whole : 0;
}

static double gflops(const cli_timed_step *step)
{
    return ratio(step->operations, step->time_ms * 1e6);
}

static void print_table(const char *title, const cli_timed_step *rows, size_t count,
                        const cli_profile *profile)
{
    size_t name_width = strlen(title), op_width = 0;
    for (size_t i = 0; i < count; i++) {
        name_width = CLI_MAX(name_width, CLI_MIN(strlen(rows[i].name), WIDEST_NAME));
        op_width = CLI_MAX(op_width, rows[i].op ? CLI_MIN(strlen(rows[i].op), WIDEST_OP) : 0);
    }
    printf("\n%s%9s %6s %10s %7s %8s  %s%s\n", cli_paint(stdout, CLI_BOLD), "ms", "time", "MFLOP",
           "compute", "GFLOP/s", title, cli_paint(stdout, CLI_PLAIN));
    for (const cli_timed_step *row = rows; row < rows + count; row++) {
        printf("%9.3f %5.1f%% %10.2f %6.1f%% %8.1f  ", row->time_ms,
               100 * ratio(row->time_ms, profile->time_ms), row->operations / 1e6,
               100 * ratio(row->operations, profile->operations), gflops(row));
        cli_put_name(stdout, row->name, row->op ? (int)name_width : 0);
        if (row->op) {
            fputs("  ", stdout);
            cli_put_name(stdout, row->op, row->part ? (int)op_width : 0);
            printf("%s%s", row->part ? "  " : "", row->part ? row->part : "");
        }
        putchar('\n');
    }
}

static int slowest_first(const void *left, const void *right)
{
    const cli_timed_step *a = left, *b = right;
    return (a->time_ms < b->time_ms) - (a->time_ms > b->time_ms);
}

void cli_profile_print_steps(cli_arena *arena, const cli_profile *profile)
{
    cli_timed_step *operators = NULL;
    size_t count = 0;
    for (size_t i = 0; i < profile->count; i++)
        add_to_sum(arena, &operators, &count, profile->steps[i].op, &profile->steps[i]);
    if (count == 0)
        return;
    qsort(operators, count, sizeof *operators, slowest_first);
    print_table("step", profile->steps, profile->count, profile);
    print_table("operator", operators, count, profile);
}

void cli_profile_print_parts(const cli_profile *profile)
{
    if (profile->part_count > 0)
        print_table("part", profile->parts, profile->part_count, profile);
}

static void put_identity(FILE *out, const cli_timed_step *step, size_t index)
{
    fprintf(out, "%s\n    {\"name\": ", index > 0 ? "," : "");
    cli_put_json(out, step->name);
}

void cli_profile_print_json(const char *key, const cli_timed_step *steps, size_t count)
{
    printf(",\n  \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        put_identity(stdout, &steps[i], i);
        if (steps[i].op) {
            fputs(", \"op\": ", stdout);
            cli_put_json(stdout, steps[i].op);
            fputs(", \"part\": ", stdout);
            cli_put_json(stdout, steps[i].part);
        }
        printf(", \"time_ms\": %.6f, \"operations\": %.0f, \"gflops\": %.3f}", steps[i].time_ms,
               steps[i].operations, gflops(&steps[i]));
    }
    fputs(count > 0 ? "\n  ]" : "]", stdout);
}

tn_status cli_profile_write_trace(const cli_profile *profile, tn_outfiles *files, const char *path,
                                  tn_error *err)
{
    cli_draft trace;
    cli_draft_open(&trace);
    FILE *out = trace.stream;
    fputs("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [", out);
    for (size_t i = 0; i < profile->count; i++) {
        const cli_timed_step *step = &profile->steps[i];
        put_identity(out, step, i);
        fputs(", \"cat\": ", out);
        cli_put_json(out, step->op);
        fprintf(out, ", \"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f",
                step->last_start_ms * 1e3, step->last_time_ms * 1e3);
        fprintf(out, ", \"args\": {\"operations\": %.0f, \"part\": ", step->operations);
        cli_put_json(out, step->part);
        fputs("}}", out);
    }
    fputs("\n]}\n", out);
    return cli_draft_save(&trace, files, path, err);
}
