/* The three convolution algorithms on random geometries, against plain loops. */
#include "image_test.h"
#include "kernels/conv.h"

typedef bool (*algorithm)(const tn_conv *conv, const tn_workspace *space);

typedef struct conv_case {
    tn_conv conv;
    tn_pointwise expansion;
    const float *weights, *expansion_weights; /* as ONNX lays them out */
    size_t taps, outputs, pixels;
} conv_case;

static double plain_input(const conv_case *c, size_t item, const size_t *at, size_t channel)
{
    const tn_image *in = &c->conv.input;
    if (!c->conv.expansion)
        return plain_pixel(in, item, at, channel);
    double sum = c->expansion.bias[channel];
    for (size_t i = 0; i < in->channels; i++)
        sum += plain_pixel(in, item, at, i) * c->expansion_weights[channel * in->channels + i];
    return plain_activation(sum, c->expansion.activation);
}

static double plain_output(const conv_case *c, size_t pixel, size_t channel)
{
    const tn_conv *conv = &c->conv;
    size_t first_input = channel / conv->group_outputs * conv->group_inputs, item, at[3];
    double sum = 0;
    for (size_t tap = 0; tap < c->taps; tap++) {
        if (!find_input(&conv->input, conv->axes, conv->transposed, pixel, tap, &item, at))
            continue;
        for (size_t i = 0; i < conv->group_inputs; i++) {
            size_t filter = conv->transposed ? (first_input + i) * conv->group_outputs +
                                                   channel % conv->group_outputs
                                             : channel * conv->group_inputs + i;
            sum += plain_input(c, item, at, first_input + i) * c->weights[filter * c->taps + tap];
        }
    }
    return plain_epilogue(sum, &conv->epilogue, pixel, channel);
}

static const float *packed(test_memory *memory, uint32_t id, size_t groups, size_t outer,
                           size_t inner, size_t taps, const float *plain)
{
    int64_t dims[] = {(int64_t)outer, (int64_t)inner, (int64_t)taps};
    size_t size = 0;
    assert_true(tn_layout_size(id, (uint32_t)groups, sizeof(float), 3, dims, &size));
    float *out = take_floats(memory, size / sizeof(float));
    tn_layout_pack(id, (uint32_t)groups, sizeof(float), 3, dims, plain, 0, size, out);
    return out;
}

/* Gives a case whose geometry and input are set its weights and its epilogue. */
static void complete(conv_case *c, test_memory *memory, bool is_narrow)
{
    tn_conv *conv = &c->conv;
    size_t inputs = conv->groups * conv->group_inputs;
    c->outputs = conv->groups * conv->group_outputs;
    c->taps = conv->axes[0].kernel * conv->axes[1].kernel * conv->axes[2].kernel;
    c->pixels = output_pixels(&conv->input, conv->axes);
    c->weights = take_floats(memory, c->outputs * conv->group_inputs * c->taps);
    conv->weights = conv->transposed ? packed(memory, TN_LAYOUT_CONV_TRANSPOSE, conv->groups,
                                              inputs, conv->group_outputs, c->taps, c->weights)
                                     : packed(memory, TN_LAYOUT_CONV, is_narrow ? 1 : conv->groups,
                                              c->outputs, conv->group_inputs, c->taps, c->weights);
    const float *bias = take_floats(memory, c->outputs);
    const float *residual = take_floats(memory, c->pixels * c->outputs);
    conv->epilogue = random_epilogue(&memory->seed, bias, residual, c->outputs);
}

static void check(conv_case *c, test_memory *memory, tn_isa isa, tn_pool *pool, algorithm run)
{
    size_t count = c->pixels * c->outputs;
    float *alone = take_floats(memory, count), *shared = take_floats(memory, count);
    c->conv.output = alone;
    assert_true(run(&c->conv, &(tn_workspace){isa, NULL, take_memory, memory}));
    c->conv.output = shared;
    assert_true(run(&c->conv, &(tn_workspace){isa, pool, take_memory, memory}));
    for (size_t i = 0; i < count; i++)
        assert_close(shared[i], alone[i], 0);
    /* A large case is sampled, with a step that reaches every channel. */
    for (size_t i = 0; i<count; i += count> 3000 ? 101 : 1)
        assert_close(alone[i], plain_output(c, i / c->outputs, i % c->outputs), 1e-4);

    size_t pixels = c->pixels / c->conv.input.batch;
    for (size_t i = 0; c->conv.means && i < c->conv.input.batch * c->outputs; i++) {
        double sum = 0;
        for (size_t pixel = 0; pixel < pixels; pixel++)
            sum += alone[(i / c->outputs * pixels + pixel) * c->outputs + i % c->outputs];
        assert_close(c->conv.means[i], sum / (double)pixels, 1e-5);
    }
    release_memory(memory);
}

static void check_direct(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    uint64_t *seed = &memory->seed;
    conv_case c = {.conv = {.groups = random_size(seed, 1, 3), .transposed = one_in(seed, 3)}};
    c.conv.group_inputs = random_size(seed, 1, 19);
    c.conv.group_outputs = random_size(seed, 1, 35);
    int rank = (int)random_size(seed, 1, size > 10 ? 2 : 3);
    random_geometry(seed, rank, size, one_in(seed, 4) ? 1 : 3, c.conv.transposed, &c.conv.input,
                    c.conv.axes);
    fill_image(memory, &c.conv.input, c.conv.groups * c.conv.group_inputs, true);
    complete(&c, memory, false);
    check(&c, memory, isa, pool, tn_conv_direct);
}

static void add_expansion(conv_case *c, test_memory *memory)
{
    size_t inputs = random_size(&memory->seed, 1, 9), outputs = c->conv.groups;
    fill_image(memory, &c->conv.input, inputs, false);
    c->expansion_weights = take_floats(memory, outputs * inputs);
    c->expansion.outputs = outputs;
    c->expansion.weights =
        packed(memory, TN_LAYOUT_CONV, 1, outputs, inputs, 1, c->expansion_weights);
    c->expansion.bias = take_floats(memory, outputs);
    c->expansion.activation = random_epilogue(&memory->seed, NULL, NULL, 0).activation;
    c->conv.expansion = &c->expansion;
}

static void check_depthwise(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    static const size_t shapes[][2] = {{1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 2},
                                       {1, 3}, {2, 2}, {4, 4}, {8, 8}};
    uint64_t *seed = &memory->seed;
    const size_t *shape = shapes[random_size(seed, 0, TN_COUNT(shapes) - 1)];
    conv_case c = {.conv = {.group_inputs = shape[0], .group_outputs = shape[1]}};
    c.conv.groups = random_size(seed, 2, 40 / shape[1]);
    assert_true(tn_conv_is_narrow(c.conv.groups, shape[0], shape[1]));
    random_geometry(seed, (int)random_size(seed, 1, 2), size, 7, false, &c.conv.input, c.conv.axes);
    if (shape[1] == 1 && one_in(seed, 2))
        add_expansion(&c, memory);
    else
        fill_image(memory, &c.conv.input, c.conv.groups * c.conv.group_inputs, true);
    complete(&c, memory, true);
    c.conv.epilogue.residual_last = true;
    if (one_in(seed, 2))
        c.conv.means = take_floats(memory, c.conv.input.batch * c.outputs);
    check(&c, memory, isa, pool, tn_conv_depthwise);
}

static void check_winograd(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    uint64_t *seed = &memory->seed;
    conv_case c = {.conv = {.groups = random_size(seed, 1, 2)}};
    c.conv.group_inputs =
        one_in(seed, 4) ? 2 * random_size(seed, 33, 38) : random_size(seed, 1, 21);
    c.conv.group_outputs = random_size(seed, 1, 35);
    random_geometry(seed, 2, size, 1, false, &c.conv.input, c.conv.axes);
    size_t dilation = one_in(seed, 3) ? random_size(seed, 2, 3) : 1;
    for (int i = TN_HEIGHT; i <= TN_WIDTH; i++) {
        size_t input = i == TN_HEIGHT ? c.conv.input.height : c.conv.input.width;
        size_t pad = input > 2 * dilation ? random_size(seed, 0, dilation + 1) : dilation;
        c.conv.axes[i] =
            (tn_slide){input + 2 * pad - 2 * dilation, 3, 1, dilation, (ptrdiff_t)pad, 0};
    }
    fill_image(memory, &c.conv.input, c.conv.groups * c.conv.group_inputs, true);
    complete(&c, memory, false);
    check(&c, memory, isa, pool, tn_conv_winograd);
}

static void check_line(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    uint64_t *seed = &memory->seed;
    conv_case c = {.conv = {.groups = 1, .group_inputs = random_size(seed, 1, 21)}};
    c.conv.group_outputs = random_size(seed, 1, one_in(seed, 4) ? 140 : 35);
    random_geometry(seed, 2, size, 1, false, &c.conv.input, c.conv.axes);
    int along = one_in(seed, 2) ? TN_HEIGHT : TN_WIDTH;
    for (int i = TN_HEIGHT; i <= TN_WIDTH; i++) {
        size_t input = i == TN_HEIGHT ? c.conv.input.height : c.conv.input.width;
        size_t taps = i == along ? random_size(seed, 3, 7) : 1, dilation = random_size(seed, 1, 3);
        size_t reach = (taps - 1) * dilation;
        size_t pad = input > reach ? random_size(seed, 0, reach) : reach;
        c.conv.axes[i] = (tn_slide){input + 2 * pad - reach, taps, 1, dilation, (ptrdiff_t)pad, 0};
    }
    fill_image(memory, &c.conv.input, c.conv.group_inputs, true);
    complete(&c, memory, false);
    check(&c, memory, isa, pool, tn_conv_line);
}

static void line_matches_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_line, 40);
}

static void direct_matches_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_direct, 120);
}

static void depthwise_matches_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_depthwise, 120);
}

static void winograd_matches_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_winograd, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_matches_plain_loops),
        cmocka_unit_test(depthwise_matches_plain_loops),
        cmocka_unit_test(winograd_matches_plain_loops),
        cmocka_unit_test(line_matches_plain_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
