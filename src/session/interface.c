/* The options that change a model's inputs and outputs. */
#include "session/interface.h"

#include <string.h>

#include "base/number.h"
#include "base/options.h"
#include "ops/infer.h"
#include "session/defaults.h"

static bool is_called(const char *name, const char *text, size_t length)
{
    return name && strlen(name) == length && !memcmp(name, text, length);
}

static tn_value *find_input(const tn_graph *graph, const char *name, size_t length)
{
    for (int i = 0; i < graph->input_count; i++)
        if (is_called(graph->inputs[i]->name, name, length))
            return graph->inputs[i];
    return NULL;
}

static tn_value *find_value(const tn_graph *graph, const char *name, size_t length)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            if (is_called(node->outputs[i]->name, name, length))
                return node->outputs[i];
    for (int i = 0; i < tn_output_count(graph); i++)
        if (is_called(graph->output_names[i], name, length))
            return tn_output(graph, i);
    return find_input(graph, name, length);
}

static tn_status refuse_with_inputs(const tn_graph *graph, const char *option, const char *text,
                                    const char *fault, tn_error *err)
{
    tn_text inputs = {0};
    for (int i = 0; i < graph->input_count && i < 20; i++) {
        tn_text_add(&inputs, "\n  ");
        tn_text_name(&inputs, graph->inputs[i]->name);
        tn_text_add(&inputs, ": ");
        tn_text_name(&inputs,
                     tn_tensor_label(&graph->module->dims, &graph->inputs[i]->tensor).text);
    }
    tn_error_set(err, TN_INVALID_ARGUMENT, "--%s %s: %s; the inputs are:", option, text, fault);
    tn_error_append(err, tn_text_string(&inputs));
    tn_text_free(&inputs);
    return TN_INVALID_ARGUMENT;
}

/* ---- --dim NAME=SIZE or NAME=LEAST..MOST ---- */

static bool has_dim_called(const tn_graph *graph, const char *name, size_t length)
{
    for (int i = 0; i < graph->input_count; i++) {
        const tn_tensor *tensor = &graph->inputs[i]->tensor;
        for (int axis = 0; axis < tensor->rank; axis++) {
            const tn_dim_info *info = tn_dim_lookup(&graph->module->dims, tensor->dims[axis]);
            if (info && is_called(info->name, name, length))
                return true;
        }
    }
    return false;
}

static bool parse_bounds(const char *text, int64_t *least, int64_t *most)
{
    const char *dots = strstr(text, ".."), *second = dots ? dots + 2 : text;
    return tn_parse_int(text, dots ? (size_t)(dots - text) : strlen(text), least) &&
           tn_parse_int(second, strlen(second), most) && *least >= 0 && *least <= *most;
}

static tn_status bound_dim(tn_graph *graph, const char *text, tn_error *err)
{
    const char *equals = strrchr(text, '=');
    int64_t least, most;
    if (!equals || !parse_bounds(equals + 1, &least, &most))
        return tn_fail(
            err, TN_INVALID_ARGUMENT,
            "--dim %s: expected a size, as in batch=1, or a range, as in sequence=1..512", text);
    size_t length = (size_t)(equals - text);
    if (!has_dim_called(graph, text, length))
        return refuse_with_inputs(graph, "dim", text, "no input has a dimension of that name", err);
    const tn_dims *dims = &graph->module->dims;
    for (tn_dim_info *info = dims->infos; info < dims->infos + dims->count; info++) {
        if (!is_called(info->name, text, length))
            continue;
        if (least < info->least || most > info->most)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "--dim %s: %s is already bounded to %" PRId64 "..%" PRId64, text,
                           info->name, info->least, info->most);
        info->least = least;
        info->most = most;
    }
    return TN_OK;
}

static void fix_single_valued_symbols(tn_graph *graph)
{
    for (int i = 0; i < graph->input_count; i++) {
        tn_tensor *tensor = &graph->inputs[i]->tensor;
        for (int axis = 0; axis < tensor->rank; axis++) {
            const tn_dim_info *info = tn_dim_lookup(&graph->module->dims, tensor->dims[axis]);
            if (info && info->least == info->most)
                tensor->dims[axis] = info->least;
        }
    }
}

/* ---- --shape NAME=1x3x224x224 ---- */

typedef struct shape_option {
    tn_value *input;
    tn_tensor before, wanted;
} shape_option;

static bool parse_shape(const char *text, tn_tensor *shape)
{
    for (shape->rank = 0; *text; shape->rank++) {
        size_t length = strcspn(text, "xX,");
        if (shape->rank == TN_MAX_RANK || !tn_parse_int(text, length, &shape->dims[shape->rank]) ||
            shape->dims[shape->rank] < 0 || (text[length] && !text[length + 1]))
            return false;
        text += length + (text[length] != '\0');
    }
    return tn_shape_check(shape, NULL) == TN_OK;
}

static bool allows(const tn_dims *dims, const tn_tensor *declared, const tn_tensor *shape)
{
    if (declared->is_sequence || (declared->rank >= 0 && declared->rank != shape->rank))
        return false;
    for (int i = 0; i < declared->rank; i++)
        if (shape->dims[i] < tn_dim_least(dims, declared->dims[i]) ||
            shape->dims[i] > tn_dim_most(dims, declared->dims[i]))
            return false;
    return true;
}

/* No inference tells the shape of what an unknown operator gives, so the user may. */
static tn_status assure_shape(tn_value *value, const tn_tensor *wanted, tn_error *err)
{
    tn_tensor type = value->declared ? *value->declared : (tn_tensor){0};
    tn_set_shape(&type, wanted->rank, wanted->dims);
    value->declared = tn_arena_copy(&value->producer->graph->module->arena, &type, sizeof type);
    value->is_assured = true;
    return value->declared ? TN_OK : tn_out_of_memory(err);
}

/* With `is_before_cut`, a shape for a tensor that is no input yet is left for later. */
static tn_status read_shape(const tn_graph *graph, const char *text, bool is_before_cut,
                            shape_option *out, tn_error *err)
{
    const char *equals = strrchr(text, '=');
    if (!parse_shape(equals ? equals + 1 : text, &out->wanted))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "--shape %s: expected a name and sizes, as in image=1x3x224x224", text);
    size_t length = equals ? (size_t)(equals - text) : 0;
    out->input = equals                                ? find_input(graph, text, length)
                 : tn_required_input_count(graph) == 1 ? graph->inputs[0]
                                                       : NULL;
    tn_value *inner = equals && !out->input ? find_value(graph, text, length) : NULL;
    if (inner && tn_is_of_unknown_operator(inner))
        return assure_shape(inner, &out->wanted, err);
    if (inner && is_before_cut)
        return TN_OK;
    if (!out->input)
        return refuse_with_inputs(graph, "shape", text, "no input has that name", err);
    out->before = out->input->tensor;
    if (!allows(&graph->module->dims, &out->before, &out->wanted))
        return refuse_with_inputs(graph, "shape", text,
                                  "the model does not allow that shape; export it with that size, "
                                  "or with a dynamic one",
                                  err);
    return TN_OK;
}

/* The size that the shapes give to the axes named as `dim` is; `dim` if none, or if they differ. */
static tn_dim size_by_name(const tn_dims *dims, const shape_option *shapes, size_t count,
                           tn_dim dim)
{
    const tn_dim_info *own = tn_dim_lookup(dims, dim);
    tn_dim size = dim;
    for (size_t i = 0; own && own->name && i < count; i++)
        for (int axis = 0; axis < shapes[i].before.rank; axis++) {
            const tn_dim_info *other = tn_dim_lookup(dims, shapes[i].before.dims[axis]);
            if (!other || !is_called(other->name, own->name, strlen(own->name)))
                continue;
            if (tn_dim_differs(size, shapes[i].wanted.dims[axis]))
                return dim;
            size = shapes[i].wanted.dims[axis];
        }
    return size;
}

/* Nodes traced from MLX hold the symbols too. */
static tn_status fix_symbols(tn_dims *dims, const shape_option *shape, tn_error *err)
{
    for (int axis = 0; axis < shape->before.rank; axis++) {
        tn_dim_info *info = tn_dim_lookup(dims, shape->before.dims[axis]);
        tn_dim size = shape->input->tensor.dims[axis];
        if (!info || info->op != TN_DIM_SYMBOL)
            continue;
        if (size < info->least || size > info->most)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "--shape: axis %d of '%s' is %" PRId64 ", but the model ties it to an "
                           "axis that was given %" PRId64,
                           axis, shape->input->name, size, info->least);
        info->least = info->most = size;
    }
    return TN_OK;
}

/* A name that a shape fixes is fixed in the other required inputs too, unless they have their own.
 */
static tn_status fix_shapes(tn_graph *graph, const tn_options *options, bool will_cut,
                            tn_error *err)
{
    size_t count = 0, cursor = 0;
    shape_option *shapes =
        TN_NEW(&graph->module->arena, shape_option, options ? options->count : 0);
    if (!shapes)
        return tn_out_of_memory(err);
    for (const char *text; (text = tn_option_next(options, "shape", &cursor));) {
        TN_TRY(read_shape(graph, text, will_cut, &shapes[count], err));
        count += shapes[count].input != NULL;
    }
    for (size_t i = 0; i < count; i++)
        tn_set_shape(&shapes[i].input->tensor, shapes[i].wanted.rank, shapes[i].wanted.dims);
    for (int i = 0; i < graph->input_count; i++) {
        tn_tensor *tensor = &graph->inputs[i]->tensor;
        for (int axis = 0; axis < tensor->rank && !graph->inputs[i]->default_value; axis++)
            tensor->dims[axis] =
                size_by_name(&graph->module->dims, shapes, count, tensor->dims[axis]);
    }
    for (size_t i = 0; i < count; i++)
        TN_TRY(fix_symbols(&graph->module->dims, &shapes[i], err));
    return TN_OK;
}

static void drop_excluded_defaults(const tn_graph *graph, const tn_options *options)
{
    for (int i = 0; i < graph->input_count; i++) {
        tn_value *input = graph->inputs[i];
        const tn_value *constant = input->default_value;
        if (constant && !allows(&graph->module->dims, &input->tensor, &constant->tensor)) {
            tn_note(options, "the default of input '%s' is %s, so at these sizes it must be given",
                    input->name, tn_tensor_label(NULL, &constant->tensor).text);
            input->default_value = NULL;
        }
    }
}

/* ---- --inputs and --outputs ---- */

typedef struct named {
    tn_value *value;
    const char *name;
} named;

typedef struct selection {
    named *items;
    size_t count;
} selection;

/* Each value of the option is one name or, failing that, several with commas between. */
static tn_status select_values(tn_graph *graph, const tn_options *options, const char *option,
                               selection *out, tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(options, option, &cursor));)
        for (size_t length; *text; text += length + (text[length] != '\0')) {
            length = find_value(graph, text, strlen(text)) ? strlen(text) : strcspn(text, ",");
            named item = {find_value(graph, text, length), tn_arena_string(arena, text, length)};
            out->items = tn_arena_grow(arena, out->items, out->count, sizeof item);
            if (!item.name || !out->items)
                return tn_out_of_memory(err);
            if (!item.value)
                return tn_fail(err, TN_INVALID_ARGUMENT,
                               "--%s: the model computes no tensor named '%s'", option, item.name);
            for (size_t i = 0; i < out->count; i++)
                if (!strcmp(out->items[i].name, item.name))
                    return tn_fail(err, TN_INVALID_ARGUMENT, "--%s names '%s' twice", option,
                                   item.name);
            out->items[out->count++] = item;
        }
    return TN_OK;
}

static tn_status cut_outputs(tn_graph *graph, selection outputs, tn_error *err)
{
    if (outputs.count == 0)
        return TN_OK;
    tn_graph_clear_outputs(graph);
    for (size_t i = 0; i < outputs.count; i++) {
        tn_value *value = outputs.items[i].value;
        if (!tn_graph_add_output(graph, value, outputs.items[i].name, value->declared))
            return tn_out_of_memory(err);
    }
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

/* A size that was derived from other inputs becomes free. */
static tn_status make_input(tn_module *module, named *item, tn_error *err)
{
    tn_value *old = item->value;
    if (old->is_input)
        return TN_OK;
    if (!old->uses || old->tensor.dtype == TN_UNDEFINED)
        return tn_fail(err, TN_INVALID_ARGUMENT, "--inputs: %s '%s'",
                       old->uses ? "the model does not tell the type of" : "no output depends on",
                       item->name);
    item->value = tn_value_create(module, item->name);
    if (!item->value)
        return tn_out_of_memory(err);
    tn_tensor *tensor = &item->value->tensor;
    tn_set_like(tensor, &old->tensor);
    if (tensor->rank < 0 && old->declared && !old->declared->is_sequence)
        tn_set_rank(tensor, old->declared->rank); /* ONNX wants an input to have one */
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] == TN_DIM_UNKNOWN)
            tensor->dims[i] = tn_dim_fresh(&module->dims);
    for (int i = 0; i < tensor->rank; i++) {
        const tn_dim_info *info = tn_dim_lookup(&module->dims, tensor->dims[i]);
        tensor->dims[i] = info && info->op != TN_DIM_SYMBOL
                              ? tn_dim_fresh(&module->dims)
                              : tn_dim_namesake(&module->dims, tensor->dims[i]);
    }
    tn_replace_uses(old, item->value);
    return TN_OK;
}

/* The chosen inputs come first, then those of the model that the part still reads. */
static tn_status cut_inputs(tn_graph *graph, selection inputs, tn_error *err)
{
    tn_value **old = graph->inputs;
    int old_count = graph->input_count;
    for (size_t i = 0; i < inputs.count; i++)
        TN_TRY(make_input(graph->module, &inputs.items[i], err));
    tn_remove_dead_nodes(graph);
    for (int i = 0; i < old_count; i++)
        old[i]->is_input = false;
    graph->inputs = NULL;
    graph->input_count = 0;
    bool added = true;
    for (size_t i = 0; i < inputs.count; i++)
        added &= tn_graph_add_input(graph, inputs.items[i].value);
    for (int i = 0; i < old_count; i++)
        if (old[i]->uses && !old[i]->is_input)
            added &= tn_graph_add_input(graph, old[i]);
    return added ? TN_OK : tn_out_of_memory(err);
}

static tn_status fix_new_inputs(tn_graph *graph, const tn_options *options, tn_error *err)
{
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(options, "shape", &cursor));) {
        const char *equals = strrchr(text, '=');
        shape_option shape = {0};
        if (!equals || !find_value(graph, text, (size_t)(equals - text)))
            continue; /* it was for an input that the cut has removed */
        TN_TRY(read_shape(graph, text, false, &shape, err));
        if (shape.input)
            tn_set_shape(&shape.input->tensor, shape.wanted.rank, shape.wanted.dims);
    }
    return TN_OK;
}

tn_status tn_infer_with_options(tn_graph *graph, const tn_options *options, tn_error *err)
{
    selection inputs = {0}, outputs = {0};
    TN_TRY(select_values(graph, options, "inputs", &inputs, err));
    TN_TRY(select_values(graph, options, "outputs", &outputs, err));
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(options, "dim", &cursor));)
        TN_TRY(bound_dim(graph, text, err));
    TN_TRY(fix_shapes(graph, options, inputs.count > 0, err));
    fix_single_valued_symbols(graph);
    drop_excluded_defaults(graph, options);
    TN_TRY(tn_put_defaults_last(graph, err));
    TN_TRY(cut_outputs(graph, outputs, err));
    TN_TRY(tn_infer_graph(graph, err));
    if (inputs.count == 0 && outputs.count == 0)
        return TN_OK;
    TN_TRY(cut_inputs(graph, inputs, err));
    TN_TRY(tn_put_defaults_last(graph, err));
    TN_TRY(fix_new_inputs(graph, options, err));
    return tn_infer_graph(graph, err);
}
