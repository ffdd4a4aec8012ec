/* Recognizing quantized units. */
#include "target/units.h"

#include <string.h>

/* In any domain that tenon knows them in: runtimes have their own, for more types. */
static bool is_named(const tn_node *node, const char *type)
{
    return node && node->op && !strcmp(node->type, type);
}

bool tn_is_dequantizer(const tn_node *node)
{
    return is_named(node, "DequantizeLinear");
}

bool tn_is_quantizer(const tn_node *node)
{
    return is_named(node, "QuantizeLinear");
}

static bool is_operator(const tn_node *node)
{
    return node && node->graph && node != node->graph->result && !tn_is_dequantizer(node) &&
           !tn_is_quantizer(node);
}

static bool is_computed_float(const tn_value *value)
{
    return value && !value->is_constant && tn_dtype_is_float(value->tensor.dtype);
}

bool tn_computes_in_float(const tn_node *node)
{
    for (int i = 0; is_operator(node) && i < node->input_count; i++)
        if (is_computed_float(node->inputs[i]))
            return true;
    return false;
}

static bool reads_dequantized(const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (is_computed_float(node->inputs[i]) && !tn_is_dequantizer(node->inputs[i]->producer))
            return false;
    return tn_computes_in_float(node);
}

static bool is_activation_of(const tn_node *node, const tn_value *value)
{
    return (tn_is(node, "Relu") || tn_is(node, "Clip")) && tn_input(node, 0) == value &&
           tn_only_consumer(value) == node;
}

/* NULL unless QuantizeLinear is all that reads the value. */
static const tn_node *quantizer_of(const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (use->index != 0 || !tn_is_quantizer(use->node))
            return NULL;
    return value->uses ? value->uses->node : NULL;
}

static const tn_node *quantizer_after(const tn_value *value)
{
    const tn_node *next = tn_only_consumer(value);
    return quantizer_of(is_activation_of(next, value) ? next->outputs[0] : value);
}

static bool heads_unit(const tn_node *node)
{
    if (!is_operator(node) || !reads_dequantized(node))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *output = node->outputs[i];
        if (output->uses && is_computed_float(output) && !quantizer_after(output))
            return false;
    }
    return true;
}

static bool trails_unit(const tn_node *node)
{
    const tn_value *input = is_operator(node) ? tn_input(node, 0) : NULL;
    return is_computed_float(input) && is_activation_of(node, input) && heads_unit(input->producer);
}

bool tn_is_quantized(const tn_node *node)
{
    return heads_unit(node) || trails_unit(node);
}

bool tn_is_within_unit(const tn_node *node, int input)
{
    const tn_value *value = tn_input(node, input);
    if (!is_computed_float(value))
        return false;
    if (tn_is_dequantizer(value->producer))
        return heads_unit(node);
    return input == 0 &&
           (tn_is_quantizer(node) ? tn_is_quantized(value->producer) : trails_unit(node));
}

bool tn_borders_unit(const tn_node *node)
{
    if (!tn_is_dequantizer(node))
        return tn_is_quantizer(node) && tn_is_within_unit(node, 0);
    for (const tn_use *use = node->outputs[0]->uses; use; use = use->next)
        if (!heads_unit(use->node))
            return false;
    return node->outputs[0]->uses != NULL;
}

const tn_node *tn_rounding_of(const tn_node *node, const tn_value *value)
{
    if (value->producer == node)
        return quantizer_after(value);
    if (tn_is_dequantizer(value->producer))
        return value->producer;
    return is_activation_of(node, value) ? quantizer_after(value) : NULL;
}

tn_value *tn_integers_of(const tn_node *rounding)
{
    return tn_is_quantizer(rounding) ? rounding->outputs[0] : rounding->inputs[0];
}

bool tn_is_weight(const tn_value *value)
{
    const tn_node *producer = value->producer;
    if (value->is_constant || !tn_is_dequantizer(producer))
        return value->is_constant;
    for (int i = 0; i < producer->input_count; i++)
        if (producer->inputs[i] && !producer->inputs[i]->is_constant)
            return false;
    return true;
}
