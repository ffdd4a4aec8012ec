/* The step that runs a quantized convolution or matrix product. */
#include "cpu/steps/int8_layer.h"

#include <string.h>

#include "base/file.h"
#include "cpu/fuse/channels_last.h"
#include "cpu/step.h"
#include "cpu/steps/image.h"
#include "cpu/weights.h"

enum { CODES, SCALE, ZERO, RESIDUAL };

typedef struct state {
    tn_isa isa;
    const tn_int8_product_kernels *products;
    tn_int8_layer layer; /* all that does not change from run to run */
    tn_tensor weights;   /* their shape */
    bool is_conv;
    size_t outputs;
    const int32_t *weight_sums, *weight_zeros, *sum_bias;
    const float *weight_scales;
} state;

static size_t list_length(const state *s)
{
    return tn_round_up(s->outputs + TN_INT8_COLUMNS, TN_PANEL);
}

static tn_dtype result_type(const tn_int8_output *output)
{
    if (output->result == TN_GIVE_CODES)
        return output->coding.flip ? TN_INT8 : TN_UINT8;
    return output->result == TN_GIVE_SUMS ? TN_INT32 : TN_FLOAT32;
}

static tn_status read_window(const tn_call *c, tn_window *window)
{
    const state *s = c->node->state;
    const tn_tensor *last = c->in[CODES];
    tn_tensor first = {.rank = last->rank};
    for (int axis = 0; axis < last->rank; axis++)
        first.dims[axis] = last->dims[tn_axis_when_last(axis, last->rank)];
    return tn_window_read(c->node, c->dims, &first, &s->weights, window, c->err);
}

static tn_status infer_layer(tn_call *c)
{
    const state *s = c->node->state;
    const tn_tensor *x = c->in[CODES];
    tn_tensor *y = c->out[0];
    tn_dim inputs = (tn_dim)(s->layer.groups * s->layer.group_inputs);
    if (x->rank < 1 || (s->is_conv && x->rank != s->weights.rank) ||
        tn_dim_differs(x->dims[x->rank - 1], inputs))
        return tn_bad_node(c, "the input is %s, but the weights expect %" PRId64 " channels",
                           tn_tensor_label(c->dims, x).text, inputs);
    y->dtype = result_type(&s->layer.output);
    tn_set_shape(y, x->rank, x->dims);
    y->dims[y->rank - 1] = (tn_dim)s->outputs;
    if (s->is_conv) {
        tn_window window;
        TN_TRY(read_window(c, &window));
        for (int i = 0; i < window.rank; i++)
            y->dims[1 + i] = window.axes[i].output;
    }
    const tn_tensor *residual = tn_in(c, RESIDUAL);
    if (residual && !c->dims && !tn_shape_same(residual, y))
        return tn_bad_node(c, "the tensor added to the result is %s, but must be %s",
                           tn_tensor_label(NULL, residual).text, tn_tensor_label(NULL, y).text);
    return TN_OK;
}

static tn_slide slide_of(const tn_window_axis *axis)
{
    return (tn_slide){(size_t)axis->output,   (size_t)axis->kernel, (size_t)axis->stride,
                      (size_t)axis->dilation, axis->pad_begin,      axis->pad_end};
}

/* A sequence, and the rows of a product, lie along the width. */
static tn_status read_geometry(const tn_call *c, tn_int8_layer *layer)
{
    const tn_tensor *x = c->in[CODES];
    layer->batch = layer->height = 1;
    if (!((const state *)c->node->state)->is_conv) {
        layer->width = layer->across.output = tn_count_between(x, 0, x->rank - 1);
        return TN_OK;
    }
    tn_window window;
    TN_TRY(read_window(c, &window));
    layer->batch = (size_t)x->dims[0];
    layer->width = (size_t)x->dims[x->rank - 2];
    layer->across = slide_of(&window.axes[window.rank - 1]);
    if (window.rank == 2) {
        layer->height = (size_t)x->dims[1];
        layer->down = slide_of(&window.axes[0]);
    }
    return TN_OK;
}

/* Sets the lists that depend on the input's coding. `lists` has room for two of list_length(). */
static void adopt_coding(const state *s, tn_coding coding, void *lists, tn_int8_layer *layer)
{
    int32_t *offsets = lists;
    float *scales = (float *)lists + list_length(s);
    layer->coding = coding;
    tn_int8_offsets(s->products, layer, s->weight_sums, s->weight_zeros, s->sum_bias, offsets);
    for (size_t n = 0; n < s->outputs; n++)
        scales[n] = coding.scale * s->weight_scales[n] / layer->output.coding.scale;
    memset(offsets + s->outputs, 0, TN_INT8_COLUMNS * sizeof *offsets);
    memset(scales + s->outputs, 0, TN_INT8_COLUMNS * sizeof *scales);
    layer->output.offsets = offsets;
    layer->output.scales = scales;
}

static tn_status run_layer(tn_call *c)
{
    const state *s = c->node->state;
    tn_int8_layer layer = s->layer;
    tn_int8_output *output = &layer.output;
    TN_TRY(read_geometry(c, &layer));
    layer.input = c->in[CODES]->data;
    if (!output->offsets) {
        void *lists = tn_scratch(c, 2 * list_length(s), sizeof(float));
        if (!lists)
            return c->err->status;
        adopt_coding(s, tn_coding_of(c->in[CODES]->dtype, tn_in(c, SCALE), tn_in(c, ZERO)), lists,
                     &layer);
    }
    output->data = c->out[0]->data;
    output->epilogue.residual = tn_in(c, RESIDUAL) ? c->in[RESIDUAL]->data : NULL;

    tn_workspace space = tn_workspace_of(c, s->isa);
    return tn_int8_convolve(s->products, &layer, &space) ? TN_OK : c->err->status;
}

static double layer_cost(const tn_call *c)
{
    const state *s = c->node->state;
    return 2.0 * (double)tn_count(c->out[0]) * (double)tn_int8_depth(&s->layer);
}

static const tn_op conv_step = {
    .name = "Int8Conv", .infer = infer_layer, .run = run_layer, .cost = layer_cost};
static const tn_op product_step = {
    .name = "Int8MatMul", .infer = infer_layer, .run = run_layer, .cost = layer_cost};

/* ---- Making it ------------------------------------------------------------------------------- */

static size_t setting(const tn_node *node, const char *name, size_t axis)
{
    size_t count;
    const int64_t *values = tn_attr_ints(node, name, &count);
    return axis < count ? (size_t)values[axis] : 1;
}

static tn_int8_layer describe(const tn_int8_match *match, tn_int8_source *source)
{
    const tn_tensor *w = &match->w.codes->tensor;
    const tn_slide still = {.output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    tn_int8_layer layer = {.down = still, .across = still, .groups = 1};
    size_t outputs = (size_t)w->dims[match->is_conv || match->w_is_transposed ? 0 : 1];
    layer.group_inputs = (size_t)w->dims[match->is_conv || match->w_is_transposed ? 1 : 0];
    if (match->is_conv) {
        layer.groups = (size_t)tn_attr_int(match->node, "group");
        layer.across.kernel = (size_t)w->dims[w->rank - 1];
        layer.down.kernel = w->rank == 4 ? (size_t)w->dims[2] : 1;
    }
    if (match->is_conv && w->rank == 4) {
        layer.down.stride = setting(match->node, "strides", 0);
        layer.across.stride = setting(match->node, "strides", 1);
        layer.down.dilation = setting(match->node, "dilations", 0);
        layer.across.dilation = setting(match->node, "dilations", 1);
    }
    layer.group_outputs = outputs / layer.groups;
    size_t taps = layer.down.kernel * layer.across.kernel;
    *source = (tn_int8_source){.flip = w->dtype == TN_INT8 ? TN_SIGNED_FLIP : 0, .tap_stride = 1};
    source->output_stride = match->is_conv || match->w_is_transposed ? tn_int8_depth(&layer) : 1;
    source->input_stride = match->is_conv || match->w_is_transposed ? taps : outputs;
    return layer;
}

static bool is_list_of(const tn_value *value, size_t count)
{
    return !value ||
           (value->is_constant && (tn_is_single(value) || tn_count(&value->tensor) == count));
}

/* Wide strides and dilations would make a depthwise patch needlessly large. */
static bool has_modest_window(const tn_node *node)
{
    for (size_t axis = 0; axis < 2; axis++)
        if (setting(node, "strides", axis) > 64 || setting(node, "dilations", axis) > 64)
            return false;
    return true;
}

size_t tn_int8_outputs(const tn_int8_match *match)
{
    const tn_value *x = match->x.codes, *w = match->w.codes;
    int rank = w->tensor.rank;
    if (!tn_is_bytes(x) || !tn_is_bytes(w) || !w->is_constant || tn_count(&w->tensor) == 0 ||
        !tn_is_single(match->x.scale) || !tn_is_single(match->x.zero) ||
        (match->is_conv
             ? rank < 3 || rank > 4 || x->tensor.rank != rank || !has_modest_window(match->node)
             : rank != 2 || x->tensor.rank < 1))
        return 0;
    tn_int8_source source;
    tn_int8_layer layer = describe(match, &source);
    size_t outputs = layer.groups * layer.group_outputs;
    bool suits = tn_int8_depth(&layer) <= TN_INT8_MOST_DEPTH &&
                 is_list_of(match->w.scale, outputs) && is_list_of(match->w.zero, outputs);
    return suits ? outputs : 0;
}

static void *new_list(tn_builder *b, const state *s)
{
    return tn_builder_allocate(b, list_length(s), sizeof(float));
}

static void keep_extras(tn_builder *b, state *s, void *packed, size_t count)
{
    tn_int8_layer *layer = &s->layer;
    tn_int8_extra *extras = tn_builder_allocate(b, count + 1, sizeof *extras);
    size_t *starts =
        tn_builder_allocate(b, layer->groups * tn_int8_chunks(layer) + 1, sizeof *starts);
    if (extras && starts)
        tn_int8_take_extras(s->products, layer, packed, extras, starts);
    layer->extras = extras;
    layer->extra_starts = starts;
}

static void pack_weights(tn_builder *b, const tn_int8_match *match, tn_int8_source source, state *s)
{
    int32_t *sums = new_list(b, s), *zeros = new_list(b, s);
    float *scales = new_list(b, s);
    uint8_t *zero_codes = new_list(b, s);
    void *packed = tn_builder_allocate(b, 1, tn_int8_packed_size(s->products, &s->layer));
    source.zeros = zero_codes;
    if (b->status != TN_OK)
        return;
    for (size_t n = 0; n < s->outputs; n++) {
        scales[n] = (float)tn_entry_for(b, match->w.scale, n, 1);
        zero_codes[n] = (uint8_t)(tn_entry_for(b, match->w.zero, n, 0) + source.flip);
    }
    tn_int8_pack(s->products, &s->layer, &source, packed, sums, zeros);
    if (s->products->extras) {
        size_t count = tn_int8_take_extras(s->products, &s->layer, packed, NULL, NULL);
        if (tn_int8_extras_pay(&s->layer, count)) {
            keep_extras(b, s, packed, count);
        } else { /* pairs need no more room than quads */
            s->products = tn_int8_pair_kernels_for(s->isa);
            tn_int8_pack(s->products, &s->layer, &source, packed, sums, zeros);
        }
    }
    tn_release_if_mapped(&b->module->arena, source.codes, tn_count(&s->weights));
    for (size_t n = 0; n < s->outputs; n++)
        if (zeros[n] != 0)
            s->layer.output.weight_zeros = zeros;
    s->layer.weights = packed;
    s->weight_sums = sums;
    s->weight_zeros = zeros;
    s->weight_scales = scales;
}

/* Results in codes are counted in steps of their scale. */
static tn_int8_output describe_output(tn_builder *b, const tn_int8_match *match, const state *s)
{
    tn_int8_output output = {.result = match->result, .stride = s->outputs, .coding = {.scale = 1}};
    tn_activation activation = match->activation;
    if (match->result == TN_GIVE_CODES) {
        output.coding = match->coding;
        activation.alpha /= output.coding.scale;
        activation.beta /= output.coding.scale;
    }
    float *bias = new_list(b, s);
    for (size_t n = 0; bias && match->bias && n < s->outputs; n++)
        bias[n] = match->bias[n] / output.coding.scale;
    output.epilogue = (tn_epilogue){bias, NULL, s->outputs, match->residual_last, activation};
    return output;
}

static void adopt_constant_coding(tn_builder *b, tn_quantized x, state *s)
{
    tn_coding coding;
    if (!tn_read_coding(x.codes->tensor.dtype, x.scale, x.zero, &coding))
        return;
    void *lists = tn_builder_allocate(b, 2 * list_length(s), sizeof(float));
    if (b->status == TN_OK)
        adopt_coding(s, coding, lists, &s->layer);
}

tn_value *tn_emit_int8_layer(tn_builder *b, const tn_int8_match *match)
{
    tn_int8_source source;
    state s = {.isa = tn_choose_isa(),
               .layer = describe(match, &source),
               .weights = match->w.codes->tensor,
               .is_conv = match->is_conv,
               .sum_bias = match->sum_bias};
    s.products = tn_choose_int8_products(s.isa, &s.layer);
    s.outputs = s.layer.groups * s.layer.group_outputs;
    s.layer.output = describe_output(b, match, &s);
    tn_arena scratch = {0};
    source.codes = tn_borrow_weight(b, match->w.codes, &scratch);
    pack_weights(b, match, source, &s);
    tn_arena_free(&scratch);
    adopt_constant_coding(b, match->x, &s);

    tn_value *result;
    tn_emit_internal(b, match->is_conv ? &conv_step : &product_step, tn_keep_state(b, &s, sizeof s),
                     TN_IN(match->x.codes, match->x.scale, match->x.zero, match->residual),
                     match->is_conv ? TN_WINDOW_ATTRS(match->node) : TN_NO_ATTRS, &result, 1);
    return result;
}
