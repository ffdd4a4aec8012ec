/* Cast, CastLike and BitCast. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "ops/tensor/cast_loops.h"
#include "ops/tensor/common.h"
#include "ops/tensor/symbols.h"
#include "ops/tensor/view.h"

#define FLOAT8_TYPES (TN_TYPES_TINY_FLOAT & ~TN_TYPES_FINITE_FLOAT)

enum { E8M0_BIAS = 127, E8M0_HIGHEST = 254, E8M0_NAN = 255 };

static tn_dim same_symbol(tn_dims *dims, const tn_dim *x)
{
    (void)dims;
    return x[0];
}

static tn_dim symbol_is_nonzero(tn_dims *dims, const tn_dim *x)
{
    if (tn_dim_least(dims, x[0]) > 0 || tn_dim_most(dims, x[0]) < 0)
        return 1;
    return x[0] == 0 ? 0 : TN_DIM_UNKNOWN;
}

static tn_status infer_cast(tn_call *c)
{
    tn_tensor *out = c->out[0];
    TN_TRY(tn_infer_like_input(c));
    TN_TRY(tn_read_dtype(c, "to", &out->dtype));
    if (tn_dtype_in(out->dtype, TN_TYPES_COMPLEX))
        return tn_bad_node(c, "'to' is %s, but must be a real type", tn_dtype_name(out->dtype));
    return tn_compute_symbols(c, out->dtype == TN_BOOL ? symbol_is_nonzero : same_symbol);
}

typedef struct narrowing {
    bool saturate;
    double round_up_from; /* for float8_e8m0: the fraction in [0.5, 1) that rounds to 1 */
} narrowing;

static narrowing read_narrowing(const tn_node *node)
{
    narrowing how = {tn_attr_int(node, "saturate") != 0, nextafter(0.5, 1)};
    if (tn_attr_is(node, "round_mode", "down"))
        how.round_up_from = 1;
    else if (tn_attr_is(node, "round_mode", "nearest"))
        how.round_up_from = 0.75;
    return how;
}

/* The type holds only powers of two. A sign is ignored. */
static uint8_t e8m0_bits(double value, narrowing how)
{
    if (isnan(value))
        return E8M0_NAN;
    int exponent = value == 0 ? -1000 : 1000;
    if (value != 0 && !isinf(value)) {
        double fraction = frexp(fabs(value), &exponent);
        exponent -= fraction < how.round_up_from;
    }
    exponent += E8M0_BIAS;
    if (exponent >= 0 && exponent <= E8M0_HIGHEST)
        return (uint8_t)exponent;
    return !how.saturate ? E8M0_NAN : exponent < 0 ? 0 : E8M0_HIGHEST;
}

static void store_number(const tn_tensor *out, size_t index, double value, narrowing how)
{
    uint8_t *bytes = out->data;
    if (out->dtype == TN_FLOAT8_E8M0)
        bytes[index] = e8m0_bits(value, how);
    else if (tn_dtype_in(out->dtype, FLOAT8_TYPES))
        bytes[index] = (uint8_t)tn_narrow_float_bits(out->dtype, value, how.saturate);
    else
        tn_set_double(out, index, value);
}

static bool is_word(tn_string text, const char *lowercase)
{
    if (text.length != strlen(lowercase))
        return false;
    for (size_t i = 0; i < text.length; i++)
        if ((text.bytes[i] | ' ') != lowercase[i])
            return false;
    return true;
}

static bool parse_uint(tn_string text, uint64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned)(text.bytes[i] - '0');
        if (digit > 9 || *out > (UINT64_MAX - digit) / 10)
            return false;
        *out = *out * 10 + digit;
    }
    return text.length > 0;
}

/* Integers are read as such, so that those beyond 2^53 stay exact. */
static bool parse_element(tn_string text, const tn_tensor *out, size_t index, narrowing how)
{
    bool negative = text.length > 0 && text.bytes[0] == '-';
    if (negative || (text.length > 0 && text.bytes[0] == '+'))
        text = (tn_string){text.bytes + 1, text.length - 1};

    uint64_t whole;
    double value;
    if (tn_dtype_in(out->dtype, TN_TYPES_INTEGER) && parse_uint(text, &whole)) {
        tn_set_int(out, index, (int64_t)(negative ? 0 - whole : whole));
        return true;
    }
    if (is_word(text, "inf") || is_word(text, "infinity"))
        value = INFINITY;
    else if (is_word(text, "nan"))
        value = NAN;
    else if (text.length == 0 || text.bytes[0] == '-' ||
             !tn_parse_double(text.bytes, text.length, &value))
        return false;
    store_number(out, index, negative ? -value : value, how);
    return true;
}

static tn_status cast_from_strings(tn_call *c)
{
    const tn_string *texts = c->in[0]->data;
    narrowing how = read_narrowing(c->node);
    for (size_t i = 0, count = tn_count(c->out[0]); i < count; i++) {
        TN_TRY(tn_check_interrupt_at(c, i));
        if (!parse_element(texts[i], c->out[0], i, how))
            return tn_bad_data(c, "element %zu is '%.*s', which is not a number", i,
                               (int)TN_MIN(texts[i].length, 40),
                               texts[i].length ? texts[i].bytes : "");
    }
    return TN_OK;
}

static void format_element(char text[TN_NUMBER_TEXT], const tn_tensor *in, size_t index)
{
    double value = tn_get_double(in, index);
    if (in->dtype == TN_UINT64)
        (void)snprintf(text, TN_NUMBER_TEXT, "%" PRIu64, (uint64_t)tn_get_int(in, index));
    else if (!tn_dtype_is_float(in->dtype))
        (void)snprintf(text, TN_NUMBER_TEXT, "%" PRId64, tn_get_int(in, index));
    else if (!isfinite(value))
        (void)snprintf(text, TN_NUMBER_TEXT, "%s",
                       isnan(value) ? "NaN"
                       : value < 0  ? "-INF"
                                    : "INF");
    else
        tn_format_double(text, value, in->dtype != TN_FLOAT64);
}

static tn_status cast_to_strings(tn_call *c)
{
    size_t count = tn_count(c->out[0]);
    tn_string *out = c->out[0]->data;
    char *text = tn_keep(c, count, TN_NUMBER_TEXT);
    if (!text)
        return c->err->status;
    for (size_t i = 0; i < count; i++, text += TN_NUMBER_TEXT) {
        TN_TRY(tn_check_interrupt_at(c, i));
        format_element(text, c->in[0], i);
        out[i] = (tn_string){text, strlen(text)};
    }
    return TN_OK;
}

static void convert_range(void *context, size_t begin, size_t end)
{
    const tn_call *c = context;
    const tn_tensor *in = c->in[0], *out = c->out[0];
    if (tn_dtype_in(out->dtype, FLOAT8_TYPES)) {
        narrowing how = read_narrowing(c->node);
        for (size_t i = begin; i < end; i++)
            store_number(out, i, tn_get_double(in, i), how);
        return;
    }
    tn_cast_elements(in->dtype, (const char *)in->data + begin * tn_element_size(in), out->dtype,
                     (char *)out->data + begin * tn_element_size(out), end - begin);
}

static tn_status run_cast(tn_call *c)
{
    if (c->in[0]->dtype == c->out[0]->dtype)
        return tn_run_copy(c);
    if (c->in[0]->dtype == TN_STRING)
        return cast_from_strings(c);
    if (c->out[0]->dtype == TN_STRING)
        return cast_to_strings(c);
    tn_for_ranges(c->pool, tn_count(c->out[0]), sizeof(double), convert_range, c);
    return TN_OK;
}

static tn_value *cast_as_node_says(tn_builder *b, const tn_node *node, tn_dtype to)
{
    bool narrows = tn_dtype_in(to, FLOAT8_TYPES);
    tn_attr skipped = {0};
    tn_attrs attrs = TN_ATTRS(tn_int("to", to), narrows ? tn_attr_of(node, "saturate") : skipped,
                              to == TN_FLOAT8_E8M0 ? tn_attr_of(node, "round_mode") : skipped);
    return tn_emit(b, "Cast", TN_IN(tn_input(node, 0)), attrs);
}

/* Older opsets lack these attributes, which matter only for 8-bit floats. */
static void cast_without_idle_attributes(tn_builder *b, const tn_node *node)
{
    tn_dtype to = node->outputs[0]->tensor.dtype;
    if (node->attr_count > 1 && !tn_dtype_in(to, FLOAT8_TYPES))
        tn_set_output(b, 0, cast_as_node_says(b, node, to));
}

static void cast_like_as_cast(tn_builder *b, const tn_node *node)
{
    tn_dtype to = tn_input(node, 1)->tensor.dtype;
    if (to != TN_UNDEFINED)
        tn_set_output(b, 0, cast_as_node_says(b, node, to));
}

static tn_status infer_bit_cast(tn_call *c)
{
    tn_dtype from = c->in[0]->dtype;
    TN_TRY(tn_infer_like_input(c));
    TN_TRY(tn_read_dtype(c, "to", &c->out[0]->dtype));
    tn_dtype to = c->out[0]->dtype;
    if (to == TN_STRING || (from != TN_UNDEFINED && tn_dtype_bits(from) != tn_dtype_bits(to)))
        return tn_bad_node(c, "%s cannot be read as %s, which has another width",
                           tn_dtype_name(from), tn_dtype_name(to));
    return TN_OK;
}

/* In memory a bool is 0 or 1, and a packed type fills a byte, with its sign extended. */
static tn_status run_bit_cast(tn_call *c)
{
    const tn_tensor *out = c->out[0];
    int bits = tn_dtype_bits(out->dtype);
    if (bits >= 8 && out->dtype != TN_BOOL)
        return tn_run_copy(c);
    const uint8_t *bytes = c->in[0]->data;
    for (size_t i = 0, count = tn_count(out); i < count; i++) {
        if (tn_dtype_is_float(out->dtype))
            ((uint8_t *)out->data)[i] = bytes[i] & ((1U << bits) - 1);
        else
            tn_set_int(out, i, bytes[i]);
    }
    return TN_OK;
}

static const tn_op ops[] = {
    {.name = "Cast",
     .since = 6,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_cast,
     .run = run_cast,
     .rules = {TN_RULE(cast_without_idle_attributes)}},
    {.name = "CastLike", .since = 15, .rules = {TN_RULE(cast_like_as_cast)}},
    {.name = "BitCast",
     .since = 26,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_bit_cast,
     .run = run_bit_cast},
};

TN_OP_FAMILY(tn_cast_ops, ops);
