/* A target's verdict on one node as it stands. */
#include "target/judge.h"

#include <stdio.h>
#include <string.h>

#include "ops/handled.h"
#include "ops/table.h"
#include "target/layout.h"
#include "target/units.h"
#include "target/wording.h"

#define FIX_SIZES "give the sizes with --dim NAME=SIZE or --shape INPUT=1x3x224x224"

/* One node's judgement in progress. */
typedef struct hearing {
    tn_judge *judge;
    const tn_node *node;
    const char *op;
    bool explains;
    tn_subject subject;
    tn_finding finding;
} hearing;

const char *tn_verdict_name(tn_verdict verdict)
{
    static const char *const names[] = {"supported",   "rewritten", "depends",
                                        "unsupported", "custom",    "rejected"};
    return names[verdict];
}

const char *tn_operator_key(const char *domain, const char *type, tn_label *buffer)
{
    if (!domain || !domain[0])
        return type;
    snprintf(buffer->text, sizeof buffer->text, "%.99s:%.99s", domain, type);
    return buffer->text;
}

/* ---- Words ---- */

static const char *say(hearing *h, const char *format, ...) TN_PRINTF(2, 3);

static const char *say(hearing *h, const char *format, ...)
{
    if (!h->explains)
        return NULL;
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const char *kept = tn_arena_string(&h->judge->module->arena, text, strlen(text));
    h->judge->ran_out_of_memory |= !kept;
    return kept;
}

/* Frees `text`. NULL if it is empty. */
static const char *keep(hearing *h, tn_text *text)
{
    const char *kept = text->length > 0 ? say(h, "%s", text->bytes) : NULL;
    h->judge->ran_out_of_memory |= text->failed;
    tn_text_free(text);
    return kept;
}

static const char *joined(hearing *h, const char *earlier, const char *more)
{
    return !h->explains ? NULL : earlier ? say(h, "%s; %s", earlier, more) : more;
}

static void add_doubt(hearing *h, const char *doubt)
{
    if (!doubt)
        return;
    h->finding.is_uncertain = true;
    h->finding.doubt = joined(h, h->finding.doubt, doubt);
}

/* Always false, so that a check can end with it. */
static bool refuse(hearing *h, tn_verdict verdict, const char *cause, const char *fix)
{
    h->finding.verdict = verdict;
    h->finding.cause = cause;
    h->finding.fix = h->explains ? fix : NULL;
    return false;
}

static const char *size_name(hearing *h, tn_dim dim)
{
    if (!h->explains)
        return NULL;
    tn_text name = {0};
    tn_dim_print(&name, &h->judge->module->dims, dim);
    bool is_named = name.length > 0 && !strchr(name.bytes, '?');
    const char *said = is_named ? say(h, "`%s`", name.bytes) : "a size that only a run tells";
    h->judge->ran_out_of_memory |= name.failed;
    tn_text_free(&name);
    return said;
}

/* ---- Conditions ---- */

static void explain_clause(hearing *h, const tn_clause *clause, tn_text *words, tn_text *formula,
                           tn_text *facts)
{
    tn_text_add(words, words->length > 0 ? "; or " : "");
    if (clause->note)
        tn_text_add(words, clause->note);
    else
        tn_print_requirement(words, clause->condition, &h->subject);
    if (clause->id)
        tn_text_format(words, " (%s)", clause->id);
    if (tn_expr_is_false(clause->condition))
        return;
    tn_text_add(formula, formula->length > 0 ? " or `" : "`");
    tn_expr_print(formula, clause->condition);
    tn_text_add(formula, "`");
    h->subject.facts = facts;
    tn_condition_test(clause->condition, &h->subject);
    h->subject.facts = NULL;
}

/* `clauses` are alternatives, of which none is known to hold. */
static bool fail_clauses(hearing *h, const tn_row *row, const tn_clause *clauses, size_t count,
                         tn_truth truth)
{
    const char *fix = row->fix;
    tn_text words = {0}, formula = {0}, facts = {0};
    tn_dim undecided = h->subject.undecided;
    for (size_t i = 0; i < count; i++) {
        add_doubt(h, clauses[i].uncertain);
        h->finding.is_fatal |= clauses[i].is_fatal;
        h->finding.evidence = clauses[i].evidence ? clauses[i].evidence : h->finding.evidence;
        fix = clauses[i].fix ? clauses[i].fix : fix;
        if (h->explains)
            explain_clause(h, &clauses[i], &words, &formula, &facts);
    }
    h->finding.detail = keep(h, &facts);
    h->finding.condition = keep(h, &formula);
    const char *needs = keep(h, &words);
    if (truth == TN_FALSE)
        return refuse(h, TN_VERDICT_UNSUPPORTED, say(h, "%s: %s", h->op, needs ? needs : ""), fix);
    const char *size = size_name(h, undecided);
    return refuse(
        h, TN_VERDICT_DEPENDS,
        say(h, "%s: %s, which depends on %s", h->op, needs ? needs : "", size ? size : ""),
        FIX_SIZES ", or bound them with --dim NAME=1..512");
}

/* A condition that fails outweighs an earlier one that is open. */
static bool check_conditions(hearing *h, const tn_row *row)
{
    const tn_clause *open = NULL;
    for (size_t i = 0; i < row->require.count; i++) {
        const tn_clause *clause = &row->require.items[i];
        tn_truth truth = tn_condition_test(clause->condition, &h->subject);
        if (truth == TN_FALSE)
            return fail_clauses(h, row, clause, 1, truth);
        open = truth == TN_DEPENDS ? clause : open;
    }
    tn_dim undecided = h->subject.undecided;
    tn_truth best = row->allow.count > 0 ? TN_FALSE : TN_TRUE;
    for (size_t i = 0; i < row->allow.count && best != TN_TRUE; i++) {
        tn_truth truth = tn_condition_test(row->allow.items[i].condition, &h->subject);
        best = truth == TN_FALSE ? best : truth;
    }
    if (best != TN_TRUE)
        return fail_clauses(h, row, row->allow.items, row->allow.count, best);
    h->subject.undecided = undecided;
    return !open || fail_clauses(h, row, open, 1, TN_DEPENDS);
}

static void add_remarks(hearing *h, const tn_row *row)
{
    tn_finding *finding = &h->finding;
    for (size_t i = 0; i < row->doubts.count; i++) {
        const tn_clause *doubt = &row->doubts.items[i];
        if (tn_condition_test(doubt->condition, &h->subject) == TN_TRUE) {
            add_doubt(h, doubt->note);
            finding->is_avoided |= doubt->avoid;
        }
    }
    for (size_t i = 0; i < row->warnings.count && tn_is_taken(finding); i++) {
        const tn_clause *warning = &row->warnings.items[i];
        if (tn_condition_test(warning->condition, &h->subject) != TN_FALSE) {
            finding->warning = joined(h, finding->warning, warning->note);
            finding->is_avoided |= warning->avoid;
        }
    }
}

/* ---- Types and shapes ---- */

static bool has_one_type(const tn_formal *formal)
{
    tn_types types = formal->types & TN_TYPES_ANY;
    return (types & (types - 1)) == 0;
}

/* The first input whose type the operator leaves open, which skips the condition of Where. */
static const tn_value *data_of(const tn_node *node)
{
    const tn_formal *formals = node->signature ? node->signature->inputs : NULL;
    for (int i = 0; formals && formals[i].name && i < node->input_count; i++)
        if (node->inputs[i] && !has_one_type(&formals[i]))
            return node->inputs[i];
    return node->input_count > 0 ? node->inputs[0] : node->output_count ? node->outputs[0] : NULL;
}

static const char *describe(hearing *h, const tn_value *value)
{
    if (!h->explains)
        return NULL;
    tn_label type = tn_tensor_label(&h->judge->module->dims, &value->tensor);
    return value->name ? say(h, "'%.200s' is %s", value->name, type.text)
                       : say(h, "a tensor is %s", type.text);
}

static const char *type_names(hearing *h, tn_types types)
{
    tn_text names = {0};
    for (int dtype = 1; h->explains && dtype < TN_DTYPE_COUNT; dtype++)
        if (tn_dtype_in((tn_dtype)dtype, types))
            tn_text_format(&names, "%s%s", names.length ? ", " : "",
                           tn_dtype_name((tn_dtype)dtype));
    const char *kept = keep(h, &names);
    return kept ? kept : "";
}

static bool check_type(hearing *h, const tn_row *row)
{
    tn_types types = row && row->types ? row->types : h->judge->target->types;
    const tn_value *data = data_of(h->node);
    if (!types || types == TN_TYPES_ANY || !data ||
        (!data->tensor.is_sequence && tn_dtype_in(data->tensor.dtype, types)))
        return true;
    h->finding.detail = describe(h, data);
    if (data->tensor.dtype == TN_UNDEFINED)
        return refuse(h, TN_VERDICT_UNSUPPORTED,
                      say(h, "the type of what an unknown operator gives is not declared"),
                      "declare the operator's outputs in the model's value_info");
    const char *found = data->tensor.is_sequence ? "a sequence" : tn_dtype_name(data->tensor.dtype);
    return refuse(
        h, TN_VERDICT_UNSUPPORTED, say(h, "the target does not take %s data here", found),
        say(h, "export the model so that these nodes compute in %s", type_names(h, types)));
}

static bool check_fixed(hearing *h, const tn_value *value)
{
    if (!value || !value->uses || tn_shape_is_known(&value->tensor))
        return true;
    tn_dim open = TN_DIM_UNKNOWN;
    for (int i = value->tensor.rank - 1; i >= 0; i--)
        open = value->tensor.dims[i] < 0 ? value->tensor.dims[i] : open;
    const char *size = size_name(h, open);
    h->finding.detail = describe(h, value);
    return refuse(
        h, TN_VERDICT_DEPENDS,
        say(h, "the target needs fixed shapes, and this one depends on %s", size ? size : ""),
        size && *size == '`' ? FIX_SIZES : FIX_SIZES ", unless they follow from the data");
}

static bool check_ports(hearing *h, bool (*check)(hearing *, const tn_value *))
{
    const tn_node *node = h->node;
    bool holds = true;
    for (int i = 0; holds && i < node->input_count; i++)
        holds = check(h, node->inputs[i]);
    for (int i = 0; holds && i < node->output_count; i++)
        holds = check(h, node->outputs[i]);
    return holds;
}

static bool check_shapes(hearing *h)
{
    return !h->judge->target->needs_fixed_shapes || check_ports(h, check_fixed);
}

static bool check_single(hearing *h, const tn_value *value)
{
    if (!value || !value->uses || tn_is_weight(value))
        return true;
    const tn_tensor *tensor = &value->tensor;
    if (tensor->rank != TN_UNKNOWN_RANK && (tensor->rank < 2 || tensor->dims[0] == 1))
        return true;
    bool is_open = tensor->rank == TN_UNKNOWN_RANK || tensor->dims[0] < 0;
    h->finding.detail = describe(h, value);
    return refuse(h, is_open ? TN_VERDICT_DEPENDS : TN_VERDICT_UNSUPPORTED,
                  say(h, "the target has no batch axis, so a tensor's first size must be 1"),
                  is_open ? FIX_SIZES : "export with a batch of 1, and keep that axis first");
}

static bool check_batch(hearing *h, const tn_row *row)
{
    if (h->judge->target->has_batch_axis || (row && row->handles_batch))
        return true;
    if (tn_works_along_batch(h->judge->module, h->node))
        return refuse(h, TN_VERDICT_UNSUPPORTED,
                      say(h, "the target has no batch axis, and this %s works along it", h->op),
                      "leave the first axis alone");
    return check_ports(h, check_single);
}

static bool check_integers(hearing *h, const tn_value *value)
{
    tn_types types = h->judge->target->units.types;
    const tn_node *rounding = value && !tn_is_weight(value) ? tn_rounding_of(h->node, value) : NULL;
    const tn_value *integers = rounding ? tn_integers_of(rounding) : NULL;
    if (!types || !integers || tn_dtype_in(integers->tensor.dtype, types))
        return true;
    h->finding.detail = describe(h, integers);
    return refuse(h, TN_VERDICT_UNSUPPORTED,
                  say(h, "the target does not take activations that are quantized to %s",
                      tn_dtype_name(integers->tensor.dtype)),
                  say(h, "quantize the float model to %s", type_names(h, types)));
}

static bool check_unit(hearing *h)
{
    const tn_unit_rules *units = &h->judge->target->units;
    if (units->are_used && tn_is_quantized(h->node))
        return check_ports(h, check_integers);
    if (!units->are_required || h->judge->will_quantize || !tn_computes_in_float(h->node))
        return true;
    return refuse(
        h, TN_VERDICT_UNSUPPORTED,
        say(h, "the target takes an operator only between DequantizeLinear and QuantizeLinear"),
        "quantize the model, as `tenon convert --calibrate` does");
}

/* ---- Levels ---- */

static const tn_row *row_of(const tn_judge *judge, const tn_node *node, const char *op)
{
    return tn_target_row(judge->target, op, node->domain[0] ? node->opset : judge->opset);
}

static bool refuse_unlisted(hearing *h, const tn_row *row)
{
    const tn_target *target = h->judge->target;
    const char *fix = row && row->fix ? row->fix : target->unlisted_fix;
    const char *at =
        !row && tn_map_get(&target->rows, h->op) ? say(h, " at opset %d", h->judge->opset) : NULL;
    const char *cause = target->fallback == TN_FALLBACK_NONE || !h->node->op
                            ? say(h, "Custom(\"%s\"): the target does not list %s%s", h->node->type,
                                  h->op, at ? at : "")
                            : say(h, "the target does not list %s%s", h->op, at ? at : "");
    return refuse(h, TN_VERDICT_CUSTOM, cause, fix);
}

static bool check_level(hearing *h, const tn_row *row)
{
    if (!row || row->level == TN_LEVEL_UNLISTED)
        return refuse_unlisted(h, row);
    if (row->level == TN_LEVEL_REJECTED) {
        h->finding.detail = h->explains ? row->fix : NULL;
        return refuse(h, TN_VERDICT_REJECTED, say(h, "the target rejects %s", h->op), row->fix);
    }
    return true;
}

static bool check_opset(hearing *h, const tn_row *row)
{
    int opset = h->judge->opset;
    const char *fix = row ? row->fix : NULL;
    if (tn_fits_opset(h->judge->module, h->node, opset))
        return true;
    if (!tn_find_signature(h->node->type, opset))
        return refuse(h, TN_VERDICT_UNSUPPORTED,
                      say(h,
                          "ONNX has no %s at opset %d, and the target does not take all its parts",
                          h->op, opset),
                      fix);
    return refuse(h, TN_VERDICT_UNSUPPORTED,
                  say(h, "opset %d cannot express this form of %s", opset, h->op),
                  "use only the attributes and types that the operator has at that opset");
}

/* Whether conditions, which name the operands of the target's opset, can be read on the node. */
static bool has_known_operands(const hearing *h)
{
    const tn_signature *wanted = tn_find_signature(h->node->type, h->judge->opset);
    if (!wanted || !h->node->signature)
        return false;
    const tn_formal *theirs = wanted->inputs, *own = h->node->signature->inputs;
    while (theirs->name && own->name && !strcmp(theirs->name, own->name)) {
        theirs++;
        own++;
    }
    return !theirs->name && !own->name;
}

static void judge_by_rows(hearing *h, const tn_pattern *pattern)
{
    const tn_target *target = h->judge->target;
    if ((target->units.are_used && tn_borders_unit(h->node) && check_opset(h, NULL)) ||
        (h->node->graph == h->judge->graph && tn_is_free_transpose(target, h->node)))
        return;
    const tn_row *row = pattern ? NULL : row_of(h->judge, h->node, h->op);
    h->finding.evidence = row && row->evidence ? row->evidence : h->finding.evidence;
    if (pattern)
        add_doubt(h, pattern->uncertain);
    bool is_listed = pattern || check_level(h, row);
    /* Most forms can be restated at another opset, so any other reason says more. */
    bool is_in_scope = is_listed && (has_known_operands(h) || check_opset(h, row)) &&
                       check_type(h, row) && check_shapes(h) && check_batch(h, row) &&
                       check_unit(h);
    bool is_taken = is_in_scope && check_conditions(h, &target->every_node) &&
                    (!row || check_conditions(h, row)) && check_opset(h, row);
    if (is_taken && row && row->level == TN_LEVEL_DECOMPOSED) {
        h->finding.verdict = TN_VERDICT_REWRITTEN;
        h->finding.is_avoided = true;
        h->finding.cause = say(h, "the target's own tools decompose it%s%s",
                               row->into ? " into " : "", row->into ? row->into : "");
    }
    if (row && h->finding.verdict != TN_VERDICT_DEPENDS &&
        tn_fits_opset(h->judge->module, h->node, h->judge->opset))
        add_remarks(h, row);
    if (is_taken)
        add_remarks(h, &target->every_node);
}

static void judge_by_kernels(hearing *h)
{
    const tn_node *node = h->node;
    tn_error unhandled;
    if (!node->op && tn_check_handled(node, &unhandled) != TN_OK)
        refuse(h, TN_VERDICT_CUSTOM, say(h, "Custom(\"%s\"): %s", node->type, unhandled.message),
               h->judge->target->unlisted_fix);
    else if (!node->op)
        refuse(h, TN_VERDICT_CUSTOM,
               say(h, "Custom(\"%s\"): tenon does not know the operator %s", node->type, h->op),
               h->judge->target->unlisted_fix);
    else if (!tn_is_primitive(node) || !tn_fits_opset(h->judge->module, node, TN_NEWEST_OPSET))
        refuse(h, TN_VERDICT_UNSUPPORTED, say(h, "no kernel takes this form of %s", h->op),
               h->judge->target->unlisted_fix);
}

static hearing open_hearing(tn_judge *judge, const tn_node *node, const char *op,
                            const tn_position *position, bool explain)
{
    tn_arena_reset(&judge->scratch);
    return (hearing){.judge = judge,
                     .node = node,
                     .op = op,
                     .explains = explain,
                     .subject = {judge->module, node, judge->opset, position, &judge->scratch,
                                 .target = judge->target, .graph_ops = &judge->graph_ops},
                     .finding = {.evidence = judge->target->evidence}};
}

tn_finding tn_judge_node(tn_judge *judge, const tn_node *node, const tn_position *position,
                         const tn_pattern *pattern, bool explain)
{
    tn_label key;
    hearing h = open_hearing(judge, node, tn_operator_key(node->domain, node->type, &key), position,
                             explain);
    if (judge->target->is_runtime)
        judge_by_kernels(&h);
    else
        judge_by_rows(&h, pattern);
    judge->ran_out_of_memory |= h.subject.ran_out_of_memory;
    return h.finding;
}

tn_finding tn_judge_on_host(tn_judge *judge, const tn_node *node, bool explain)
{
    const tn_target *target = judge->target;
    tn_position position = tn_position_of(node, NULL, NULL);
    judge->target = target->host;
    tn_finding finding = tn_judge_node(judge, node, &position, NULL, explain);
    judge->target = target;
    return finding;
}

tn_finding tn_judge_interface(tn_judge *judge, const tn_graph *graph, const tn_clause *clause)
{
    tn_node whole = {.domain = "",
                     .type = "",
                     .name = "",
                     .inputs = graph->inputs,
                     .input_count = graph->input_count,
                     .outputs = graph->result->inputs,
                     .output_count = tn_output_count(graph)};
    hearing h = open_hearing(judge, &whole, "the model", &(tn_position){0}, true);
    tn_truth truth = tn_condition_test(clause->condition, &h.subject);
    if (truth != TN_TRUE)
        fail_clauses(
            &h,
            &(tn_row){
                .fix = "export the model so that it holds, or cut it with --inputs or --outputs"},
            clause, 1, truth);
    judge->ran_out_of_memory |= h.subject.ran_out_of_memory;
    return h.finding;
}

bool tn_judge_reads_position(const tn_judge *judge, const tn_node *node)
{
    tn_label key;
    const tn_row *row = row_of(judge, node, tn_operator_key(node->domain, node->type, &key));
    return judge->target->every_node.reads_position || (row && row->reads_position);
}

tn_status tn_judge_finish(tn_judge *judge, tn_status status, tn_error *err)
{
    tn_arena_free(&judge->scratch);
    return status == TN_OK && judge->ran_out_of_memory ? tn_out_of_memory(err) : status;
}
