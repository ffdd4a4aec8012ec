/* The steps for MaxPool, AveragePool and the means of whole images. */
#include "cpu/fuse/channels_last.h"
#include "cpu/step.h"
#include "cpu/steps/image.h"
#include "kernels/pooling.h"

typedef struct pool_state {
    tn_image_recipe image;
    tn_pooling_kind kind;
} pool_state;

static tn_status read_window(tn_call *c, tn_tensor *shape, tn_window *window)
{
    TN_TRY(tn_infer_image(c, shape));
    return tn_window_read(c->node, c->dims, shape, NULL, window, c->err);
}

static tn_status infer_pool(tn_call *c)
{
    tn_tensor shape;
    tn_window window;
    TN_TRY(read_window(c, &shape, &window));
    tn_window_set_shape(&window, shape.dims[0], shape.dims[1], &shape);
    tn_set_shape_last(c->out[0], &shape);
    return TN_OK;
}

static tn_status run_pool(tn_call *c)
{
    const pool_state *state = c->node->state;
    tn_tensor shape;
    tn_window window;
    TN_TRY(read_window(c, &shape, &window));
    tn_image_part parts[TN_MAX_IMAGE_PARTS];
    tn_pooling pooling = {tn_image_of(c, parts), .kind = state->kind, .output = c->out[0]->data};
    tn_read_slides(&window, pooling.axes);
    tn_workspace space = tn_workspace_of(c, state->image.isa);
    tn_pool_image(&pooling, &space);
    return TN_OK;
}

static const tn_op pool_op = {.name = "Pool", .infer = infer_pool, .run = run_pool};

bool tn_make_pool_step(tn_builder *b, tn_node *node)
{
    bool is_max = tn_is(node, "MaxPool") && (node->output_count == 1 || !node->outputs[1]->uses);
    if (!is_max && !tn_is(node, "AveragePool"))
        return false;
    tn_value *x = node->inputs[0], *result;
    if (!tn_is_float32(x, 0) || !tn_is_image_rank(x->tensor.rank) || x->tensor.dims[1] <= 0)
        return false;

    tn_pooling_kind mean =
        tn_attr_int(node, "count_include_pad") ? TN_POOL_MEAN_WITH_PADS : TN_POOL_MEAN;
    pool_state state = {{.rank = x->tensor.rank}, is_max ? TN_POOL_MAX : mean};
    tn_image_parts parts =
        tn_find_image_parts(tn_channels_last(b, x, x->tensor.rank), (size_t)x->tensor.dims[1]);
    tn_emit_image_step(b, &pool_op, tn_keep_state(b, &state, sizeof state), TN_NO_INPUTS, &parts,
                       TN_WINDOW_ATTRS(node), &result, 1);
    tn_substitute_last(b, node->outputs[0], result);
    return true;
}

static tn_status infer_means(tn_call *c)
{
    tn_tensor shape;
    TN_TRY(tn_infer_image(c, &shape));
    tn_set_one_pixel(c->out[0], &shape);
    return TN_OK;
}

static tn_status run_means(tn_call *c)
{
    tn_image_part parts[TN_MAX_IMAGE_PARTS];
    tn_image image = tn_image_of(c, parts);
    tn_workspace space = tn_workspace_of(c, ((const tn_image_recipe *)c->node->state)->isa);
    return tn_image_means(&image, TN_PLAIN_NUMBERS, c->out[0]->data, &space) ? TN_OK
                                                                             : c->err->status;
}

static const tn_op means_op = {.name = "ImageMeans", .infer = infer_means, .run = run_means};

tn_value *tn_emit_image_means(tn_builder *b, tn_value *last)
{
    tn_image_recipe state = {.rank = last->tensor.rank};
    tn_image_parts parts = tn_find_image_parts(last, (size_t)tn_row_length(last));
    tn_value *result;
    tn_emit_image_step(b, &means_op, tn_keep_state(b, &state, sizeof state), TN_NO_INPUTS, &parts,
                       TN_NO_ATTRS, &result, 1);
    return result;
}

tn_value *tn_averaged_image(const tn_node *node)
{
    const tn_image_recipe *recipe = node->op == &means_op ? node->state : NULL;
    bool is_whole = recipe && recipe->part_count == 1 && recipe->parts->stride == recipe->channels;
    return is_whole ? node->inputs[0] : NULL;
}
