/* What quantizing cost, for people and for programs. */
#include "report/int8.h"

#include <math.h>

#include "report/prose.h"

#define MOST_BLAMED 5

void tn_print_int8_figures(tn_text *text, const tn_int8_outcome *o)
{
    tn_text_format(text, "Against float, on %zu %s sample%s, the signal-to-noise ratio is ",
                   o->sample_count, o->is_held_out ? "held-out" : "calibration",
                   tn_plural(o->sample_count));
    if (o->snr_db == INFINITY)
        tn_text_add(text, "infinite");
    else
        tn_text_format(text, "%.1f dB", o->snr_db);
    if (!isnan(o->agreement))
        tn_text_format(text, " and the top-1 agreement %.0f%%", 100 * o->agreement);
    tn_text_add(text, ".");
}

static void print_repairs(tn_text *text, const tn_int8_outcome *o)
{
    if (o->balanced_count)
        tn_text_format(text, " The channels of %d tensor%s were evened out.", o->balanced_count,
                       tn_plural((size_t)o->balanced_count));
    if (o->spared_count)
        tn_text_format(text, " In float: %d tensor%s, and %.0f%% of the layers' work.",
                       o->spared_count, tn_plural((size_t)o->spared_count), 100 * o->float_share);
    if (o->scheme_count < 2)
        return;
    tn_text_add(text, " The scheme to choose is ");
    tn_text_name(text, o->schemes[o->chosen].name);
    for (int i = 0; i < o->scheme_count; i++) {
        tn_text_add(text, i ? ", " : " (rounding only activations: ");
        tn_text_name(text, o->schemes[i].name);
        tn_text_format(text, " %.1f dB", o->schemes[i].snr_db);
    }
    tn_text_add(text, ").");
}

void tn_print_int8(tn_text *text, const tn_int8_outcome *outcome)
{
    tn_prose prose = {.out = text};
    tn_print_int8_figures(&prose.line, outcome);
    print_repairs(&prose.line, outcome);
    tn_prose_end(&prose, 0, 0);
    tn_prose_finish(&prose);
}

void tn_write_int8(tn_json *json, const tn_int8_outcome *o)
{
    tn_json_object(json, "int8");
    tn_json_number(json, "snr_db", o->snr_db);
    tn_json_number(json, "agreement", o->agreement);
    tn_json_uint(json, "samples", o->sample_count);
    tn_json_bool(json, "held_out", o->is_held_out);
    tn_json_int(json, "balanced_tensors", o->balanced_count);
    tn_json_int(json, "spared_tensors", o->spared_count);
    tn_json_number(json, "float_share", o->float_share);
    tn_json_string(json, "scheme", o->schemes[o->chosen].name);
    tn_json_object(json, "schemes");
    for (int i = 0; i < o->scheme_count; i++)
        tn_json_number(json, o->schemes[i].name, o->schemes[i].snr_db);
    tn_json_end_object(json);
    tn_json_end_object(json);
}

tn_status tn_require_floor(const tn_int8_outcome *o, tn_error *err)
{
    if (o->snr_db >= o->floor_db)
        return TN_OK;
    tn_text text = {0};
    tn_text_format(&text, "int8 changes its answers too much, so nothing was written. ");
    tn_print_int8_figures(&text, o);
    tn_text_format(&text, " The floor is %g dB.", o->floor_db);
    tn_text_add(&text, o->blame_count ? "\n  Rounding each of these alone leaves:" : "");
    for (int i = 0; i < TN_MIN(o->blame_count, MOST_BLAMED); i++) {
        tn_text_format(&text, "\n    %5.1f dB  ", -10 * log10(o->blames[i].noise));
        tn_text_name(&text, o->blames[i].name);
    }
    tn_text_add(&text, "\n  Calibrate on more data, or leave tensors out with --keep-float NAME.");
    if (o->snr_db > -1000)
        tn_text_format(&text, " To accept the loss, give --min-snr=%g.", floor(o->snr_db));
    tn_error_set(err, TN_UNSUPPORTED, "%s", "");
    tn_error_append(err, tn_text_string(&text));
    tn_text_free(&text);
    return TN_UNSUPPORTED;
}
