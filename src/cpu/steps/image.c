/* Finds the parts of a step's image when it is made, and hands them to its kernel when it runs. */
#include "cpu/steps/image.h"

#include "cpu/fuse/channels_last.h"
#include "cpu/step.h"

/* The nodes to look through for one image. */
#define SEARCH_BUDGET 400

bool tn_is_image(const tn_value *last)
{
    return tn_is_float32(last, 0) && tn_is_image_rank(last->tensor.rank) && tn_row_length(last) > 0;
}

tn_image_parts tn_whole_image(tn_value *x, size_t channels)
{
    return (tn_image_parts){{x}, {{0, channels, channels}}, 1};
}

static bool have_known_channels(tn_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!tn_is_image(values[i]))
            return false;
    return true;
}

/* Where a Slice of consecutive channels, and of nothing else, starts. */
static bool read_slice(const tn_node *node, size_t *first)
{
    const tn_value *x = node->inputs[0], *axes = tn_input(node, 3), *steps = tn_input(node, 4);
    int64_t start, axis, step = 1;
    if (!tn_is_image(x) || !axes || tn_read_ints(&axes->tensor, &axis, 1) != 1 ||
        tn_read_ints(&node->inputs[1]->tensor, &start, 1) != 1 ||
        (steps && tn_read_ints(&steps->tensor, &step, 1) != 1))
        return false;
    *first = (size_t)(start < 0 ? TN_MAX(start + tn_row_length(x), 0) : start);
    return step == 1 && (axis == -1 || axis == x->tensor.rank - 1) && tn_is_image(node->outputs[0]);
}

/* Adds those channels of `x`. False if there are too many parts or nodes. */
static bool add_parts(tn_image_parts *parts, tn_value *x, size_t first, size_t end, int *budget)
{
    const tn_node *node = x->producer;
    size_t start = 0;
    if (--*budget < 0)
        return false;
    if (tn_is(node, "Concat") && tn_is_on_last_axis(node) &&
        have_known_channels(node->inputs, node->input_count)) {
        for (int i = 0; i < node->input_count && start < end; i++) {
            size_t stop = start + (size_t)tn_row_length(node->inputs[i]);
            if (stop > first && !add_parts(parts, node->inputs[i], TN_MAX(first, start) - start,
                                           TN_MIN(end, stop) - start, budget))
                return false;
            start = stop;
        }
        return true;
    }
    if (tn_is(node, "Split") && tn_is_on_last_axis(node) && tn_is_image(node->inputs[0]) &&
        have_known_channels(node->outputs, node->output_count)) {
        for (int i = 0; i < x->output_index; i++)
            start += (size_t)tn_row_length(node->outputs[i]);
    } else if (!tn_is(node, "Slice") || !read_slice(node, &start)) {
        if (parts->count == TN_MAX_IMAGE_PARTS)
            return false;
        parts->values[parts->count] = x;
        parts->recipes[parts->count++] =
            (struct tn_part_recipe){first, end - first, (size_t)tn_row_length(x)};
        return true;
    }
    return add_parts(parts, node->inputs[0], start + first, start + end, budget);
}

tn_image_parts tn_find_image_parts(tn_value *x, size_t channels)
{
    tn_image_parts parts = {0};
    bool found = tn_is_image(x) && (size_t)tn_row_length(x) == channels &&
                 add_parts(&parts, x, 0, channels, &(int){SEARCH_BUDGET});
    return found ? parts : tn_whole_image(x, channels);
}

tn_node *tn_emit_image_step(tn_builder *b, const tn_op *op, tn_image_recipe *state,
                            tn_inputs others, const tn_image_parts *parts, tn_attrs attrs,
                            tn_value **outputs, int output_count)
{
    int count = others.count + parts->count;
    tn_value **inputs = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    void *recipes = tn_keep_state(b, parts->recipes, (size_t)parts->count * sizeof *parts->recipes);
    if (b->status == TN_OK) {
        *state = (tn_image_recipe){others.count, parts->count,     state->rank,    0,
                                   recipes,      state->is_planar, tn_choose_isa()};
        for (int i = 0; i < count; i++)
            inputs[i] = i < others.count ? others.items[i] : parts->values[i - others.count];
        for (int i = 0; i < parts->count; i++)
            state->channels += parts->recipes[i].channels;
    }
    return tn_emit_internal(b, op, state, (tn_inputs){inputs, count}, attrs, outputs, output_count);
}

static tn_dim size_of_part(const tn_image_recipe *recipe, const tn_tensor *part, int axis)
{
    if (part->rank == TN_UNKNOWN_RANK)
        return TN_DIM_UNKNOWN;
    return part->dims[recipe->is_planar ? axis : tn_axis_when_last(axis, recipe->rank)];
}

tn_status tn_infer_image(tn_call *c, tn_tensor *shape)
{
    const tn_image_recipe *recipe = c->node->state;
    *shape = (tn_tensor){.dtype = TN_FLOAT32};
    tn_set_rank(shape, recipe->rank);
    for (int i = 0; i < recipe->part_count; i++) {
        const tn_tensor *part = c->in[recipe->first_input + i];
        if (part->rank != TN_UNKNOWN_RANK && part->rank != recipe->rank)
            return tn_bad_node(c, "the input has %d axes, but needs %d", part->rank, recipe->rank);
        tn_dim channels = size_of_part(recipe, part, 1);
        if (tn_dim_differs(channels, (tn_dim)recipe->parts[i].stride))
            return tn_bad_node(c, "input has %" PRId64 " channels, but the weights expect %zu",
                               channels, recipe->parts[i].stride);
        for (int axis = 0; axis < recipe->rank; axis += axis == 0 ? 2 : 1) {
            tn_dim size = size_of_part(recipe, part, axis);
            if (tn_dim_differs(shape->dims[axis], size))
                return tn_bad_node(c,
                                   "the tensors concatenated for it have sizes %" PRId64
                                   " and %" PRId64 " on axis %d, but must agree",
                                   shape->dims[axis], size, axis);
            shape->dims[axis] = tn_dim_merge(shape->dims[axis], size);
        }
    }
    shape->dims[1] = (tn_dim)recipe->channels;
    return TN_OK;
}

void tn_set_shape_last(tn_tensor *out, const tn_tensor *shape)
{
    out->dtype = TN_FLOAT32;
    out->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        out->dims[tn_axis_when_last(axis, shape->rank)] = shape->dims[axis];
}

void tn_set_one_pixel(tn_tensor *out, const tn_tensor *shape)
{
    tn_set_shape_last(out, shape);
    for (int axis = 1; axis < out->rank - 1; axis++)
        out->dims[axis] = 1;
}

/* The first of the image's three axes that a tensor has. A sequence has only a height. */
static int first_image_axis(int spatial_rank)
{
    return spatial_rank == 3 ? TN_DEPTH : TN_HEIGHT;
}

tn_image tn_image_of(const tn_call *c, tn_image_part *parts)
{
    const tn_image_recipe *recipe = c->node->state;
    const tn_tensor *const *in = c->in + recipe->first_input;
    size_t sizes[TN_IMAGE_AXES] = {1, 1, 1};
    for (int i = 0; i < recipe->rank - 2; i++)
        sizes[first_image_axis(recipe->rank - 2) + i] = (size_t)size_of_part(recipe, in[0], 2 + i);
    for (int i = 0; i < recipe->part_count; i++) {
        struct tn_part_recipe part = recipe->parts[i];
        parts[i] =
            (tn_image_part){(const float *)in[i]->data + part.first, part.channels, part.stride};
    }
    return (tn_image){.batch = (size_t)in[0]->dims[0],
                      .depth = sizes[TN_DEPTH],
                      .height = sizes[TN_HEIGHT],
                      .width = sizes[TN_WIDTH],
                      .channels = recipe->channels,
                      .parts = parts,
                      .part_count = (size_t)recipe->part_count,
                      .is_planar = recipe->is_planar};
}

void tn_read_slides(const tn_window *window, tn_slide *axes)
{
    for (int i = 0; i < TN_IMAGE_AXES; i++)
        axes[i] = (tn_slide){.output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    for (int i = 0; i < window->rank; i++) {
        const tn_window_axis *a = &window->axes[i];
        axes[first_image_axis(window->rank) + i] =
            (tn_slide){(size_t)a->output,   (size_t)a->kernel, (size_t)a->stride,
                       (size_t)a->dilation, a->pad_begin,      a->pad_end};
    }
}

static void *take_scratch(void *call, size_t count, size_t size)
{
    return tn_scratch(call, count, size);
}

tn_workspace tn_workspace_of(tn_call *c, tn_isa isa)
{
    return (tn_workspace){isa, c->pool, take_scratch, c};
}
