/* The Attention primitive on the tiled kernels. */
#include <math.h>
#include <string.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "cpu/steps/heads.h"
#include "ops/network/attention.h"
#include "ops/tensor/view.h"

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_K, IN_PAST_V, IN_LENGTHS };
enum { OUT_Y, OUT_K, OUT_V, OUT_SCORES };

/* A tensor as (batch, heads, length, size), though it may be (batch, length, heads * size). Each
 * head counts as often as makes `wanted_heads` of them. */
static tn_stack stack_of_heads(const tn_tensor *tensor, int64_t heads, int64_t wanted_heads)
{
    tn_tensor split = *tensor;
    tn_operand operand = tn_whole_operand(4);
    if (tensor->rank == 3) {
        tn_set_shape(&split, 4,
                     (tn_dim[]){tensor->dims[0], tensor->dims[1], heads, tensor->dims[2] / heads});
        operand.axes[1] = 2;
        operand.axes[2] = 1;
    }
    operand.repeats[1] = wanted_heads / heads;
    return tn_stack_of(&operand, &split);
}

static int64_t head_count(const tn_call *c, int input)
{
    const char *attribute = input == IN_Q ? "q_num_heads" : "kv_num_heads";
    return c->in[input]->rank == 4 ? c->in[input]->dims[1] : tn_attr_int(c->node, attribute);
}

typedef struct joining {
    tn_stack past, fresh, present;
} joining;

static void join_heads(void *context, size_t first, size_t end)
{
    const joining *j = context;
    size_t size = j->present.columns;
    for (size_t head = first; head < end; head++) {
        float *to = tn_stack_matrix(&j->present, &j->present, head);
        if (j->past.rows > 0)
            memcpy(to, tn_stack_matrix(&j->past, &j->present, head),
                   j->past.rows * size * sizeof(float));
        const float *from = tn_stack_matrix(&j->fresh, &j->present, head);
        for (size_t i = 0; i < j->fresh.rows; i++)
            memcpy(to + (j->past.rows + i) * size, from + i * j->fresh.row_stride,
                   size * sizeof(float));
    }
}

/* The keys or the values: the past ones, then the new. They also fill the output that holds them.
 */
static tn_status read_cached(tn_call *c, int input, tn_stack *out)
{
    int64_t heads = head_count(c, input), wanted = head_count(c, IN_Q);
    const tn_tensor *past = tn_in(c, input == IN_K ? IN_PAST_K : IN_PAST_V);
    int output = input == IN_K ? OUT_K : OUT_V;
    if (!past && output >= c->out_count) {
        *out = stack_of_heads(c->in[input], heads, wanted);
        return TN_OK;
    }
    joining j = {.fresh = stack_of_heads(c->in[input], heads, heads)};
    if (past)
        j.past = stack_of_heads(past, heads, heads);
    tn_tensor present = j.fresh.tensor;
    present.dims[2] += (tn_dim)j.past.rows;
    present.data = output < c->out_count ? c->out[output]->data
                                         : tn_scratch(c, tn_count(&present), sizeof(float));
    if (!present.data)
        return c->err->status;
    j.present = stack_of_heads(&present, heads, heads);
    tn_for_ranges(c->pool, tn_stack_size(&j.present),
                  j.present.rows * j.present.columns * sizeof(float), join_heads, &j);
    *out = stack_of_heads(&present, heads, wanted);
    return TN_OK;
}

/* A mask may stop short of the last keys, which are then hidden. */
static void read_masks(const tn_call *c, tn_heads *h)
{
    const tn_tensor *mask = tn_in(c, IN_MASK), *past = tn_in(c, IN_PAST_K);
    tn_attention *s = &h->settings;
    if (mask) {
        tn_operand whole = tn_whole_operand(mask->rank);
        h->masks[0] = tn_stack_of(&whole, mask);
        s->masks[s->mask_count++] = mask->dtype == TN_BOOL
                                        ? (tn_mask){TN_MASK_ADD_EITHER, .if_false = -INFINITY}
                                        : (tn_mask){TN_MASK_ADD, .factor = 1};
        if (h->masks[0].columns != 1)
            h->key_count = TN_MIN(h->key_count, h->masks[0].columns);
    }
    tn_reach reach = tn_attention_reach(c->node);
    int64_t first = past ? past->dims[2] : 0;
    if (reach.right >= 0)
        s->masks[s->mask_count++] =
            (tn_mask){TN_MASK_CAUSAL, .fill = -INFINITY, .offset = first + reach.right};
    if (reach.left >= 0)
        s->masks[s->mask_count++] =
            (tn_mask){TN_MASK_RECENT, .fill = -INFINITY, .offset = first - reach.left - 1};
    if (tn_in(c, IN_LENGTHS))
        h->key_counts = c->in[IN_LENGTHS]->data;
    h->queries_come_last = !past;
}

static tn_status run_attention(tn_call *c)
{
    int64_t count = head_count(c, IN_Q);
    if (count == 0)
        return tn_run_plain_kernel(c);
    tn_heads h = {
        .kernels = tn_swapped_kernels(c),
        .out = stack_of_heads(c->out[OUT_Y], count, count),
        .queries = stack_of_heads(c->in[IN_Q], count, count),
    };
    TN_TRY(read_cached(c, IN_K, &h.keys));
    TN_TRY(read_cached(c, IN_V, &h.values));
    h.key_count = h.keys.rows;
    TN_TRY(tn_check_key_counts(c, h.key_count));

    double scale = tn_attr_given(c->node, "scale") ? tn_attr_float(c->node, "scale")
                                                   : 1 / sqrt((double)h.queries.columns);
    double softcap = tn_attr_float(c->node, "softcap");
    h.settings = (tn_attention){.scale = (float)scale,
                                .softcap = softcap > 0 ? (float)softcap : 0,
                                .guard = TN_GUARD_FULLY_MASKED};
    read_masks(c, &h);
    return tn_attend(c, &h);
}

/* Whatever a later opset adds stays on the reference kernel until it is listed here. */
static bool has_only_known_settings(const tn_node *node)
{
    static const char *const known[] = {"is_causal",
                                        "kv_num_heads",
                                        "left_window_size",
                                        "q_num_heads",
                                        "qk_matmul_output_mode",
                                        "right_window_size",
                                        "scale",
                                        "softcap",
                                        "softmax_precision"};
    int count = 0;
    for (size_t i = 0; i < TN_COUNT(known); i++)
        count += tn_attr_given(node, known[i]) != NULL;
    return count == node->attr_count && node->input_count <= IN_LENGTHS + 1 &&
           tn_attr_int(node, "softmax_precision") != TN_FLOAT64;
}

static void tune_attention(tn_builder *b, tn_node *node)
{
    if (!tn_is(node, "Attention") || !has_only_known_settings(node) ||
        (node->output_count > OUT_SCORES && node->outputs[OUT_SCORES]->uses))
        return;
    for (int i = 0; i < IN_LENGTHS; i++) {
        const tn_value *input = tn_input(node, i);
        if (input && input->tensor.dtype != TN_FLOAT32 &&
            !(i == IN_MASK && input->tensor.dtype == TN_BOOL))
            return;
    }
    node->output_count = TN_MIN(node->output_count, OUT_SCORES);
    while (node->output_count > 1 && !node->outputs[node->output_count - 1]->uses)
        node->output_count--;
    tn_swap_kernel(b, node, run_attention, 0, tn_attention_kernels_for(tn_choose_isa()));
}

tn_status tn_tune_attention(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune_attention, err);
}
