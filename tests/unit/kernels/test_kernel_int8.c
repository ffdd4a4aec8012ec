/* The 8-bit kernels against plain integer arithmetic. */
#include "image_test.h"
#include "kernels/int8.h"

#define CASES 120

static void *take_bytes(test_memory *memory, size_t count)
{
    return take_memory(memory, count + 1, 1);
}

/* Some cases use only the extremes, on which a product that saturates would fail. */
static uint8_t *random_codes(test_memory *memory, size_t count, bool extreme)
{
    uint8_t *codes = take_bytes(memory, count);
    uint8_t common = one_in(&memory->seed, 2) ? 255 : 127;
    for (size_t i = 0; i < count; i++)
        codes[i] =
            extreme ? common + one_in(&memory->seed, 16) : (uint8_t)random_bits(&memory->seed);
    return codes;
}

static tn_coding random_coding(uint64_t *seed, float scale)
{
    return (tn_coding){scale, (int)random_size(seed, 0, 255), one_in(seed, 2) ? TN_SIGNED_FLIP : 0};
}

static tn_int8_layer random_layer(test_memory *memory)
{
    uint64_t *seed = &memory->seed;
    bool depthwise = one_in(seed, 3), product = !depthwise && one_in(seed, 3);
    tn_int8_layer layer = {
        .coding = random_coding(seed, 1),
        .batch = random_size(seed, 1, 2),
        .height = product ? 1 : random_size(seed, 1, depthwise ? 19 : 6),
        .width = random_size(seed, 1,
                             product     ? 110
                             : depthwise ? 40
                                         : 7),
        .groups = depthwise ? random_size(seed, 2, 40)
                  : product ? 1
                            : random_size(seed, 1, 2),
        .group_inputs = depthwise ? 1 : random_size(seed, 1, product ? 70 : 19),
        .group_outputs = depthwise ? 1 : random_size(seed, 1, product ? 140 : 35),
    };
    layer.down = random_slide(seed, layer.height, product ? 1 : 3, false);
    layer.across = random_slide(seed, layer.width, product ? 1 : 3, false);
    if (depthwise &&
        one_in(seed, 4)) { /* on both sides of the taps whose sums need no converting */
        layer.groups = 3;
        layer.down = (tn_slide){layer.height, one_in(seed, 2) ? 8 : 16, 1, 1, 0, 15};
        layer.across = (tn_slide){layer.width, layer.down.kernel, 1, 1, 0, 15};
    }
    if (!depthwise && !product && one_in(seed, 2)) {
        layer.groups = 1;
        layer.group_inputs = one_in(seed, 8) ? 896 : random_size(seed, 16, 40);
        layer.group_outputs = random_size(seed, 1, layer.group_inputs > 40 ? 3 : 70);
        layer.width = random_size(seed, 1, 21);
        layer.down = (tn_slide){layer.height, 3, 1, 1, 1, 1};
        layer.across = (tn_slide){layer.width + 1, 3, 1, 1, 2, 1};
    }
    size_t count = layer.batch * layer.height * layer.width * layer.groups * layer.group_inputs;
    layer.input = random_codes(memory, count, one_in(seed, 3));
    return layer;
}

static int64_t plain_sum(const tn_int8_layer *l, const tn_int8_source *w, size_t pixel, size_t n)
{
    size_t x = pixel % l->across.output, y = pixel / l->across.output % l->down.output;
    size_t item = pixel / l->across.output / l->down.output;
    int64_t sum = 0;
    for (size_t tap = 0; tap < l->down.kernel * l->across.kernel; tap++) {
        size_t row =
            y * l->down.stride + tap / l->across.kernel * l->down.dilation - (size_t)l->down.pad;
        size_t column = x * l->across.stride + tap % l->across.kernel * l->across.dilation -
                        (size_t)l->across.pad;
        if (row >= l->height || column >= l->width)
            continue;
        size_t first =
            (((item * l->height + row) * l->width + column) * l->groups + n / l->group_outputs) *
            l->group_inputs;
        for (size_t c = 0; c < l->group_inputs; c++) {
            int weight =
                w->codes[n * w->output_stride + tap * w->tap_stride + c * w->input_stride] ^
                w->flip;
            sum += (int64_t)((l->input[first + c] ^ l->coding.flip) - l->coding.zero) *
                   (weight - w->zeros[n]);
        }
    }
    return sum;
}

static int plain_code(float steps, tn_coding coding)
{
    double code = isnan(steps) ? 0 : plain_clip(nearbyint((double)steps) + coding.zero, 0, 255);
    return (int)code ^ coding.flip;
}

static void check_result(const tn_int8_output *out, size_t pixel, size_t n, int64_t sum)
{
    size_t at = pixel * out->stride + n;
    double scaled = (double)sum * out->scales[n];
    if (out->result == TN_GIVE_SUMS)
        assert_int_equal(((const int32_t *)out->data)[at], sum);
    else if (out->result == TN_GIVE_FLOATS)
        assert_close(((const float *)out->data)[at],
                     plain_epilogue(scaled, &out->epilogue, pixel, n), 2e-5);
    else
        assert_int_equal(
            ((const uint8_t *)out->data)[at],
            plain_code((float)plain_epilogue(scaled, &out->epilogue, pixel, n), out->coding));
}

/* Scales are powers of two, so that only the last rounding is left to decide a code. */
static tn_int8_output random_output(test_memory *memory, size_t pixels, size_t outputs)
{
    uint64_t *seed = &memory->seed;
    tn_int8_output out = {.result = (tn_int8_result)random_size(seed, 0, 2),
                          .stride = outputs,
                          .coding = random_coding(seed, 1)};
    float *scales = take_floats(memory, outputs + TN_INT8_COLUMNS),
          *bias = take_floats(memory, outputs + TN_INT8_COLUMNS);
    for (size_t n = 0; n < outputs; n++) {
        scales[n] =
            ldexpf(1, -(int)random_size(seed, 9, 11) - (out.result == TN_GIVE_FLOATS ? 8 : 0));
        bias[n] = roundf(bias[n] * 8) / 4;
    }
    out.scales = scales;
    if (out.result == TN_GIVE_FLOATS)
        out.epilogue = random_epilogue(seed, bias, take_floats(memory, pixels * outputs), outputs);
    else if (out.result == TN_GIVE_CODES && one_in(seed, 2))
        out.epilogue.activation = (tn_activation){TN_ACTIVATION_CLIP, -3.25F, 40};
    out.epilogue.bias = bias;
    out.data = take_memory(memory, pixels * outputs, out.result == TN_GIVE_CODES ? 1 : 4);
    return out;
}

static void check_layer(const tn_int8_product_kernels *kernels, tn_isa isa, tn_pool *pool,
                        uint64_t seed)
{
    test_memory memory = {.seed = seed};
    tn_int8_layer layer = random_layer(&memory);
    size_t outputs = layer.groups * layer.group_outputs, depth = tn_int8_depth(&layer);
    size_t pixels = layer.batch * layer.down.output * layer.across.output;
    bool is_symmetric = one_in(&memory.seed, 2);
    uint8_t *zero_codes = random_codes(&memory, outputs, false);
    if (is_symmetric)
        memset(zero_codes, 128, outputs);
    tn_int8_source source = {random_codes(&memory, outputs * depth, one_in(&memory.seed, 3)),
                             one_in(&memory.seed, 2) ? TN_SIGNED_FLIP : 0,
                             depth,
                             1,
                             depth / layer.group_inputs,
                             zero_codes};

    int32_t *lists[4]; /* sums, zeros, bias and offsets */
    for (int i = 0; i < 4; i++)
        lists[i] = take_memory(&memory, outputs + TN_INT8_COLUMNS, sizeof(int32_t));
    for (size_t n = 0; n < outputs; n++)
        lists[2][n] = (int32_t)random_size(&memory.seed, 0, 20000) - 10000;
    void *packed = take_bytes(&memory, tn_int8_packed_size(kernels, &layer));
    tn_int8_pack(kernels, &layer, &source, packed, lists[0], lists[1]);
    if (kernels->extras && !tn_int8_is_depthwise(&layer)) {
        size_t count = tn_int8_take_extras(kernels, &layer, packed, NULL, NULL);
        tn_int8_extra *extras = take_memory(&memory, count + 1, sizeof *extras);
        size_t *starts =
            take_memory(&memory, layer.groups * tn_int8_chunks(&layer) + 1, sizeof *starts);
        assert_int_equal(tn_int8_take_extras(kernels, &layer, packed, extras, starts), count);
        assert_int_equal(tn_int8_take_extras(kernels, &layer, packed, NULL, NULL), 0);
        layer.extras = extras;
        layer.extra_starts = starts;
    }
    tn_int8_offsets(kernels, &layer, lists[0], lists[1], lists[2], lists[3]);
    layer.weights = packed;
    layer.output = random_output(&memory, pixels, outputs);
    layer.output.offsets = lists[3];
    for (size_t n = 0; n < outputs; n++)
        if (lists[1][n] != 0)
            layer.output.weight_zeros = lists[1];

    assert_true(
        tn_int8_convolve(kernels, &layer, &(tn_workspace){isa, pool, take_memory, &memory}));
    for (size_t pixel = 0; pixel < pixels; pixel++)
        for (size_t n = 0; n < outputs; n++)
            check_result(&layer.output, pixel, n,
                         plain_sum(&layer, &source, pixel, n) + lists[2][n]);
    release_memory(&memory);
}

/* The portable set only imitates the product of four bytes, and SIMDe stands in for a processor. */
static bool can_test_quads(tn_isa isa)
{
#if defined(TEST_ONLY_ISA) && defined(__x86_64__)
    return isa == TEST_ONLY_ISA;
#else
    return isa == TN_ISA_PORTABLE || tn_has_quad_products(isa);
#endif
}

static void layers_sum_exactly(void **state)
{
    (void)state;
    tn_pool *pool = NULL;
    assert_int_equal(tn_pool_create(3, &pool, NULL), TN_OK);
    FOR_EACH_ISA (isa)
        for (uint64_t seed = 0; seed < CASES; seed++) {
            check_layer(tn_int8_pair_kernels_for(isa), isa, seed % 2 ? pool : NULL, seed);
            check_layer(tn_int8_capped_kernels_for(isa), isa, seed % 2 ? pool : NULL, seed);
            if (can_test_quads(isa))
                check_layer(tn_int8_quad_kernels_for(isa), isa, seed % 2 ? pool : NULL, seed);
        }
    tn_pool_free(pool);
}

static float plain_value(uint8_t code, tn_coding coding)
{
    return (float)((code ^ coding.flip) - coding.zero) * coding.scale;
}

static void check_conversions(const tn_int8_kernels *kernels, size_t count)
{
    test_memory memory = {.seed = count};
    tn_coding codings[] = {random_coding(&memory.seed, 0.0078125F),
                           random_coding(&memory.seed, 0.013F),
                           random_coding(&memory.seed, 0.017F)};
    float *x = take_floats(&memory, count), *back = take_floats(&memory, count), range[2] = {0, 0},
          want[2] = {0, 0};
    const float odd[] = {NAN, 2.5F * codings[0].scale, -1.5F * codings[0].scale, 1e30F, -INFINITY};
    for (size_t i = 0; i < TN_COUNT(odd) && 3 * i < count; i++)
        x[3 * i] = odd[i];
    uint8_t *a = take_bytes(&memory, count), *b = random_codes(&memory, count, false),
            *sum = take_bytes(&memory, count);

    kernels->quantize(count, x, codings[0], a);
    kernels->dequantize(count, b, codings[1], back);
    kernels->add(count, a, b, codings, (tn_activation){TN_ACTIVATION_CLIP, 0, 1.5F}, sum);
    kernels->cover(count, x, range);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(a[i], plain_code(x[i] / codings[0].scale, codings[0]));
        assert_close(back[i], plain_value(b[i], codings[1]), 0);
        float total = (float)plain_clip(plain_value(a[i], codings[0]) + back[i], 0, 1.5);
        assert_int_equal(sum[i], plain_code(total / codings[2].scale, codings[2]));
        want[0] = fminf(want[0], x[i]);
        want[1] = fmaxf(want[1], x[i]);
    }
    assert_int_equal(a[count] & sum[count], GUARD_BYTE);
    assert_close(range[0], want[0], 0);
    assert_close(range[1], want[1], 0);
    release_memory(&memory);
}

static void conversions_round_as_onnx_does(void **state)
{
    (void)state;
    FOR_EACH_ISA (isa)
        for (size_t count = 1; count < 140; count++)
            check_conversions(tn_int8_kernels_for(isa), count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_sum_exactly),
        cmocka_unit_test(conversions_round_as_onnx_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
