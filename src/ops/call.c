/* What inference functions and kernels share. */
#include <string.h>

#include "ops/op.h"

static void *take(tn_call *c, void *(*from)(tn_call *, size_t), size_t count, size_t size)
{
    size_t total;
    return from(c, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *tn_scratch(tn_call *c, size_t count, size_t size)
{
    return take(c, c->host->scratch, count, size);
}

void *tn_keep(tn_call *c, size_t count, size_t size)
{
    return take(c, c->host->keep, count, size);
}

tn_tensor *tn_keep_tensor(tn_call *c, const tn_tensor *tensor)
{
    tn_tensor *copy = tn_keep(c, 1, sizeof *copy);
    void *data = copy ? tn_keep(c, 1, tn_byte_size(tensor)) : NULL;
    if (!data)
        return NULL;
    *copy = *tensor;
    copy->data = memcpy(data, tensor->data, tn_byte_size(tensor));
    return copy;
}

tn_status tn_allocate_output(tn_call *c, int index)
{
    tn_tensor *out = c->out[index];
    TN_TRY(tn_shape_check(out, c->err));
    if (!tn_shape_is_known(out))
        return tn_bad_data(c, "the shape of output %d is not determined by the inputs", index);
    return c->host->allocate_output(c, index);
}

tn_status tn_check_interrupt(tn_call *c)
{
    return tn_stop_check(tn_pool_stop(c->pool), c->err);
}

uint64_t tn_random_seed(tn_call *c)
{
    return c->host->random_seed(c);
}

tn_status tn_infer_like_input(tn_call *c)
{
    tn_set_shape(c->out[0], c->in[0]->rank, c->in[0]->dims);
    if (c->out[0]->dtype == TN_UNDEFINED)
        c->out[0]->dtype = c->in[0]->dtype;
    return TN_OK;
}

tn_status tn_broadcast_with(tn_call *c, tn_tensor *out, const tn_tensor *other)
{
    if (out->rank < 0 || other->rank < 0) {
        out->rank = TN_UNKNOWN_RANK;
        return TN_OK;
    }
    tn_dim dims[TN_MAX_RANK];
    int rank = TN_MAX(out->rank, other->rank);
    for (int back = 1; back <= rank; back++) {
        tn_dim a = back <= out->rank ? out->dims[out->rank - back] : 1;
        tn_dim b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (tn_dim_differs(a, b) && a != 1 && b != 1)
            return tn_bad_node(c, "the shapes %s and %s do not broadcast",
                               tn_shape_label(c->dims, out->rank, out->dims).text,
                               tn_shape_label(c->dims, other->rank, other->dims).text);
        dims[rank - back] = tn_dim_broadcast(c->dims, a, b);
    }
    tn_set_shape(out, rank, dims);
    return TN_OK;
}

tn_status tn_infer_broadcast(tn_call *c)
{
    c->out[0]->rank = 0;
    for (int i = 0; i < c->in_count; i++)
        if (c->in[i])
            TN_TRY(tn_broadcast_with(c, c->out[0], c->in[i]));
    if (c->out[0]->dtype == TN_UNDEFINED && c->in_count > 0 && c->in[c->in_count - 1])
        c->out[0]->dtype = c->in[c->in_count - 1]->dtype;
    return TN_OK;
}

tn_status tn_check_axis(tn_call *c, int64_t axis, int rank, int *out)
{
    *out = 0;
    if (axis < -rank || axis >= rank)
        return tn_bad_node(c, "axis %" PRId64 " is out of range for a tensor of rank %d", axis,
                           rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return TN_OK;
}

tn_status tn_check_rank(tn_call *c, int64_t rank)
{
    if (rank <= TN_MAX_RANK)
        return TN_OK;
    return tn_fail(c->err, TN_LIMIT,
                   "needs a tensor of rank %" PRId64 ", but the limit, max-rank, is at most %d",
                   rank, TN_MAX_RANK);
}

tn_status tn_set_symbolic(tn_call *c, tn_tensor *out, const tn_dim *elements)
{
    if (!c->dims || !tn_shape_is_known(out) || tn_count(out) > TN_MAX_SYMBOLIC)
        return TN_OK;
    size_t count = tn_count(out);
    tn_dim *kept = tn_arena_copy(c->dims->interned.arena, elements, count * sizeof *kept);
    if (!kept)
        return tn_out_of_memory(c->err);
    for (size_t i = 0; i < count; i++)
        if (kept[i] == TN_DIM_INVALID)
            kept[i] = TN_DIM_UNKNOWN; /* the kernel decides what an overflow gives */
    out->symbolic = kept;
    return TN_OK;
}
