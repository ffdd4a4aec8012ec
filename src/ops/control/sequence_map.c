/* SequenceMap. */
#include "ops/control/body.h"

static tn_status infer_sequence_map(tn_call *c)
{
    tn_graph *body = tn_attr_graph(c->node, "body");
    if (c->dims) {
        TN_TRY(tn_check_body(c, "body", c->in_count, c->out_count));
        for (int i = 0; i < c->in_count; i++) {
            tn_tensor item = {.dtype = c->in[i]->dtype, .rank = TN_UNKNOWN_RANK};
            tn_describe_input(c, body, i, c->in[i]->is_sequence ? &item : c->in[i]);
        }
        TN_TRY(tn_infer_body(c, "body"));
    }
    for (int i = 1; i < c->in_count; i++)
        if (c->in[i]->is_sequence && tn_dim_differs(c->in[i]->dims[0], c->in[0]->dims[0]))
            return tn_bad_node(c, "the sequences have different lengths, %" PRId64 " and %" PRId64,
                               c->in[0]->dims[0], c->in[i]->dims[0]);
    for (int i = 0; i < c->out_count; i++) {
        const tn_tensor *item = &tn_output(body, i)->tensor;
        if (item->is_sequence || item->is_optional)
            return tn_bad_node(c, "output %d of the body must be a tensor", i);
        tn_set_like(c->out[i], c->in[0]);
        c->out[i]->dtype = item->dtype;
    }
    return TN_OK;
}

static const tn_tensor **items_of(const tn_tensor *sequence)
{
    return sequence->data;
}

static tn_status run_sequence_map(tn_call *c)
{
    tn_frame frame = {0};
    TN_TRY(tn_frame_open(c, "body", &frame));
    for (size_t item = 0; item < tn_count(c->in[0]); item++) {
        for (int i = 0; i < c->in_count; i++)
            frame.inputs[i] = c->in[i]->is_sequence ? items_of(c->in[i])[item] : c->in[i];
        TN_TRY(tn_frame_run(c, &frame));
        for (int i = 0; i < c->out_count; i++)
            if (!(items_of(c->out[i])[item] = tn_keep_tensor(c, frame.outputs[i])))
                return c->err->status;
    }
    return TN_OK;
}

static const tn_op ops[] = {
    {
        .name = "SequenceMap",
        .since = 17,
        .flags = TN_CONTROL_FLAGS,
        .infer = infer_sequence_map,
        .run = run_sequence_map,
    },
};

TN_OP_FAMILY(tn_sequence_map_ops, ops);
