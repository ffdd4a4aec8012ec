/* Finds the types that Graph IR leaves out. The operands of a primitive agree, so values fall into
 * classes of one type, and any member that the file describes tells for all. */
#include <string.h>

#include "base/options.h"
#include "mlx/trace.h"

typedef struct type_class {
    struct type_class *parent;
    tn_dtype dtype;
    bool is_float;     /* a primitive takes it that takes no integers */
    bool is_not_int32; /* it is cast to int32, and MLX casts nothing to its own type */
} type_class;

static type_class *class_of(type_class *classes, const tn_value *value)
{
    type_class *at = &classes[value->id];
    while (at->parent) {
        if (at->parent->parent)
            at->parent = at->parent->parent;
        at = at->parent;
    }
    return at;
}

static tn_dtype type_of(type_class *classes, const tn_value *value)
{
    return class_of(classes, value)->dtype;
}

static tn_status assign(type_class *classes, const tn_value *value, tn_dtype dtype, tn_error *err)
{
    type_class *own = class_of(classes, value);
    if (own->dtype && dtype && own->dtype != dtype)
        return tn_mlx_malformed(err, "'%s' has the dtype %s, but must have %s", value->name,
                                tn_dtype_name(own->dtype), tn_dtype_name(dtype));
    own->dtype = dtype ? dtype : own->dtype;
    return TN_OK;
}

static tn_status join(type_class *classes, const tn_value *leader, const tn_value *value,
                      tn_error *err)
{
    TN_TRY(assign(classes, value, type_of(classes, leader), err));
    type_class *kept = class_of(classes, leader), *gone = class_of(classes, value);
    if (kept != gone) {
        *kept = (type_class){NULL, gone->dtype, kept->is_float || gone->is_float,
                             kept->is_not_int32 || gone->is_not_int32};
        gone->parent = kept;
    }
    return TN_OK;
}

static tn_status apply_pattern(type_class *classes, const tn_node *node, const char *pattern,
                               tn_value *const *values, int count, const tn_value **leader,
                               tn_error *err)
{
    for (int i = 0; i < count; i++) {
        char letter = tn_mlx_operand_letter(pattern, count, i);
        if (letter == 'T' || letter == 'F') {
            *leader = *leader ? *leader : values[i];
            TN_TRY(join(classes, *leader, values[i], err));
            class_of(classes, values[i])->is_float |= letter == 'F';
        } else if (letter == 'b' || letter == 'u') {
            TN_TRY(assign(classes, values[i], letter == 'b' ? TN_BOOL : TN_UINT32, err));
        } else if (letter == 'd') {
            TN_TRY(assign(classes, values[i], (tn_dtype)tn_attr_int(node, "dtype"), err));
        }
    }
    return TN_OK;
}

static bool widens(const tn_node *node)
{
    int64_t code = tn_attr_int(node, "code");
    return (tn_mlx_is(node, "Reduce") && (code == TN_MLX_SUM || code == TN_MLX_PRODUCT)) ||
           (tn_mlx_is(node, "Scan") && code == TN_MLX_ADD);
}

static tn_dtype widened(const tn_node *node, tn_dtype dtype)
{
    if (dtype == TN_BOOL)
        return TN_INT32;
    if (tn_mlx_is(node, "Scan") || !tn_dtype_in(dtype, TN_TYPES_INTEGER) ||
        tn_dtype_size(dtype) > 2)
        return dtype;
    return tn_dtype_in(dtype, TN_TYPES_SIGNED) ? TN_INT32 : TN_UINT32;
}

/* What the letters cannot say. */
static tn_status apply_exceptions(type_class *classes, const tn_node *node, tn_error *err)
{
    const tn_value *in = tn_input(node, 0), *out = node->outputs[0];
    if (widens(node))
        return assign(classes, out, widened(node, type_of(classes, in)), err);
    if (tn_mlx_is(node, "Reduce") && tn_attr_int(node, "code") <= TN_MLX_ANY)
        return assign(classes, out, TN_BOOL, err);
    if (tn_mlx_is(node, "Reduce") || tn_mlx_is(node, "Scan"))
        return join(classes, in, out, err);
    if (tn_mlx_is(node, "Quantize") && node->input_count + node->output_count == 4)
        return node->input_count == 3 ? join(classes, node->inputs[1], out, err)
                                      : join(classes, in, node->outputs[1], err);
    if (tn_mlx_is(node, "FFT") || tn_mlx_is(node, "Real") || tn_mlx_is(node, "Imag")) {
        bool is_real =
            !tn_mlx_is(node, "FFT") || (tn_attr_int(node, "real") && tn_attr_int(node, "inverse"));
        return assign(classes, out, is_real ? TN_FLOAT32 : TN_COMPLEX64, err);
    }
    if (tn_mlx_is(node, "AsType") && tn_attr_int(node, "dtype") == TN_INT32)
        class_of(classes, in)->is_not_int32 = true;
    for (int i = 0; tn_mlx_is(node, "Depends") && i < node->output_count; i++)
        if (i < node->input_count)
            TN_TRY(join(classes, node->inputs[i], node->outputs[i], err));
    return TN_OK;
}

static tn_status relate_operands(type_class *classes, tn_node *node, tn_error *err)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(node);
    const tn_value *leader = NULL;
    TN_TRY(apply_pattern(classes, node, primitive->inputs, node->inputs, node->input_count, &leader,
                         err));
    TN_TRY(apply_pattern(classes, node, primitive->outputs, node->outputs, node->output_count,
                         &leader, err));
    return apply_exceptions(classes, node, err);
}

/* A sum of an Arange has its type. */
static void reason_backward(type_class *classes, const tn_graph *graph)
{
    for (const tn_node *node = graph->last; node; node = node->previous) {
        if (!widens(node))
            continue;
        type_class *in = class_of(classes, node->inputs[0]);
        const type_class *out = class_of(classes, node->outputs[0]);
        in->is_float |= out->is_float;
        if (!in->dtype && out->dtype != TN_INT32)
            in->dtype = out->dtype;
    }
}

static tn_dtype guess_arange(const tn_node *node, const type_class *own)
{
    bool is_whole = true;
    for (int i = 0; i < node->attr_count; i++)
        is_whole &= node->attrs[i].kind == TN_ATTR_INT;
    return is_whole && !own->is_float && !own->is_not_int32 ? TN_INT32 : TN_FLOAT32;
}

/* Two lengths have spectra of one size, so only a declared shape tells that of an inverse FFT. */
static tn_attr signal_length(const tn_node *node)
{
    size_t count;
    const int64_t *axes = tn_attr_ints(node, "axes", &count);
    const tn_tensor *declared = node->outputs[0]->declared;
    if (!tn_attr_int(node, "inverse") || !tn_attr_int(node, "real") || !declared || count == 0 ||
        axes[count - 1] < 0 || axes[count - 1] >= declared->rank)
        return (tn_attr){0};
    return tn_int("length", declared->dims[axes[count - 1]]);
}

static tn_status complete_node(type_class *classes, tn_node *node, tn_error *err)
{
    tn_module *module = node->graph->module;
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(node);
    type_class *out = class_of(classes, node->outputs[0]);
    if (tn_mlx_is(node, "Arange") && !out->dtype)
        out->dtype = guess_arange(node, out);
    TN_TRY(apply_exceptions(classes, node, err));
    for (int i = 0; i < node->input_count; i++) {
        tn_dtype dtype = type_of(classes, node->inputs[i]);
        char letter = tn_mlx_operand_letter(primitive->inputs, node->input_count, i);
        tn_types allowed = letter == 'i'   ? TN_TYPES_INTEGER
                           : letter == 'F' ? TN_TYPES_FLOAT | TN_TYPES_COMPLEX
                                           : TN_TYPES_ANY;
        if (dtype && !tn_dtype_in(dtype, allowed))
            return tn_mlx_malformed(err, "the input '%s' has the dtype %s, but must be %s",
                                    node->inputs[i]->name, tn_dtype_name(dtype),
                                    letter == 'i' ? "an integer" : "a float");
    }
    /* View must know of bfloat16, which values no longer show. */
    bool is_set =
        primitive->outputs[0] != 'd' || tn_node_set_attr(module, node, tn_int("dtype", out->dtype));
    if (is_set && tn_mlx_is(node, "View"))
        is_set = tn_node_set_attr(module, node, tn_int("from", type_of(classes, node->inputs[0])));
    if (is_set && tn_mlx_is(node, "FFT"))
        is_set = tn_node_set_attr(module, node, signal_length(node));
    return is_set ? TN_OK : tn_out_of_memory(err);
}

static tn_status each_known_node(type_class *classes, tn_graph *graph,
                                 tn_status (*visit)(type_class *, tn_node *, tn_error *),
                                 tn_error *err)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        tn_status status = node->op ? visit(classes, node, err) : TN_OK;
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    return TN_OK;
}

static tn_status each_value(tn_graph *graph, tn_value_visit visit, void *context, tn_error *err)
{
    for (int i = 0; i < graph->input_count; i++)
        TN_TRY(visit(graph->inputs[i], context, err));
    for (tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            TN_TRY(visit(node->outputs[i], context, err));
    return tn_each_constant(graph, visit, context, err);
}

static tn_status take_declared(tn_value *value, void *classes, tn_error *err)
{
    return value->declared ? assign(classes, value, value->declared->dtype, err) : TN_OK;
}

typedef struct outcome {
    tn_module *module;
    type_class *classes;
    bool has_bfloat16;
} outcome;

static tn_status declare(tn_value *value, void *context, tn_error *err)
{
    outcome *found = context;
    tn_dtype dtype = type_of(found->classes, value);
    found->has_bfloat16 |= dtype == TN_BFLOAT16;
    if (!dtype || (value->declared && dtype != TN_BFLOAT16))
        return TN_OK;
    tn_tensor declared = value->declared ? *value->declared : (tn_tensor){.rank = TN_UNKNOWN_RANK};
    declared.dtype = tn_mlx_widen(dtype);
    value->declared = tn_arena_copy(&found->module->arena, &declared, sizeof declared);
    return value->declared ? TN_OK : tn_out_of_memory(err);
}

/* bfloat16 data is held in float32 and not rounded between steps. A cast that brings other data
 * into bfloat16 is meant, and does round. */
static tn_status mark_roundings(type_class *classes, const tn_graph *graph, bool *descends,
                                tn_error *err)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        bool is_narrow = false;
        for (int i = 0; i < node->input_count; i++) {
            const tn_value *x = node->inputs[i];
            is_narrow |= x->producer ? descends[x->id]
                                     : type_of(classes, x) == TN_BFLOAT16 && x->tensor.rank != 0;
        }
        for (int i = 0; i < node->output_count; i++)
            descends[node->outputs[i]->id] = is_narrow;
        if (!is_narrow && tn_mlx_is(node, "AsType") && tn_attr_int(node, "dtype") == TN_BFLOAT16 &&
            !tn_node_set_attr(graph->module, node, tn_int("rounds", 1)))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

tn_status tn_mlx_settle_types(tn_graph *graph, tn_arena *scratch, tn_error *err)
{
    size_t value_count = tn_graph_number(graph);
    type_class *classes = TN_NEW(scratch, type_class, value_count);
    bool *descends = TN_NEW(scratch, bool, value_count);
    if (!classes || !descends)
        return tn_out_of_memory(err);
    TN_TRY(each_value(graph, take_declared, classes, err));
    TN_TRY(each_known_node(classes, graph, relate_operands, err));
    reason_backward(classes, graph);
    TN_TRY(each_known_node(classes, graph, complete_node, err));
    TN_TRY(mark_roundings(classes, graph, descends, err));

    outcome found = {graph->module, classes, false};
    TN_TRY(each_value(graph, declare, &found, err));
    if (found.has_bfloat16)
        tn_note(graph->module->options,
                "bfloat16 is computed in float32, and is not rounded between steps");
    return TN_OK;
}
