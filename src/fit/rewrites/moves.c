/* Rewrites of whole chains of views and transposes, which accelerators do not take one by one. */
#include "fit/rewrites/moves.h"

#include "fit/rewrites/pieces.h"

#define LONGEST_CHAIN 8
#define MOST_BANDS 16

typedef struct tn_run run;

static bool is_move(const tn_node *node)
{
    return (tn_has_trait(node, TN_RESHAPES) || tn_is(node, "Transpose")) &&
           tn_is_fixed(node->inputs[0]) && tn_is_fixed(node->outputs[0]);
}

static bool append_run(tn_moves *moves, run next)
{
    run *last = &moves->runs[TN_MAX(moves->count - 1, 0)];
    if (next.size == 1)
        return true;
    if (moves->count > 0 && last->stride == next.size * next.stride)
        *last = (run){last->size * next.size, next.stride};
    else if (moves->count < TN_MOST_RUNS)
        moves->runs[moves->count++] = next;
    else
        return false;
    return true;
}

/* Appends the loops that walk `wanted`, a loop over the result of `moves`, in its source. */
static bool append_through(tn_moves *out, const tn_moves *moves, run wanted)
{
    int64_t low = wanted.stride, high = wanted.stride * wanted.size;
    int64_t top = (int64_t)tn_count(&moves->source->tensor);
    for (int i = 0; i < moves->count; i++) {
        int64_t bottom = top / moves->runs[i].size;
        int64_t from = TN_MAX(low, bottom), to = TN_MIN(high, top);
        if (from < to &&
            (from % bottom || to % from || top % to ||
             !append_run(out, (run){to / from, moves->runs[i].stride * (from / bottom)})))
            return false;
        top = bottom;
    }
    return true;
}

static bool add_transpose(tn_moves *moves, const tn_node *node)
{
    const tn_tensor *in = &node->inputs[0]->tensor;
    int64_t perm[TN_MAX_RANK];
    tn_read_perm(node, perm);
    tn_moves out = {.source = moves->source, .transposes = moves->transposes + 1};
    for (int i = 0; i < in->rank; i++) {
        /* Axes that stay neighbours are walked as one, since a run may straddle them. */
        int first = (int)perm[i];
        while (i + 1 < in->rank && perm[i + 1] == perm[i] + 1)
            i++;
        int end = (int)perm[i] + 1;
        run along = {(int64_t)tn_count_between(in, first, end),
                     (int64_t)tn_count_between(in, end, in->rank)};
        if (!append_through(&out, moves, along))
            return false;
    }
    *moves = out;
    return true;
}

static tn_moves no_moves(tn_value *value)
{
    tn_moves moves = {.source = value};
    append_run(&moves, (run){(int64_t)tn_count(&value->tensor), 1});
    return moves;
}

static tn_moves trace(tn_value *value, int steps)
{
    const tn_node *node = value->producer;
    if (steps == 0 || !is_move(node))
        return no_moves(value);
    tn_moves moves = trace(node->inputs[0], steps - 1);
    return !tn_is(node, "Transpose") || add_transpose(&moves, node) ? moves : no_moves(value);
}

tn_moves tn_trace_moves(tn_value *value)
{
    return trace(value, LONGEST_CHAIN);
}

tn_value *tn_image_behind(tn_value *value)
{
    tn_value *image = NULL;
    for (int steps = 0; steps <= LONGEST_CHAIN && tn_is_fixed(value); steps++) {
        tn_moves moves = trace(value, steps);
        if (moves.count <= 1 && moves.source->tensor.rank == 4)
            image = moves.source;
    }
    return image;
}

/* False unless the node is the last of a chain that transposes. */
static bool read_whole_chain(const tn_node *node, tn_moves *out)
{
    const tn_value *result = node->outputs[0];
    if (!is_move(node) || is_move(tn_only_consumer(result)))
        return false;
    *out = tn_trace_moves(node->outputs[0]);
    return out->transposes > 0;
}

static void moves_as_one_view(tn_builder *b, const tn_node *node)
{
    tn_moves moves;
    if (read_whole_chain(node, &moves) && moves.count <= 1)
        tn_set_viewed_output(b, node, moves.source);
}

/* ---- Moves within the channels ---- */

static int64_t source_index(const tn_moves *moves, int64_t at)
{
    int64_t index = 0;
    for (int i = moves->count - 1; i >= 0; at /= moves->runs[i--].size)
        index += at % moves->runs[i].size * moves->runs[i].stride;
    return index;
}

/* Whether the batch stays outermost, and each plane stays whole. */
static bool moves_only_channels(const tn_moves *moves)
{
    const tn_tensor *image = &moves->source->tensor;
    if (image->rank != 4 || moves->count < 2)
        return false;
    int64_t plane = image->dims[2] * image->dims[3], batch = image->dims[0];
    run outer = moves->runs[0], inner = moves->runs[moves->count - 1];
    return (plane == 1 || (inner.stride == 1 && inner.size % plane == 0)) &&
           (batch == 1 ||
            (outer.size * outer.stride == (int64_t)tn_count(image) && outer.size % batch == 0));
}

static void channel_shuffle_as_gather(tn_builder *b, const tn_node *node)
{
    tn_moves moves;
    if (!read_whole_chain(node, &moves) || !moves_only_channels(&moves))
        return;
    const tn_dim *sizes = moves.source->tensor.dims;
    int64_t plane = sizes[2] * sizes[3];
    tn_value *order = tn_blank(b, TN_INT64, &sizes[1], 1);
    for (int64_t c = 0; c < sizes[1] && b->status == TN_OK; c++)
        tn_set_int(&order->tensor, (size_t)c, source_index(&moves, c * plane) / plane);
    tn_set_viewed_output(b, node, tn_gather(b, moves.source, order, 1));
}

/* ---- Bands: equal stretches of every plane, in the order of its elements ---- */

/* Whether the moves turn (batch, outer, inner, rest) into (batch, inner, outer, rest). */
static bool swaps(const tn_moves *moves, int64_t batch, int64_t outer, int64_t inner)
{
    int64_t each = (int64_t)tn_count(&moves->source->tensor) / batch;
    if (each % (outer * inner))
        return false;
    int64_t rest = each / (outer * inner);
    const run loops[] = {{batch, each}, {inner, rest}, {outer, inner * rest}, {rest, 1}};
    tn_moves wanted = {0};
    for (size_t i = 0; i < TN_COUNT(loops); i++)
        append_run(&wanted, loops[i]);
    bool is_same = wanted.count == moves->count && wanted.count > 1;
    for (int i = 0; i < wanted.count && is_same; i++)
        is_same = wanted.runs[i].size == moves->runs[i].size &&
                  wanted.runs[i].stride == moves->runs[i].stride;
    return is_same;
}

static tn_value *regroup(tn_builder *b, tn_value *x, int64_t count, int from_axis, int to_axis)
{
    return tn_join(b, tn_split_evenly(b, x, from_axis, count), count, to_axis);
}

/* Bands that are not whole rows are cut from the rows laid end to end. */
static void stack_bands_as_channels(tn_builder *b, const tn_node *node)
{
    tn_moves moves;
    if (!read_whole_chain(node, &moves) || moves.source->tensor.rank != 4)
        return;
    tn_value *x = moves.source;
    const tn_dim *sizes = x->tensor.dims;
    for (int64_t bands = 2; bands <= MOST_BANDS; bands++) {
        if (!swaps(&moves, sizes[0], sizes[1], bands))
            continue;
        bool has_whole_rows = sizes[2] % bands == 0;
        x = has_whole_rows ? x : regroup(b, x, sizes[2], 2, 3);
        tn_set_viewed_output(b, node, regroup(b, x, bands, has_whole_rows ? 2 : 3, 1));
        return;
    }
}

static void unstack_bands_from_channels(tn_builder *b, const tn_node *node)
{
    tn_moves moves;
    if (!read_whole_chain(node, &moves) || node->outputs[0]->tensor.rank != 4)
        return;
    const tn_dim *sizes = node->outputs[0]->tensor.dims;
    for (int64_t bands = 2; bands <= MOST_BANDS; bands++) {
        if (!swaps(&moves, sizes[0], bands, sizes[1]))
            continue;
        bool has_whole_rows = sizes[2] % bands == 0;
        int64_t rows = has_whole_rows ? sizes[2] / bands : 1;
        tn_value *x =
            tn_view(b, moves.source,
                    TN_INTS(sizes[0], bands * sizes[1], rows, sizes[2] * sizes[3] / bands / rows));
        x = regroup(b, x, bands, 1, has_whole_rows ? 2 : 3);
        tn_set_output(b, 0, has_whole_rows ? x : regroup(b, x, sizes[2], 3, 2));
        return;
    }
}

#define AT_THE_END_OF_A_CHAIN(rule, summary)                                                       \
    TN_REWRITE("Transpose", rule, summary), TN_REWRITE("Reshape", rule, summary)

const tn_rewrite tn_move_merges[] = {
    AT_THE_END_OF_A_CHAIN(moves_as_one_view, "it undoes the transposes before it"),
    AT_THE_END_OF_A_CHAIN(channel_shuffle_as_gather, "it does a whole channel shuffle"),
    AT_THE_END_OF_A_CHAIN(stack_bands_as_channels, "the bands of each plane become channels"),
    AT_THE_END_OF_A_CHAIN(unstack_bands_from_channels, "channels become bands of each plane again"),
    TN_END_OF_REWRITES};
