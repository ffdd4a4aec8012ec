/* Moves a Pad with zeros into the Conv that reads it, as exporters of "same" padding write them. */
#include "cpu/fuse/channels_last.h"
#include "cpu/fuse/images.h"
#include "cpu/step.h"
#include "kernels/conv.h"
#include "ops/constant.h"

/* Reads the amounts of a Pad that only adds zeros to the spatial axes. */
static bool read_padding(const tn_node *pad, int rank, int64_t *amounts)
{
    double fill = 0;
    if (!tn_attr_is(pad, "mode", "constant") || tn_input(pad, 3) ||
        (tn_input(pad, 2) && !tn_scalar_value(pad->inputs[2], &fill)) || fill != 0 ||
        tn_read_ints(&pad->inputs[1]->tensor, amounts, 2 * rank) != 2 * rank)
        return false;
    for (int i = 0; i < 2 * rank; i++)
        if (amounts[i] < 0 || amounts[i] > (i % rank < 2 ? 0 : TN_CONV_MAX_EXTENT))
            return false;
    return true;
}

static void absorb_padding(tn_builder *b, tn_node *conv)
{
    const tn_node *pad = tn_is(conv, "Conv") ? tn_made_by(conv->inputs[0], "Pad") : NULL;
    int rank = pad ? pad->outputs[0]->tensor.rank : 0, spatial = rank - 2;
    int64_t amounts[2 * TN_MAX_RANK], pads[2 * TN_MAX_RANK];
    if (!tn_is_image_rank(rank) || !read_padding(pad, rank, amounts))
        return;
    bool has_own = tn_attr_is(conv, "auto_pad", "NOTSET");
    if (!has_own && !tn_attr_is(conv, "auto_pad", "VALID"))
        return;

    size_t count;
    const int64_t *own = tn_attr_ints(conv, "pads", &count);
    for (int i = 0; i < 2 * spatial; i++)
        pads[i] = amounts[i / spatial * rank + 2 + i % spatial] +
                  (has_own && (size_t)i < count ? own[i] : 0);
    tn_node_remove_attr(conv, "auto_pad");
    if (!tn_node_set_attr(b->module, conv, tn_ints("pads", pads, 2 * (size_t)spatial)))
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    tn_node_set_input(conv, 0, pad->inputs[0]);
    tn_remove_if_dead(pad->outputs[0]);
}

tn_status tn_absorb_padding(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, absorb_padding, err);
}
