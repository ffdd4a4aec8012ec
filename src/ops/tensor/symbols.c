/* Runs operators on the symbolic elements of small integer tensors. */
#include "ops/tensor/symbols.h"

#include "ops/tensor/view.h"

#define FOLLOWED_TYPES (TN_TYPES_INDEX | TN_TYPE(TN_BOOL))

enum { MAX_OPERANDS = 3, MAX_TENSORS = TN_MAX_SYMBOLIC };

/* An int64 tensor whose data is the symbols of another. */
typedef struct shadow {
    tn_tensor tensor;
    tn_dim elements[TN_MAX_SYMBOLIC];
} shadow;

static bool is_followed(const tn_tensor *tensor)
{
    return tensor && tn_dtype_in(tensor->dtype, FOLLOWED_TYPES) && !tensor->is_sequence &&
           !tensor->is_optional && tn_shape_is_known(tensor) &&
           tn_shape_check(tensor, NULL) == TN_OK && tn_count(tensor) <= TN_MAX_SYMBOLIC;
}

/* With every input known, the kernel itself gives the result. */
static bool wants_symbols(const tn_call *c)
{
    bool lacks_data = false;
    for (int i = 0; i < c->in_count && c->dims; i++)
        lacks_data |= c->in[i] && !c->in[i]->data;
    return lacks_data;
}

static tn_tensor *make_shadow(shadow *s, const tn_tensor *of)
{
    s->tensor = (tn_tensor){.dtype = TN_INT64, .data = s->elements};
    tn_set_shape(&s->tensor, of->rank, of->dims);
    int count = tn_read_dims(of, s->elements, TN_MAX_SYMBOLIC);
    for (int i = 0; i < count; i++)
        if (s->elements[i] == tn_dim_from_int(TN_DIM_UNKNOWN))
            s->elements[i] = TN_DIM_UNKNOWN; /* it may stand for any number in the band */
    return &s->tensor;
}

/* An expression that may wrap around in int32 is not followed. A plain size is taken to fit. */
static bool fits(const tn_dims *dims, tn_dim element, tn_dtype dtype)
{
    if (element == TN_DIM_INVALID)
        return false;
    const tn_dim_info *info = tn_dim_lookup(dims, element);
    if (dtype != TN_INT32 || (info && info->op == TN_DIM_SYMBOL))
        return true;
    return tn_dim_least(dims, element) >= INT32_MIN && tn_dim_most(dims, element) <= INT32_MAX;
}

static tn_status record(tn_call *c, tn_tensor *out, tn_dim *elements)
{
    bool says_anything = false;
    for (size_t i = 0; i < tn_count(out); i++) {
        if (!fits(c->dims, elements[i], out->dtype))
            elements[i] = TN_DIM_UNKNOWN;
        says_anything |= elements[i] != TN_DIM_UNKNOWN;
    }
    return says_anything ? tn_set_symbolic(c, out, elements) : TN_OK;
}

tn_status tn_compute_symbols(tn_call *c, tn_symbol_fn compute)
{
    tn_tensor *out = c->out[0];
    if (!wants_symbols(c) || c->in_count > MAX_OPERANDS || !is_followed(out))
        return TN_OK;

    tn_dim spread[MAX_OPERANDS][TN_MAX_SYMBOLIC], results[TN_MAX_SYMBOLIC];
    for (int i = 0; i < c->in_count; i++) {
        if (!is_followed(c->in[i]))
            return TN_OK;
        shadow input;
        tn_view view;
        tn_view_broadcast(&view, make_shadow(&input, c->in[i]), out);
        tn_view_copy(NULL, &view, spread[i]);
    }
    for (size_t element = 0; element < tn_count(out); element++) {
        tn_dim operands[MAX_OPERANDS] = {0};
        for (int i = 0; i < c->in_count; i++)
            operands[i] = spread[i][element];
        results[element] = compute(c->dims, operands);
    }
    return record(c, out, results);
}

tn_status tn_broadcast_symbols(tn_call *c, tn_symbol_fn compute)
{
    TN_TRY(tn_infer_broadcast(c));
    return tn_compute_symbols(c, compute);
}

tn_status tn_move_symbols(tn_call *c, tn_kernel_fn kernel, int moved)
{
    if (!wants_symbols(c) || c->in_count > MAX_TENSORS || c->out_count > MAX_TENSORS)
        return TN_OK;

    shadow inputs[MAX_TENSORS], outputs[MAX_TENSORS];
    const tn_tensor *in[MAX_TENSORS];
    tn_tensor *out[MAX_TENSORS];
    for (int i = 0; i < c->in_count; i++) {
        if (i < moved ? !is_followed(c->in[i]) : c->in[i] && !c->in[i]->data)
            return TN_OK;
        in[i] = i < moved ? make_shadow(&inputs[i], c->in[i]) : c->in[i];
    }
    for (int i = 0; i < c->out_count; i++) {
        if (!is_followed(c->out[i]) || tn_count(c->out[i]) == 0)
            return TN_OK;
        out[i] = make_shadow(&outputs[i], c->out[i]);
    }

    /* A bad index is for the run to report: the node may be in a branch that is never taken. */
    tn_error ignored;
    tn_call on_symbols = {.node = c->node, .err = &ignored};
    on_symbols.in = in, on_symbols.in_count = c->in_count;
    on_symbols.out = out, on_symbols.out_count = c->out_count;
    if (kernel(&on_symbols) != TN_OK)
        return TN_OK;
    for (int i = 0; i < c->out_count; i++)
        TN_TRY(record(c, c->out[i], outputs[i].elements));
    return TN_OK;
}
