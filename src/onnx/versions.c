/* The opset imports and the IR version that a model must state. */
#include <string.h>

#include "onnx/encode.h"

/* The first in which initializers need not be inputs too. */
#define OLDEST_IR 4

/* The IR version of the release that brought the opset: the oldest that its readers expect. */
static int ir_for_opset(int opset)
{
    static const int first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int version = OLDEST_IR;
    for (size_t i = 0; i < TN_COUNT(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

static int ir_for_type(const tn_tensor *type)
{
    return type->dtype >= TN_FLOAT6_E2M3     ? 14
           : type->dtype >= TN_UINT2         ? 13
           : type->dtype >= TN_FLOAT8_E8M0   ? 12
           : type->dtype >= TN_FLOAT4_E2M1   ? 11
           : type->dtype >= TN_UINT4         ? 10
           : type->dtype >= TN_FLOAT8_E4M3FN ? 9
           : type->is_optional               ? 8
           : type->is_sequence               ? 6
                                             : OLDEST_IR;
}

static void note_types(tn_named_graph *named, tn_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i])
            named->ir_version = TN_MAX(named->ir_version, ir_for_type(&values[i]->tensor));
}

static bool add_import(tn_named_graph *named, const char *domain, int version)
{
    for (size_t i = 0; i < named->import_count; i++)
        if (!strcmp(named->imports[i].domain, domain)) {
            named->imports[i].version = TN_MAX(named->imports[i].version, version);
            return true;
        }
    named->imports = tn_arena_grow(&named->graph->module->arena, named->imports,
                                   named->import_count, sizeof(tn_opset));
    if (named->imports)
        named->imports[named->import_count++] = (tn_opset){domain, TN_MAX(version, 1)};
    return named->imports != NULL;
}

static bool survey(tn_named_graph *named, const tn_graph *graph)
{
    note_types(named, graph->inputs, graph->input_count);
    for (const tn_node *node = graph->first; node; node = node->next) {
        note_types(named, node->inputs, node->input_count);
        note_types(named, node->outputs, node->output_count);
        if (node->domain[0] && !add_import(named, node->domain, node->opset))
            return false;
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH && !survey(named, node->attrs[i].graph))
                return false;
    }
    return true;
}

bool tn_choose_versions(tn_named_graph *named, int opset)
{
    named->ir_version = ir_for_opset(opset);
    return add_import(named, "", opset) && survey(named, named->graph);
}
