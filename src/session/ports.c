/* Describing a graph's inputs and outputs to the application. */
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
                      tensor->is_sequence,
                      (declared ? declared : tensor)->is_optional};
    return true;
}

tn_port *tn_input_ports(const tn_graph *graph)
{
    tn_port *ports = TN_NEW(&graph->module->arena, tn_port, graph->input_count);
    for (int i = 0; ports && i < graph->input_count; i++)
        if (!describe(graph->module, graph->inputs[i]->name, &graph->inputs[i]->tensor, NULL,
                      &ports[i]))
            return NULL;
    return ports;
}

tn_port *tn_output_ports(const tn_graph *graph)
{
    tn_port *ports = TN_NEW(&graph->module->arena, tn_port, tn_output_count(graph));
    for (int i = 0; ports && i < tn_output_count(graph); i++)
        if (!describe(graph->module, graph->output_names[i], &tn_output(graph, i)->tensor,
                      graph->declared_outputs[i], &ports[i]))
            return NULL;
    return ports;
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
