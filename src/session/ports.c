/* A model's inputs and outputs, as the application sees and gives them. */
#include "ops/constant.h"
#include "ops/ml/maps.h"
#include "session/model.h"

static const char *dim_name(const tn_dims *dims, const tn_tensor *tensor, int axis)
{
    const tn_dim_info *info = tensor ? tn_dim_lookup(dims, tensor->dims[axis]) : NULL;
    return info ? info->name : NULL;
}

static bool describe(tn_module *module, const char *name, const tn_tensor *tensor,
                     const tn_tensor *declared, tn_port *port)
{
    tn_tensor usual = *tensor;
    if (tensor->rank < 0 && declared && !declared->is_sequence && declared->rank > 0) {
        tn_set_rank(&usual, declared->rank);
        tensor = &usual;
    }
    int rank = tensor->is_sequence ? TN_UNKNOWN_RANK : tensor->rank;
    int64_t *numbers = TN_NEW(&module->arena, int64_t, 3 * TN_MAX(rank, 0));
    const char **names = TN_NEW(&module->arena, const char *, TN_MAX(rank, 0));
    if (!numbers || !names)
        return false;
    int64_t *least = numbers + TN_MAX(rank, 0), *most = least + TN_MAX(rank, 0);
    for (int i = 0; i < rank; i++) {
        tn_dim dim = tensor->dims[i];
        numbers[i] = TN_MAX(dim, -1);
        least[i] = TN_MAX(tn_dim_least(&module->dims, dim), 0);
        most[i] = tn_dim_most(&module->dims, dim);
        names[i] = dim_name(&module->dims, tensor, i);
        if (dim < 0 && !names[i] && declared && declared->rank == rank)
            names[i] = dim_name(&module->dims, declared, i);
    }
    tn_dtype dtype = tensor->dtype == TN_UNDEFINED && declared ? declared->dtype : tensor->dtype;
    *port = (tn_port){name,
                      dtype,
                      rank,
                      numbers,
                      names,
                      least,
                      most,
                      tensor->is_sequence && !tensor->key_dtype,
                      (declared ? declared : tensor)->is_optional,
                      TN_NO_DEFAULT,
                      tensor->is_sequence ? tensor->key_dtype : TN_UNDEFINED,
                      NULL};
    return true;
}

static tn_status describe_keys(tn_arena *arena, const tn_value *value, tn_port *port, tn_error *err)
{
    if (!value->tensor.key_dtype)
        return TN_OK;
    tn_tensor *keys = TN_NEW(arena, tn_tensor, 1);
    tn_array *array = TN_NEW(arena, tn_array, 1);
    if (!keys || !array)
        return tn_out_of_memory(err);
    if (!tn_find_map_keys(value, keys))
        return tn_fail(err, TN_UNSUPPORTED, "output '%s' holds maps that are not a ZipMap's result",
                       port->name);
    port->key_dtype = keys->dtype;
    port->keys = array;
    return tn_tensor_to_array(keys, arena, array, err);
}

static tn_status describe_inputs(tn_model *model, const tn_graph *graph, tn_error *err)
{
    tn_module *module = graph->module;
    tn_port *port = model->inputs;
    tn_tensor *next_default = model->defaults;
    for (int i = 0; i < graph->input_count; i++, port++) {
        const tn_value *input = graph->inputs[i];
        if (!describe(module, input->name, &input->tensor, NULL, port))
            return tn_out_of_memory(err);
        if (!input->default_value)
            continue;
        TN_TRY(tn_materialize(module, input->default_value, err));
        *next_default++ = input->default_value->tensor;
        port->default_kind = TN_DEFAULT_OVERRIDABLE;
    }
    for (size_t i = 0; i < graph->frozen_count; i++, port++) {
        const tn_frozen_input *frozen = &graph->frozen_inputs[i];
        if (!describe(module, frozen->name, frozen->type, NULL, port))
            return tn_out_of_memory(err);
        port->default_kind = frozen->may_thaw ? TN_DEFAULT_FROZEN : TN_DEFAULT_CONSTANT;
    }
    return TN_OK;
}

tn_status tn_describe_ports(tn_model *model, const tn_graph *graph, tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    model->input_count = (size_t)tn_required_input_count(graph);
    size_t overridable = (size_t)graph->input_count - model->input_count;
    model->default_count = overridable + graph->frozen_count;
    model->output_count = (size_t)tn_output_count(graph);
    model->inputs = TN_NEW(arena, tn_port, model->input_count + model->default_count);
    model->defaults = TN_NEW(arena, tn_tensor, overridable);
    model->outputs = TN_NEW(arena, tn_port, model->output_count);
    if (!model->inputs || !model->defaults || !model->outputs)
        return tn_out_of_memory(err);
    for (int i = 0; i < tn_output_count(graph); i++)
        if (!describe(graph->module, graph->output_names[i], &tn_output(graph, i)->tensor,
                      graph->declared_outputs[i], &model->outputs[i]))
            return tn_out_of_memory(err);
    for (int i = 0; i < tn_output_count(graph); i++)
        TN_TRY(describe_keys(arena, tn_output(graph, i), &model->outputs[i], err));
    return describe_inputs(model, graph, err);
}

static tn_status take_input(const tn_model *model, size_t index, const tn_array *array,
                            tn_arena *arena, tn_tensor *out, tn_error *err)
{
    tn_default_kind kind = model->inputs[index].default_kind;
    if (kind != TN_NO_DEFAULT && array->kind == TN_ARRAY_NONE) {
        if (kind == TN_DEFAULT_OVERRIDABLE)
            *out = model->defaults[index - model->input_count];
        return TN_OK;
    }
    if (kind == TN_DEFAULT_FROZEN)
        return tn_fail(err, TN_INVALID_INPUT,
                       "it has become a constant; to give it a value, name it in the option "
                       "'overridable' when opening the model");
    if (kind == TN_DEFAULT_CONSTANT)
        return tn_fail(err, TN_INVALID_INPUT, "it is a constant; to give it a value, %s",
                       model->sha256 ? "package the source again and name it in --overridable"
                                     : "save the model with IR version 4 or later");
    return tn_tensor_from_array(array, arena, out, err);
}

tn_status tn_take_inputs(const tn_model *model, const tn_array *arrays, size_t count,
                         tn_arena *arena, tn_tensor *tensors, tn_error *err)
{
    static const tn_array none = {.kind = TN_ARRAY_NONE};
    for (size_t i = 0; i < model->input_count + model->default_count; i++) {
        tn_status status =
            take_input(model, i, i < count ? &arrays[i] : &none, arena, &tensors[i], err);
        if (status != TN_OK)
            return tn_wrap(err, status, "input '%s'", model->inputs[i].name);
    }
    return TN_OK;
}

size_t tn_model_input_count(const tn_model *model)
{
    return model ? model->input_count : 0;
}

size_t tn_model_output_count(const tn_model *model)
{
    return model ? model->output_count : 0;
}

const tn_port *tn_model_input(const tn_model *model, size_t index)
{
    return index < tn_model_input_count(model) ? &model->inputs[index] : NULL;
}

const tn_port *tn_model_output(const tn_model *model, size_t index)
{
    return index < tn_model_output_count(model) ? &model->outputs[index] : NULL;
}

size_t tn_model_default_count(const tn_model *model)
{
    return model ? model->default_count : 0;
}

const tn_port *tn_model_default(const tn_model *model, size_t index)
{
    return index < tn_model_default_count(model) ? &model->inputs[model->input_count + index]
                                                 : NULL;
}
