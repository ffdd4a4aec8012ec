/* Values that may be absent. */
#include "ops/tensor/common.h"

static tn_status infer_optional(tn_call *c)
{
    tn_tensor *out = c->out[0];
    const tn_attr *type = tn_attr_given(c->node, "type");
    if (tn_in(c, 0)) {
        tn_set_like(out, c->in[0]);
    } else if (type) {
        tn_set_like(out, type->type);
        tn_set_shape(out, 1, (tn_dim[]){0});
        out->is_absent = true;
    } else {
        return tn_bad_node(c, "it needs an input, or a 'type' for the value that is absent");
    }
    out->is_optional = true;
    return TN_OK;
}

static tn_status infer_has_element(tn_call *c)
{
    tn_set_rank(c->out[0], 0);
    const tn_tensor *in = tn_in(c, 0);
    if (in && (in->is_optional || in->dtype == TN_UNDEFINED))
        return TN_OK;
    return tn_set_symbolic(c, c->out[0], &(tn_dim){in != NULL});
}

static tn_status run_has_element(tn_call *c)
{
    tn_set_int(c->out[0], 0, tn_in(c, 0) && !c->in[0]->is_absent);
    return TN_OK;
}

/* An absent value is an error only at run time, since the node may be in a branch not taken. */
static tn_status infer_get_element(tn_call *c)
{
    tn_tensor *out = c->out[0];
    if (c->in[0]->is_absent && !c->dims)
        return tn_bad_data(c, "the optional holds nothing");
    tn_set_like(out, c->in[0]);
    if (c->in[0]->is_absent)
        tn_set_rank(out, out->is_sequence ? 1 : TN_UNKNOWN_RANK);
    out->is_optional = out->is_absent = false;
    return TN_OK;
}

static tn_status run_get_element(tn_call *c)
{
    return c->in[0]->is_absent ? tn_bad_data(c, "the optional holds nothing") : tn_run_copy(c);
}

#define OPTIONAL(op, infer_fn, kernel)                                                             \
    {                                                                                              \
        .name = (op), .since = 15, .flags = TN_OP_ANY_TYPE, .infer = (infer_fn), .run = (kernel)   \
    }

static const tn_op ops[] = {
    OPTIONAL("Optional", infer_optional, tn_run_copy),
    OPTIONAL("OptionalHasElement", infer_has_element, run_has_element),
    OPTIONAL("OptionalGetElement", infer_get_element, run_get_element),
};

TN_OP_FAMILY(tn_optional_ops, ops);
