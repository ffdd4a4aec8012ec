/* A GatherND of rows from a Concat, which is how a cache of keys or values is brought up to date,
 * reads the two parts where they lie. */
#include <string.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/view.h"

/* The parts are (batch, heads, rows, size), and the indices (batch, heads, wanted rows, 1). */
enum { IN_FIRST, IN_SECOND, IN_INDICES };
enum { ROWS_AXIS = 2, RANK = 4 };

static tn_status infer_joined_gather(tn_call *c)
{
    tn_set_like(c->out[0], c->in[IN_FIRST]);
    c->out[0]->dims[ROWS_AXIS] = c->in[IN_INDICES]->dims[ROWS_AXIS];
    for (int axis = 0; axis < RANK; axis++)
        for (int i = IN_SECOND; i <= (axis < ROWS_AXIS ? IN_INDICES : IN_SECOND); i++)
            if (axis != ROWS_AXIS && tn_dim_differs(c->in[i]->dims[axis], c->out[0]->dims[axis]))
                return tn_bad_data(c, "%s does not go with %s, on axis %d",
                                   tn_tensor_label(c->dims, c->in[i]).text,
                                   tn_tensor_label(c->dims, c->in[IN_FIRST]).text, axis);
    return TN_OK;
}

static void copy_rows(void *context, size_t i, size_t end)
{
    const tn_call *c = context;
    const int64_t *indices = c->in[IN_INDICES]->data;
    int64_t first = c->in[IN_FIRST]->dims[ROWS_AXIS], second = c->in[IN_SECOND]->dims[ROWS_AXIS];
    size_t wanted = (size_t)c->out[0]->dims[ROWS_AXIS];
    size_t row = (size_t)c->out[0]->dims[RANK - 1] * tn_element_size(c->out[0]);
    for (size_t count; i < end; i += count) {
        int64_t index = indices[i] + (indices[i] < 0 ? first + second : 0);
        const tn_tensor *part = c->in[index < first ? IN_FIRST : IN_SECOND];
        size_t at = (size_t)(index < first ? index : index - first);
        size_t rows = (size_t)part->dims[ROWS_AXIS];
        size_t most = TN_MIN(TN_MIN(wanted - i % wanted, end - i), rows - at);
        for (count = 1; count < most && indices[i + count] == indices[i] + (int64_t)count;)
            count++;
        memcpy((char *)c->out[0]->data + i * row,
               (char *)part->data + (i / wanted * rows + at) * row, count * row);
    }
}

static tn_status run_joined_gather(tn_call *c)
{
    int64_t rows = c->in[IN_FIRST]->dims[ROWS_AXIS] + c->in[IN_SECOND]->dims[ROWS_AXIS];
    const int64_t *indices = c->in[IN_INDICES]->data;
    size_t count = tn_count(c->in[IN_INDICES]);
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_check_index(c, &(int64_t){indices[i]}, rows, ROWS_AXIS));
    tn_for_ranges(c->pool, count, tn_byte_size(c->out[0]) / count, copy_rows, c);
    return TN_OK;
}

static const tn_op joined_gather = {
    .name = "JoinedGather", .infer = infer_joined_gather, .run = run_joined_gather};

static void fuse_joined_gather(tn_builder *b, tn_node *node)
{
    const tn_node *concat = tn_is(node, "GatherND") ? tn_made_by(node->inputs[0], "Concat") : NULL;
    if (!concat || concat->input_count != 2 || !tn_only_consumer(node->inputs[0]) ||
        tn_attr_int(concat, "axis") != ROWS_AXIS || tn_attr_int(node, "batch_dims") != ROWS_AXIS)
        return;
    const tn_tensor *indices = &node->inputs[1]->tensor;
    if (concat->inputs[0]->tensor.rank == RANK && concat->inputs[1]->tensor.rank == RANK &&
        concat->inputs[0]->tensor.dtype != TN_STRING && indices->dtype == TN_INT64 &&
        indices->rank == RANK && indices->dims[RANK - 1] == 1)
        tn_substitute(b, node->outputs[0],
                      tn_emit_step(b, &joined_gather, NULL,
                                   TN_IN(concat->inputs[0], concat->inputs[1], node->inputs[1])));
}

tn_status tn_fuse_joined_gathers(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_joined_gather, err);
}
