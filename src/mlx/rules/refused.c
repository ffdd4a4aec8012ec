/* Primitives that are refused. Their shapes are still inferred, for the sake of later nodes. */
#include "mlx/emit.h"

void tn_mlx_refuse(tn_builder *b, const tn_node *node)
{
    tn_builder_fail(
        b, TN_UNSUPPORTED, "%s",
        tn_mlx_is(node, "Complex")
            ? "its complex result goes to a node that cannot be converted"
            : "ONNX has no matrix inverses or factorizations; compute it outside the model");
}

/* The leading axes of the input, and then a vector or, with `columns`, a matrix. */
static void set_factor(tn_call *c, int index, tn_dim rows, const tn_dim *columns)
{
    if (index >= c->out_count)
        return;
    tn_tensor *out = c->out[index];
    tn_set_like(out, c->in[0]);
    out->dims[out->rank - 2] = rows;
    if (columns)
        out->dims[out->rank - 1] = *columns;
    else
        out->rank--;
    if (tn_mlx_is(c->node, "Eig"))
        out->dtype = TN_COMPLEX64;
    else if (!columns && out->dtype == TN_COMPLEX64)
        out->dtype = TN_FLOAT32;
}

tn_status tn_mlx_infer_factors(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    if (x->rank < 2)
        return x->rank < 0 ? TN_OK : tn_bad_node(c, "the input must have at least two axes");
    tn_dim rows = x->dims[x->rank - 2], columns = x->dims[x->rank - 1];
    tn_dim least = tn_dim_min(c->dims, rows, columns);
    if (tn_mlx_is(c->node, "QRF")) {
        set_factor(c, 0, rows, &least);
        set_factor(c, 1, least, &columns);
    } else if (c->out_count == 3) {
        set_factor(c, 0, rows, &rows);
        set_factor(c, 1, least, NULL);
        set_factor(c, 2, columns, &columns);
    } else {
        set_factor(c, 0, least, NULL);
        set_factor(c, 1, rows, &columns);
    }
    return TN_OK;
}
