/* What a model's file says of it. */
#include "graph/description.h"

void tn_write_description(tn_json *json, const tn_graph *graph)
{
    tn_json_string(json, "producer", graph->module->producer);
    tn_json_string(json, "graph_name", graph->name);
    tn_json_string(json, "description", graph->module->doc);
    tn_json_string(json, "graph_description", graph->doc);
    tn_json_string(json, "domain", graph->module->domain);
    tn_json_int(json, "model_version", graph->module->model_version);
    tn_json_object(json, "metadata");
    for (size_t i = 0; i < graph->module->metadata_count; i++)
        tn_json_string(json, graph->module->metadata[i].key, graph->module->metadata[i].value);
    tn_json_end_object(json);
}
