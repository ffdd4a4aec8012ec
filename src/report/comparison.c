/* What `compare` found, as text and as JSON. */
#include "report/comparison.h"

#include <math.h>
#include <stdio.h>

#include "report/int8.h"

const tn_compared *tn_first_divergence(const tn_comparison *c)
{
    for (size_t i = 0; i < c->tensor_count; i++)
        if (tn_relative_error(&c->tensors[i].difference) > c->tolerance)
            return &c->tensors[i];
    return NULL;
}

double tn_noise_at_stake(const tn_comparison *c, const tn_compared *tensor)
{
    return c->int8 ? tensor->output_noise : tensor->stays_float ? 0 : tensor->added_noise;
}

size_t tn_worst_layers(const tn_comparison *c, const tn_compared *worst[TN_WORST_LAYERS])
{
    size_t count = 0;
    for (const tn_compared *layer = c->tensors; layer < c->tensors + c->tensor_count; layer++) {
        double noise = tn_noise_at_stake(c, layer);
        if (!(noise > 0 && isfinite(noise)))
            continue;
        size_t at = count;
        count += count < TN_WORST_LAYERS;
        for (; at > 0 && tn_noise_at_stake(c, worst[at - 1]) < noise; at--)
            if (at < TN_WORST_LAYERS)
                worst[at] = worst[at - 1];
        if (at < TN_WORST_LAYERS)
            worst[at] = layer;
    }
    return count;
}

tn_label tn_snr_label(const tn_difference *d)
{
    tn_label label;
    double snr = tn_snr_db(d);
    if (isfinite(snr))
        snprintf(label.text, sizeof label.text, "%.1f dB", snr);
    else
        snprintf(label.text, sizeof label.text, "%s", snr > 0 ? "exact" : "differs");
    return label;
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)whole;
}

void tn_comparison_summary(const tn_comparison *c, tn_text *out)
{
    tn_text_name(out, c->first);
    tn_text_add(out, c->is_pipes ? ": int8 against float" : " against ");
    tn_text_name(out, c->is_pipes ? "" : c->second);
    tn_text_format(out, ", on %zu sample%s\n", c->sample_count, c->sample_count == 1 ? "" : "s");
    if (c->simulated) {
        tn_text_add(out, "The int8 pipe simulates ");
        tn_text_name(out, c->simulated);
        tn_text_add(out, " on the CPU: it is not bit-exact, and predicts no device speed.\n");
    }
    if (c->is_held_out)
        tn_text_format(
            out, "Another %zu of the data set calibrated it; with --calibrate, all are compared.\n",
            c->calibration_count);
    if (c->also_calibrated > 0)
        tn_text_format(
            out, "It was also calibrated on %zu of the compared samples, which flatters it.\n",
            c->also_calibrated);
    if (c->agreement_total > 0)
        tn_text_format(out, "%s: %.2f%% (%" PRIu64 " of %" PRIu64 ")\n",
                       c->are_detections ? "Detections matched by overlap" : "Top-1 agreement",
                       percent(c->agreed, c->agreement_total), c->agreed, c->agreement_total);
    if (c->labelled > 0)
        tn_text_format(out, "Accuracy: %.2f%% %s, %.2f%% %s, on %" PRIu64 " labelled\n",
                       percent(c->right[0], c->labelled), c->is_pipes ? "float" : "first",
                       percent(c->right[1], c->labelled), c->is_pipes ? "int8" : "second",
                       c->labelled);
    for (size_t i = 0; i < c->output_count; i++) {
        const tn_difference *d = &c->outputs[i];
        tn_text_add(out, "Output ");
        tn_text_name(out, c->output_names[i]);
        if (d->shapes_differ)
            tn_text_add(out, ": the shapes differ");
        else
            tn_text_format(out,
                           ": cosine similarity %.5f, signal-to-noise ratio %s, largest error %.2g",
                           tn_cosine(d), tn_snr_label(d).text, d->largest_error);
        if (d->mismatches > 0)
            tn_text_format(out, ", %" PRIu64 " of %" PRIu64 " values do not match", d->mismatches,
                           d->count);
        tn_text_add(out, "\n");
    }
}

static void print_place(const tn_compared *tensor, bool by_node, tn_text *out)
{
    tn_text_name(out, by_node && tensor->node[0] ? tensor->node : tensor->name);
    tn_text_add(out, " (");
    tn_text_name(out, tensor->op[0] ? tensor->op : "input");
    tn_text_add(out, ")");
}

static void print_worst_layers(const tn_comparison *c, tn_text *out)
{
    const tn_compared *worst[TN_WORST_LAYERS];
    size_t count = tn_worst_layers(c, worst);
    if (count == 0)
        return;
    tn_text_add(out, c->int8 ? "\nLayers that lose most: the noise in the answers when only its "
                               "result is rounded.\n--keep-float NODE spares one.\n"
                             : "\nLayers that lose most: the noise in its own result.\n");
    tn_text_add(out, "  noise added  SNR after  node\n");
    for (size_t i = 0; i < count; i++) {
        tn_text_format(out, "  %10.3f%%  %9s  ", 100 * tn_noise_at_stake(c, worst[i]),
                       tn_snr_label(&worst[i]->difference).text);
        print_place(worst[i], true, out);
        tn_text_add(out, "\n");
    }
}

static void print_tensors(const tn_comparison *c, tn_text *out)
{
    const tn_compared *first = tn_first_divergence(c);
    tn_text_add(out, "\n  largest error  relative        SNR  tensor\n");
    for (const tn_compared *tensor = c->tensors; tensor < c->tensors + c->tensor_count; tensor++) {
        const tn_difference *d = &tensor->difference;
        if (d->shapes_differ)
            tn_text_format(out, "  %34s  ", "the shapes differ");
        else
            tn_text_format(out, "  %13.2e  %8.1e  %9s  ", d->largest_error, tn_relative_error(d),
                           tn_snr_label(d).text);
        print_place(tensor, false, out);
        tn_text_add(out, tensor == first ? "   <- first divergence\n" : "\n");
    }
    if (!first) {
        tn_text_format(out, "\nAll %zu tensors that both name agree within %g.\n", c->tensor_count,
                       c->tolerance);
        return;
    }
    tn_text_format(out, "\nThe first divergence, beyond %g of the largest value, is at ",
                   c->tolerance);
    print_place(first, false, out);
    tn_text_add(out, first->node[0] ? ", from node " : "");
    tn_text_name(out, first->node);
    tn_text_add(out, ".\n");
}

void tn_comparison_text(const tn_comparison *c, tn_text *out)
{
    tn_comparison_summary(c, out);
    if (c->is_pipes)
        print_worst_layers(c, out);
    else
        print_tensors(c, out);
    for (size_t i = 0; i < c->miss_count; i++)
        tn_text_format(out, "%s%s\n", i == 0 ? "\n" : "", c->misses[i]);
}

static void write_difference(tn_json *json, const char *name, const tn_difference *d)
{
    tn_json_string(json, "name", name);
    tn_json_bool(json, "shapes_differ", d->shapes_differ);
    tn_json_uint(json, "mismatches", d->mismatches);
    tn_json_number(json, "max_error", d->largest_error);
    tn_json_number(json, "relative_error", tn_relative_error(d));
    tn_json_number(json, "cosine", tn_cosine(d));
    tn_json_number(json, "snr_db", tn_snr_db(d));
}

static void write_tensor(tn_json *json, const tn_compared *tensor)
{
    tn_json_object(json, NULL);
    write_difference(json, tensor->name, &tensor->difference);
    tn_json_string(json, "node", tensor->node);
    tn_json_string(json, "op", tensor->op);
    tn_json_number(json, "added_noise", tensor->added_noise);
    tn_json_number(json, "output_noise", tensor->output_noise > 0 ? tensor->output_noise : NAN);
    tn_json_end_object(json);
}

static double share(uint64_t part, uint64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : NAN;
}

void tn_comparison_outputs_json(const tn_comparison *c, tn_json *json)
{
    tn_json_array(json, "outputs");
    for (size_t i = 0; i < c->output_count; i++) {
        tn_json_object(json, NULL);
        write_difference(json, c->output_names[i], &c->outputs[i]);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
}

void tn_comparison_json(const tn_comparison *c, tn_text *out)
{
    const tn_compared *first = tn_first_divergence(c), *worst[TN_WORST_LAYERS];
    tn_json json = {.text = out};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_compare_v1");
    tn_json_string(&json, "kind", c->is_pipes ? "pipes" : "models");
    tn_json_string(&json, "simulated", c->simulated);
    tn_json_uint(&json, "samples", c->sample_count);
    tn_json_string(&json, "calibration_data",
                   c->calibration_count == 0 ? NULL
                   : c->is_held_out          ? "held_out"
                                             : "given");
    tn_json_number(&json, "calibration_samples",
                   c->calibration_count > 0 ? (double)c->calibration_count : NAN);
    tn_json_number(&json, "also_calibrated",
                   c->calibration_count > 0 ? (double)c->also_calibrated : NAN);
    tn_json_bool(&json, "passed", c->miss_count == 0);
    tn_json_string(&json, "agreement_kind",
                   c->agreement_total == 0 ? NULL
                   : c->are_detections     ? "overlap"
                                           : "top1");
    tn_json_number(&json, "agreement", share(c->agreed, c->agreement_total));
    tn_json_number(&json, "reference_accuracy", share(c->right[0], c->labelled));
    tn_json_number(&json, "accuracy", share(c->right[1], c->labelled));
    tn_json_number(&json, "tolerance", c->tolerance);
    tn_json_string(&json, "first_divergence", first ? first->name : NULL);
    tn_comparison_outputs_json(c, &json);
    if (c->int8)
        tn_write_int8(&json, c->int8);
    tn_json_array(&json, "worst_layers");
    for (size_t i = 0, count = tn_worst_layers(c, worst); i < count; i++)
        write_tensor(&json, worst[i]);
    tn_json_end_array(&json);
    tn_json_array(&json, "tensors");
    for (size_t i = 0; i < c->tensor_count; i++)
        write_tensor(&json, &c->tensors[i]);
    tn_json_end_array(&json);
    tn_json_end_object(&json);
    tn_text_add(out, "\n");
}
