/* What a condition can read of a node: its attributes, its tensors and its neighbours. */
#include "target/datum.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/words.h"
#include "ops/constant.h"
#include "ops/match.h"
#include "ops/network/window.h"
#include "ops/table.h"
#include "target/layout.h"
#include "target/units.h"

#define MOST_VALUES 4096 /* so that a check never computes a large weight */
#define MOST_PRINTED 8

static const tn_datum absent = {.kind = TN_DATUM_ABSENT};

tn_datum tn_datum_size(tn_dim dim)
{
    return tn_dim_is_number(dim) ? tn_datum_number((double)dim)
                                 : (tn_datum){.kind = TN_DATUM_SIZE, .dim = dim};
}

tn_datum tn_datum_list(tn_subject *subject, size_t count)
{
    tn_datum *items = TN_NEW(subject->scratch, tn_datum, count);
    subject->ran_out_of_memory |= !items;
    return items ? (tn_datum){.kind = TN_DATUM_LIST, .count = count, .items = items}
                 : tn_datum_fault("is too long");
}

static tn_datum single(double number)
{
    return (tn_datum){.kind = TN_DATUM_NUMBER, .is_single = true, .number = number};
}

static tn_datum tensor_or_absent(tn_value *value)
{
    return value ? (tn_datum){.kind = TN_DATUM_TENSOR, .tensor = value} : absent;
}

/* ---- Attributes ---- */

static bool has_window(const tn_node *node)
{
    return tn_signature_attr(node->signature, "kernel_shape") && tn_input(node, 0);
}

static int implied_by_window(const tn_node *node, const char *name, int64_t *out)
{
    const tn_value *weights = tn_input(node, tn_is(node, "QLinearConv") ? 3 : 1);
    const tn_tensor *x = &node->inputs[0]->tensor;
    const tn_tensor *w = weights && strstr(node->type, "Conv") ? &weights->tensor : NULL;
    tn_window window;
    tn_status status = tn_is(node, "ConvTranspose")
                           ? tn_window_read_transposed(node, NULL, x, w, &window, NULL)
                           : tn_window_read(node, NULL, x, w, &window, NULL);
    if (status != TN_OK || window.rank < 0)
        return -1;
    if (!strcmp(name, "pads"))
        return tn_window_pads(&window, out) ? 2 * window.rank : -1;
    for (int i = 0; i < window.rank; i++) {
        if (!strcmp(name, "strides") || !strcmp(name, "dilations"))
            out[i] = 1;
        else if (!strcmp(name, "output_padding"))
            out[i] = 0;
        else if (!strcmp(name, "kernel_shape") && window.axes[i].kernel >= 0)
            out[i] = window.axes[i].kernel;
        else
            return -1;
    }
    return window.rank;
}

int tn_implied_ints(const tn_node *node, const char *name, int64_t out[2 * TN_MAX_RANK])
{
    if (!tn_signature_attr(node->newest_signature, name))
        return -1;
    if (has_window(node))
        return implied_by_window(node, name, out);
    if (!tn_is(node, "Transpose"))
        return -1;
    int rank = node->inputs[0]->tensor.rank;
    for (int i = 0; i < rank; i++)
        out[i] = rank - 1 - i;
    return rank;
}

static tn_datum read_attr(tn_subject *subject, const tn_attr *attr)
{
    switch (attr->kind) {
    case TN_ATTR_INT:
        return tn_datum_number((double)attr->i);
    case TN_ATTR_FLOAT:
        return single(attr->f);
    case TN_ATTR_STRING:
        return tn_datum_string(attr->s);
    case TN_ATTR_TENSOR:
        return tensor_or_absent(attr->tensor);
    case TN_ATTR_INTS:
    case TN_ATTR_FLOATS:
    case TN_ATTR_STRINGS:
        break;
    default:
        return tn_datum_fault("has no value that a condition can read");
    }
    tn_datum list = tn_datum_list(subject, attr->count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = attr->kind == TN_ATTR_INTS     ? tn_datum_number((double)attr->ints[i])
                        : attr->kind == TN_ATTR_FLOATS ? single(attr->floats[i])
                                                       : tn_datum_string(attr->strings[i].bytes);
    return list;
}

/* ---- Inputs and outputs ---- */

static tn_datum read_port(const tn_node *node, bool is_output, int index)
{
    if (!is_output)
        return tensor_or_absent(tn_input(node, index));
    tn_value *output = index < node->output_count ? node->outputs[index] : NULL;
    bool is_omitted = !output || (index > 0 && !output->name && !output->uses);
    return is_omitted ? absent : tensor_or_absent(output);
}

static tn_datum read_ports(tn_subject *subject, bool is_output, int first)
{
    const tn_node *node = subject->node;
    int end = is_output ? node->output_count : node->input_count;
    tn_datum list = tn_datum_list(subject, (size_t)TN_MAX(end - first, 0));
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = read_port(node, is_output, first + (int)i);
    return list;
}

static bool read_formal(tn_subject *subject, const tn_signature *signature, bool is_output,
                        const char *name, tn_datum *out)
{
    const tn_formal *formals = is_output ? signature->outputs : signature->inputs;
    for (int i = 0; formals && formals[i].name; i++)
        if (!tn_word_order(formals[i].name, name)) {
            *out = formals[i].arity >= TN_VARIADIC ? read_ports(subject, is_output, i)
                                                   : read_port(subject->node, is_output, i);
            return true;
        }
    return false;
}

tn_datum tn_read_name(tn_subject *subject, const char *name, bool implied)
{
    const tn_node *node = subject->node;
    const tn_attr *attr = tn_attr_find(node, name);
    if (attr)
        return read_attr(subject, attr);

    if (!subject->signature)
        subject->signature =
            node->domain[0] ? node->signature : tn_find_signature(node->type, subject->opset);
    const tn_signature *signature = subject->signature;
    tn_datum port;
    if (signature && (read_formal(subject, signature, false, name, &port) ||
                      read_formal(subject, signature, true, name, &port)))
        return port;

    int64_t ints[2 * TN_MAX_RANK];
    int count = implied ? tn_implied_ints(node, name, ints) : -1;
    if (count < 0)
        return absent;
    tn_attr derived = tn_ints(name, ints, (size_t)count);
    return read_attr(subject, &derived);
}

static tn_datum read_element(const tn_tensor *tensor, size_t index)
{
    double number = tn_get_double(tensor, index);
    bool is_narrow = tn_dtype_is_float(tensor->dtype) && tensor->dtype != TN_FLOAT64;
    return is_narrow ? single(number) : tn_datum_number(number);
}

static tn_datum read_values(tn_subject *subject, tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    if (!value->is_constant && !tensor->symbolic)
        return tn_datum_fault("is not a constant");
    if (!tn_shape_is_known(tensor) || tn_count(tensor) > MOST_VALUES)
        return tn_datum_fault("has too many elements to look at");
    if (tensor->is_sequence || tn_dtype_in(tensor->dtype, TN_TYPE(TN_STRING) | TN_TYPES_COMPLEX))
        return tn_datum_fault("holds no real numbers");
    if (value->is_constant && tn_materialize(subject->module, value, NULL) != TN_OK)
        return tn_datum_fault("cannot be computed");

    tn_datum list = tn_datum_list(subject, tn_count(tensor));
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = tensor->data ? read_element(tensor, i) : tn_datum_size(tensor->symbolic[i]);
    return list;
}

static tn_datum read_shape(tn_subject *subject, const tn_tensor *tensor)
{
    tn_datum list = tn_datum_list(subject, (size_t)tensor->rank);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = tn_datum_size(tensor->dims[i]);
    return list;
}

static tn_datum read_device_shape(tn_subject *subject, const tn_tensor *tensor)
{
    int axes[TN_MAX_RANK];
    tn_datum list = tn_datum_list(subject, (size_t)tn_device_axes(subject->target, tensor, axes));
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = tn_datum_size(tensor->dims[axes[i]]);
    return list;
}

static tn_datum read_rounding(const tn_node *rounding, tn_expr_op property)
{
    if (!rounding)
        return absent;
    return tensor_or_absent(property == TN_EXPR_INTEGERS
                                ? tn_integers_of(rounding)
                                : tn_input(rounding, property == TN_EXPR_SCALE ? 1 : 2));
}

tn_datum tn_read_tensor(tn_subject *subject, tn_expr_op property, tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    if (property == TN_EXPR_CONSTANT)
        return tn_datum_bool(subject->target->units.are_used ? tn_is_weight(value)
                                                             : value->is_constant);
    if (property == TN_EXPR_LITERAL_TENSOR)
        return tn_datum_bool(value->is_constant &&
                             (!value->producer || tn_is(value->producer, "Constant")));
    if (property >= TN_EXPR_INTEGERS && property <= TN_EXPR_ZERO_POINT)
        return read_rounding(tn_rounding_of(subject->node, value), property);
    if (property == TN_EXPR_DTYPE)
        return tn_datum_string(tensor->is_sequence ? "sequence" : tn_dtype_name(tensor->dtype));
    if (property == TN_EXPR_VALUES)
        return read_values(subject, value);
    if (property == TN_EXPR_VALUE) {
        tn_datum all = read_values(subject, value);
        if (all.kind != TN_DATUM_LIST)
            return all;
        return all.count == 1 ? all.items[0] : tn_datum_fault("is not a single number");
    }
    if (tensor->rank == TN_UNKNOWN_RANK)
        return tn_datum_open(TN_DIM_UNKNOWN);
    if (property == TN_EXPR_RANK)
        return tn_datum_number(tensor->rank);
    if (property == TN_EXPR_SIZE)
        return tn_datum_size(tn_dim_product(&subject->module->dims, tensor->dims, tensor->rank));
    return property == TN_EXPR_SHAPE ? read_shape(subject, tensor)
                                     : read_device_shape(subject, tensor);
}

/* ---- The node and its neighbours ---- */

static void add_distinct(const char **names, int *count, int most, const tn_node *neighbour)
{
    for (int i = 0; i < *count; i++)
        if (!strcmp(names[i], neighbour->type))
            return;
    if (*count < most)
        names[(*count)++] = neighbour->type;
}

void tn_find_producers(const tn_node *node, tn_neighbour_fn counts, void *context, tn_position *out)
{
    out->producer_count = 0;
    for (int i = 0; i < node->input_count + node->capture_count; i++) {
        const tn_value *input = node->inputs[i];
        const tn_node *producer = input && !input->is_constant ? input->producer : NULL;
        if (producer && (!counts || counts(context, producer)))
            add_distinct(out->producers, &out->producer_count, TN_MAX_NEIGHBOURS, producer);
    }
}

/* What a rule has just built will be read by the readers of the node that it replaces. */
static void find_consumers(const tn_value *value, tn_neighbour_fn counts, void *context,
                           tn_position *out)
{
    for (const tn_use *use = value->uses; use; use = use->next) {
        const tn_node *consumer = use->node;
        bool is_listed = consumer->graph && consumer != consumer->graph->result;
        if (consumer->replaces)
            find_consumers(consumer->replaces->outputs[use->index], counts, context, out);
        else if (is_listed && (!counts || counts(context, consumer)))
            add_distinct(out->consumers, &out->consumer_count, TN_MAX_NEIGHBOURS, consumer);
    }
}

tn_position tn_position_of(const tn_node *node, tn_neighbour_fn counts, void *context)
{
    tn_position position = {0};
    tn_find_producers(node, counts, context, &position);
    for (int i = 0; i < node->output_count; i++)
        find_consumers(node->outputs[i], counts, context, &position);
    return position;
}

static tn_datum read_words(tn_subject *subject, const char *const *words, int count)
{
    tn_datum list = tn_datum_list(subject, (size_t)count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = tn_datum_string(words[i]);
    return list;
}

static tn_datum read_axes(tn_subject *subject)
{
    unsigned bits;
    if (!tn_worked_axes(subject->node, &bits))
        return tn_datum_fault("is not known");
    tn_datum list = tn_datum_list(subject, (size_t)__builtin_popcount(bits));
    for (size_t i = 0; i < list.count; i++, bits &= bits - 1)
        list.items[i] = tn_datum_number(__builtin_ctz(bits));
    return list;
}

static tn_datum read_attribute_names(tn_subject *subject)
{
    tn_datum list = tn_datum_list(subject, (size_t)subject->node->attr_count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = tn_datum_string(subject->node->attrs[i].name);
    return list;
}

static tn_datum read_graph_ops(tn_subject *subject)
{
    tn_graph_ops *ops = subject->graph_ops;
    const tn_graph *graph = subject->node->graph;
    if (ops->graph != graph) {
        *ops = (tn_graph_ops){.graph = graph};
        for (const tn_node *node = graph ? graph->first : NULL; node; node = node->next)
            add_distinct(ops->names, &ops->count, TN_MAX_GRAPH_OPS, node);
    }
    return read_words(subject, ops->names, ops->count);
}

tn_datum tn_read_node(tn_subject *subject, tn_expr_op property)
{
    const tn_position *position = subject->position;
    switch (property) {
    case TN_EXPR_INPUTS:
    case TN_EXPR_OUTPUTS:
        return read_ports(subject, property == TN_EXPR_OUTPUTS, 0);
    case TN_EXPR_OP:
        return tn_datum_string(subject->node->type);
    case TN_EXPR_OPSET:
        return tn_datum_number(subject->node->domain[0] ? subject->node->opset : subject->opset);
    case TN_EXPR_QUANTIZED:
        return tn_datum_bool(tn_is_quantized(subject->node));
    case TN_EXPR_AXES:
        return read_axes(subject);
    case TN_EXPR_ATTRIBUTES:
        return read_attribute_names(subject);
    case TN_EXPR_GRAPH_OPS:
        return read_graph_ops(subject);
    case TN_EXPR_FIRST:
        return tn_datum_bool(position->producer_count == 0);
    case TN_EXPR_LAST:
        return tn_datum_bool(position->consumer_count == 0);
    case TN_EXPR_PRODUCERS:
        return read_words(subject, position->producers, position->producer_count);
    default:
        return read_words(subject, position->consumers, position->consumer_count);
    }
}

/* ---- Printing ---- */

static void print_item(tn_text *text, const tn_dims *dims, const tn_datum *datum)
{
    char digits[TN_NUMBER_TEXT];
    if (datum->kind == TN_DATUM_BOOL)
        tn_text_add(text, datum->number != 0 ? "true" : "false");
    else if (datum->kind == TN_DATUM_NUMBER && datum->number == floor(datum->number) &&
             fabs(datum->number) < 1e15)
        tn_text_format(text, "%" PRId64, (int64_t)datum->number);
    else if (datum->kind == TN_DATUM_NUMBER)
        tn_text_add(text, tn_format_double(digits, datum->number, datum->is_single));
    else if (datum->kind == TN_DATUM_SIZE)
        tn_dim_print(text, dims, datum->dim);
    else if (datum->kind == TN_DATUM_STRING)
        tn_text_format(text, "\"%.60s\"", datum->text);
    else if (datum->kind == TN_DATUM_TENSOR)
        tn_text_add(text, tn_tensor_label(dims, &datum->tensor->tensor).text);
    else
        tn_text_add(text, datum->kind == TN_DATUM_ABSENT ? "absent" : "?");
}

void tn_datum_print(tn_text *text, const tn_dims *dims, const tn_datum *datum)
{
    if (datum->kind == TN_DATUM_TENSOR && datum->tensor->name)
        tn_text_format(text, "'%.60s' ", datum->tensor->name);
    if (datum->kind != TN_DATUM_LIST) {
        print_item(text, dims, datum);
        return;
    }
    tn_text_add(text, "[");
    for (size_t i = 0; i < TN_MIN(datum->count, MOST_PRINTED); i++) {
        tn_text_add(text, i > 0 ? ", " : "");
        print_item(text, dims, &datum->items[i]);
    }
    tn_text_add(text, datum->count > MOST_PRINTED ? ", ...]" : "]");
}
