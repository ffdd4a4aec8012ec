/* How a device holds a model's tensors. */
#include "target/layout.h"

#include <string.h>

#include "ops/constant.h"
#include "ops/table.h"
#include "target/units.h"

/* Those that have a batch, channels, and at least two axes of space. */
#define IMAGE_RANK 4

/* The axis of ONNX's order that a channels-last tensor has at `place`. */
static int axis_at(int place, int rank)
{
    return place == 0 ? 0 : place == rank - 1 ? 1 : place + 1;
}

int tn_device_axes(const tn_target *target, const tn_tensor *tensor, int out[TN_MAX_RANK])
{
    int count = 0, rank = tensor->rank;
    bool moves = target->is_channels_last && rank >= IMAGE_RANK;
    for (int place = !target->has_batch_axis && rank > 1; place < rank; place++)
        out[count++] = moves ? axis_at(place, rank) : place;
    return count;
}

bool tn_is_free_transpose(const tn_target *target, const tn_node *node)
{
    if (!target->is_channels_last || !tn_is(node, "Transpose"))
        return false;
    const tn_attr *perm = tn_attr_find(node, "perm");
    int rank = perm ? (int)perm->count : 0;
    const tn_value *output = node->outputs[0];
    bool enters = node->inputs[0]->is_input && !tn_is_graph_output(output);
    bool leaves = tn_is_graph_output(output) && !output->uses->next && !node->inputs[0]->is_input;
    for (int place = 0; place < rank; place++) {
        enters &= perm->ints[axis_at(place, rank)] == place;
        leaves &= perm->ints[place] == axis_at(place, rank);
    }
    return rank >= IMAGE_RANK && (enters || leaves);
}

static bool is_first_axis(int64_t axis, int rank)
{
    return axis == 0 || axis == -rank;
}

static tn_value *axes_input(const tn_node *node)
{
    const tn_formal *formals = node->signature ? node->signature->inputs : NULL;
    for (int i = 0; formals && formals[i].name; i++)
        if (!strcmp(formals[i].name, "axes") || !strcmp(formals[i].name, "axis"))
            return tn_input(node, i);
    return NULL;
}

bool tn_works_along_batch(tn_module *module, const tn_node *node)
{
    const tn_value *data = tn_input(node, 0);
    if (!data || data->is_constant || data->tensor.rank < 2)
        return false;
    int rank = tn_is(node, "Unsqueeze") ? node->outputs[0]->tensor.rank : data->tensor.rank;
    const tn_attr *axis = tn_attr_find(node, "axis"), *axes = tn_attr_find(node, "axes");
    if (tn_is(node, "Transpose")) {
        const tn_attr *perm = tn_attr_find(node, "perm");
        return !perm || perm->count == 0 || perm->ints[0] != 0;
    }
    if (axis && axis->kind == TN_ATTR_INT && !tn_is_quantizer(node) && !tn_is_dequantizer(node))
        return is_first_axis(axis->i, rank);
    for (size_t i = 0; axes && axes->kind == TN_ATTR_INTS && i < axes->count; i++)
        if (is_first_axis(axes->ints[i], rank))
            return true;
    tn_value *given = axes_input(node);
    if (!given)
        return false;
    if (!given->is_constant || tn_materialize(module, given, NULL) != TN_OK)
        return true;
    for (size_t i = 0; i < tn_count(&given->tensor); i++)
        if (is_first_axis((int64_t)tn_get_double(&given->tensor, i), rank))
            return true;
    return false;
}
