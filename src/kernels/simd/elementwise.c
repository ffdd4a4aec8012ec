/* Element-wise operations. Each gets a loop of its own. */
#include "kernels/elementwise.h"

#include "kernels/simd/vec_activation.h"
#include "kernels/simd/vec_bytes.h"
#include "kernels/simd/vec_integer.h"

TN_INLINE tn_vf as_number(tn_vi mask)
{
    return (tn_vf)(mask & (tn_vi)tn_vf_splat(1));
}

TN_INLINE tn_vf compute(tn_operation operation, const tn_activation *activation, tn_vf a, tn_vf b,
                        tn_vf c)
{
    switch (operation) {
    case TN_OPERATION_ADD:
        return a + b;
    case TN_OPERATION_SUB:
        return a - b;
    case TN_OPERATION_MUL:
        return a * b;
    case TN_OPERATION_DIV:
        return a / b;
    case TN_OPERATION_MIN:
        return tn_vf_min_or_nan(a, b);
    case TN_OPERATION_MAX:
        return tn_vf_max_or_nan(a, b);
    case TN_OPERATION_LESS:
        return as_number(a < b);
    case TN_OPERATION_EQUAL:
        return as_number(a == b);
    case TN_OPERATION_WHERE:
        return tn_vf_select(a == 0, c, b);
    case TN_OPERATION_NOT:
        return as_number(a == 0);
    case TN_OPERATION_COPY:
        break;
    case TN_OPERATION_NEG:
        return -a;
    case TN_OPERATION_ABS:
        return tn_vf_abs(a);
    case TN_OPERATION_FLOOR:
        return tn_vf_floor(a);
    case TN_OPERATION_ROUND:
        return tn_vf_round(a);
    case TN_OPERATION_SQRT:
        return tn_vf_sqrt(a);
    case TN_OPERATION_EXP:
        return tn_vf_exp(a);
    case TN_OPERATION_LOG:
        return tn_vf_log(a);
    case TN_OPERATION_ERF:
        return tn_vf_erf(a);
    case TN_OPERATION_SQUARE:
        return a * a;
    case TN_OPERATION_CUBE:
        return a * a * a;
    case TN_OPERATION_POW_HALF:
        return tn_vf_select(a == -INFINITY, -a, tn_vf_sqrt(a + 0));
    case TN_OPERATION_SIN:
    case TN_OPERATION_COS:
        return tn_vf_sinusoid(a, operation == TN_OPERATION_COS);
    case TN_OPERATION_ATAN:
        return tn_vf_atan(a);
    case TN_OPERATION_ACTIVATE:
        return tn_vf_activate(a, activation);
    }
    return a;
}

TN_INLINE void sweep(tn_operation operation, tn_activation activation,
                     const float *const operands[TN_MAX_OPERANDS], size_t count, float *y)
{
    const float *a = operands[0], *b = operands[1], *c = operands[2];
    size_t i = 0;
    for (; i + TN_LANES <= count; i += TN_LANES)
        tn_vf_store(y + i, compute(operation, &activation, tn_vf_load(a + i), tn_vf_load(b + i),
                                   tn_vf_load(c + i)));
    if (i < count) {
        size_t left = count - i;
        tn_vf last = compute(operation, &activation, tn_vf_load_part(a + i, left),
                             tn_vf_load_part(b + i, left), tn_vf_load_part(c + i, left));
        tn_vf_store_part(y + i, last, left);
    }
}

static void activate(const tn_activation *given, const float *const operands[TN_MAX_OPERANDS],
                     size_t count, float *y)
{
#define SWEEP_KIND(kind)                                                                           \
    case kind:                                                                                     \
        sweep(TN_OPERATION_ACTIVATE, (tn_activation){kind, given->alpha, given->beta}, operands,   \
              count, y);                                                                           \
        break

    switch (given->kind) {
        SWEEP_KIND(TN_ACTIVATION_CLIP);
        SWEEP_KIND(TN_ACTIVATION_LEAKY_RELU);
        SWEEP_KIND(TN_ACTIVATION_HARD_SIGMOID);
        SWEEP_KIND(TN_ACTIVATION_HARD_SWISH);
        SWEEP_KIND(TN_ACTIVATION_TANH);
    default: /* slow enough for the epilogue's batched loops to repay a copy */
        memmove(y, operands[0], count * sizeof(float));
        tn_finish_epilogue(&(tn_epilogue){.activation = *given}, 1, count, y, count);
    }
}

static void apply(tn_operation operation, const tn_activation *activation,
                  const float *const operands[TN_MAX_OPERANDS], size_t count, float *y)
{
#define SWEEP(name)                                                                                \
    case TN_OPERATION_##name:                                                                      \
        sweep(TN_OPERATION_##name, (tn_activation){0}, operands, count, y);                        \
        break;

    if (operation == TN_OPERATION_ACTIVATE) {
        activate(activation, operands, count, y);
        return;
    }
    switch (operation) {
        TN_EACH_OPERATION(SWEEP)
    }
}

static void widen_booleans(const uint8_t *x, size_t count, float *y)
{
    for (size_t i = 0; i < count; i += TN_LANES)
        tn_vf_store_upto(y + i, as_number(tn_vi_load_bytes(x + i, count - i) != 0), count - i);
}

static void narrow_booleans(const float *x, size_t count, uint8_t *y)
{
    const tn_code_limits as_they_are = tn_code_limits_of(0, 0, 0);
    size_t i = 0;
    for (; i + sizeof(tn_vb) <= count; i += sizeof(tn_vb)) {
        tn_vi levels[4];
        TN_UNROLL
        for (size_t v = 0; v < 4; v++)
            levels[v] = tn_vf_to_int(tn_vf_load(x + i + v * TN_LANES));
        tn_vi_store(y + i, (tn_vi)tn_vb_narrow(levels, &as_they_are));
    }
    for (; i < count; i++)
        y[i] = x[i] != 0;
}

const tn_elementwise_kernels TN_ISA(tn_elementwise_kernels_for) = {
    .apply = apply,
    .widen_booleans = widen_booleans,
    .narrow_booleans = narrow_booleans,
};
