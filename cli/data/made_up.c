/* Inputs for a run that was given none. */
#include "data/made_up.h"

#include <math.h>

#include "data/array.h"
#include "util/terminal.h"

/* SplitMix64, scaled into (0, 1). */
static double uniform(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ((double)((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
}

static float normal(uint64_t *state)
{
    double radius = sqrt(-2 * log(uniform(state)));
    return (float)(radius * cos(2 * M_PI * uniform(state)));
}

static tn_status choose_shape(const tn_port *port, int64_t *shape, tn_error *err)
{
    const double most_elements = 0x1p32;
    double elements = 1;
    for (int i = 0; i < port->rank; i++) {
        shape[i] = port->shape[i] >= 0 ? port->shape[i]
                                       : CLI_MIN(CLI_MAX(1, port->least[i]), port->most[i]);
        elements *= (double)shape[i];
    }
    if (port->rank < 0 || elements > most_elements)
        return cli_bad_input(err,
                             "input '%s' %s to make up; give it with -i, or fix it with --shape",
                             port->name, port->rank < 0 ? "has no declared shape" : "is too large");
    return TN_OK;
}

static tn_status make_up(cli_arena *arena, const tn_port *port, uint64_t *state, tn_array *out,
                         tn_error *err)
{
    if (port->is_sequence) {
        *out = (tn_array){port->dtype, 1, CLI_NEW(arena, int64_t, 1), .kind = TN_ARRAY_SEQUENCE};
        return TN_OK;
    }
    int64_t *shape = CLI_NEW(arena, int64_t, (size_t)CLI_MAX(port->rank, 0));
    CLI_TRY(choose_shape(port, shape, err));
    bool is_real = cli_is_real(port->dtype), is_float = cli_is_float(port->dtype);
    *out = cli_array_new(arena, is_real ? TN_FLOAT32 : port->dtype, port->rank, shape);
    size_t count = tn_array_count(out);
    for (size_t i = 0; i < count; i++) {
        if (is_real)
            ((float *)out->data)[i] = is_float ? normal(state) : 1;
        else if (port->dtype == TN_STRING)
            ((tn_string *)out->data)[i].bytes = "";
    }
    return cli_array_as(arena, out, port->dtype, out, err);
}

tn_status cli_make_up_inputs(cli_inputs *inputs, tn_error *err)
{
    int64_t seed = 0;
    CLI_TRY(cli_integer(inputs->call, "seed", 0, INT64_MAX, &seed, err));
    if (inputs->count > 0 && !inputs->is_quiet)
        cli_note("no -i was given, so floats are seeded random numbers, and integers and free "
                 "dimensions are 1");
    uint64_t state = (uint64_t)seed;
    for (size_t i = 0; i < inputs->count; i++) {
        const tn_port *port = tn_model_input(inputs->model, i);
        if (!port->is_optional)
            CLI_TRY(make_up(inputs->arena, port, &state, &inputs->arrays[i], err));
    }
    return TN_OK;
}
