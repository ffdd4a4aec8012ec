/* Reading a tree ensemble's lists, and laying its trees out for walking. */
#include "ops/ml/forest.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/options.h"
#include "ops/ml/ml.h"

#define MOST_NODES (UINT32_MAX / 4)
#define NONE UINT32_MAX

#define invalid(r, ...) tn_fail((r)->err, TN_INVALID_MODEL, __VA_ARGS__)

/* As TreeEnsemble numbers them. */
enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, LEAF };

typedef struct source {
    int mode;
    double value;
    int64_t feature;
    bool nan_passes;
    uint32_t children[2]; /* where the test holds, and where it fails */
    const double *set;
    size_t member_count;
    tn_ballot ballot;
    uint32_t waiting, depth; /* parents not yet visited; the longest way down */
    tn_fork fork;
} source;

typedef struct reader {
    const tn_node *node;
    tn_arena *arena, scratch;
    tn_error *err;
    tn_forest *forest;
    source *sources;
    uint32_t *roots;
    size_t count, target_count;
    tn_map columns;
} reader;

#define ANY_COUNT SIZE_MAX

static tn_status load(reader *r, const char *names, size_t count, tn_tensor *out)
{
    TN_TRY(tn_load_listed(r->node, names, out, r->err));
    bool is_numeric = !out->dtype || tn_dtype_in(out->dtype, TN_TYPES_FLOAT | TN_TYPES_INTEGER);
    if (strstr(names, "modes") ? out->dtype != TN_STRING && !is_numeric : !is_numeric)
        return invalid(r, "%.*s must hold numbers", (int)strcspn(names, " "), names);
    if (count == ANY_COUNT ? tn_count(out) <= MOST_NODES : tn_count(out) == count)
        return TN_OK;
    return invalid(r, "%.*s has %zu items, but needs %zu", (int)strcspn(names, " "), names,
                   tn_count(out), TN_MIN(count, MOST_NODES));
}

static int mode_at(const tn_tensor *modes, size_t i)
{
    static const char names[] =
        "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF";
    if (modes->dtype == TN_STRING) {
        int mode = tn_word_index(names, ((const tn_string *)modes->data)[i].bytes);
        return mode == MEMBER ? -1 : mode;
    }
    return tn_get_int(modes, i) >= 0 && tn_get_int(modes, i) < LEAF ? (int)tn_get_int(modes, i)
                                                                    : -1;
}

/* What both forms have for each node, with room for `extra` leaves after them. */
static tn_status read_tests(reader *r, size_t extra)
{
    tn_tensor modes, values, features, nans;
    TN_TRY(load(r, "nodes_modes", ANY_COUNT, &modes));
    r->count = tn_count(&modes);
    TN_TRY(load(r, "nodes_values nodes_values_as_tensor nodes_splits", r->count, &values));
    TN_TRY(load(r, "nodes_featureids", r->count, &features));
    TN_TRY(load(r, "nodes_missing_value_tracks_true", ANY_COUNT, &nans));
    if (!(r->sources = TN_NEW(&r->scratch, source, r->count + extra)))
        return tn_out_of_memory(r->err);
    for (size_t i = 0; i < r->count; i++) {
        source *s = &r->sources[i];
        *s = (source){mode_at(&modes, i), tn_get_double(&values, i), tn_get_int(&features, i),
                      .nan_passes = i < tn_count(&nans) && tn_get_int(&nans, i)};
        if (s->mode < 0 || (s->mode != LEAF && (s->feature < 0 || s->feature > INT32_MAX)))
            return invalid(r, "node %zu has an unknown mode, or a feature out of range", i);
    }
    return TN_OK;
}

static tn_status set_vote(reader *r, size_t at, int64_t target, double weight)
{
    r->forest->votes[at] = (tn_vote){weight, (size_t)target};
    if (target >= 0 && (size_t)target < r->target_count)
        return TN_OK;
    return invalid(r, "a leaf is for target %" PRId64 ", but there are %zu", target,
                   r->target_count);
}

/* ---- The older operators, whose nodes are known by a tree's number and their own ---- */

static uint32_t find(const reader *r, const tn_map *places, int64_t tree, int64_t id)
{
    const source *found = tn_map_find(places, (const int64_t[]){tree, id}, 2 * sizeof id);
    return found ? (uint32_t)(found - r->sources) : NONE;
}

static tn_status read_numbered_votes(reader *r, const tn_map *places)
{
    tn_forest *f = r->forest;
    tn_tensor trees, ids, targets, weights;
    TN_TRY(load(r, "target_ids class_ids", ANY_COUNT, &targets));
    f->vote_count = tn_count(&targets);
    TN_TRY(load(r, "target_treeids class_treeids", f->vote_count, &trees));
    TN_TRY(load(r, "target_nodeids class_nodeids", f->vote_count, &ids));
    TN_TRY(load(r, "target_weights class_weights target_weights_as_tensor class_weights_as_tensor",
                f->vote_count, &weights));
    uint32_t *leaves = TN_NEW(&r->scratch, uint32_t, f->vote_count), total = 0;
    if (!leaves || !(f->votes = TN_NEW(r->arena, tn_vote, f->vote_count)))
        return tn_out_of_memory(r->err);
    for (size_t i = 0; i < f->vote_count; i++) {
        if ((leaves[i] = find(r, places, tn_get_int(&trees, i), tn_get_int(&ids, i))) == NONE)
            return invalid(r, "weight %zu belongs to no node", i);
        r->sources[leaves[i]].ballot.count++;
    }
    for (source *s = r->sources; s < r->sources + r->count; s++) {
        uint32_t count = s->ballot.count;
        s->ballot = (tn_ballot){total, 0};
        total += count;
    }
    for (size_t i = 0; i < f->vote_count; i++) {
        tn_ballot *ballot = &r->sources[leaves[i]].ballot;
        TN_TRY(set_vote(r, ballot->first + ballot->count++, tn_get_int(&targets, i),
                        tn_get_double(&weights, i)));
    }
    return TN_OK;
}

/* The first node of each tree is its root. */
static tn_status read_numbered(reader *r)
{
    tn_tensor trees, ids, children[2];
    tn_map places = {.arena = &r->scratch}, seen = {.arena = &r->scratch};
    TN_TRY(read_tests(r, 0));
    TN_TRY(load(r, "nodes_treeids", r->count, &trees));
    TN_TRY(load(r, "nodes_nodeids", r->count, &ids));
    TN_TRY(load(r, "nodes_truenodeids", r->count, &children[0]));
    TN_TRY(load(r, "nodes_falsenodeids", r->count, &children[1]));
    if (!(r->roots = TN_NEW(&r->scratch, uint32_t, r->count)))
        return tn_out_of_memory(r->err);
    for (size_t i = 0; i < r->count; i++) {
        int64_t key[] = {tn_get_int(&trees, i), tn_get_int(&ids, i)};
        bool is_root = !tn_map_find(&seen, key, sizeof key[0]);
        if (is_root)
            r->roots[r->forest->tree_count++] = (uint32_t)i;
        if ((is_root && !tn_map_store(&seen, key, sizeof key[0], r)) ||
            !tn_map_store(&places, key, sizeof key, &r->sources[i]))
            return tn_out_of_memory(r->err);
        if (places.count != i + 1)
            return invalid(r, "tree %" PRId64 " has two nodes %" PRId64, key[0], key[1]);
    }
    for (size_t i = 0; i < r->count; i++)
        for (int side = 0; side < 2 && r->sources[i].mode != LEAF; side++)
            r->sources[i].children[side] =
                find(r, &places, tn_get_int(&trees, i), tn_get_int(&children[side], i));
    return read_numbered_votes(r, &places);
}

/* ---- TreeEnsemble, whose leaves have lists of their own ---- */

/* Each set ends with NaN. */
static tn_status read_sets(reader *r)
{
    tn_tensor listed;
    TN_TRY(load(r, "membership_values", ANY_COUNT, &listed));
    size_t count = tn_count(&listed), at = 0;
    double *members = TN_NEW(r->arena, double, count);
    if (!members)
        return tn_out_of_memory(r->err);
    if (count > 0)
        tn_load_doubles(listed.dtype, listed.data, 0, count, members);
    for (source *s = r->sources; s < r->sources + r->count; s++) {
        if (s->mode != MEMBER)
            continue;
        if (at >= count)
            return invalid(r, "membership_values has fewer sets than the nodes need");
        for (s->set = members + at; at < count && !isnan(members[at++]);)
            s->member_count++;
    }
    return TN_OK;
}

static tn_status read_indexed(reader *r)
{
    static const char *const names[2][2] = {{"nodes_truenodeids", "nodes_trueleafs"},
                                            {"nodes_falsenodeids", "nodes_falseleafs"}};
    tn_forest *f = r->forest;
    tn_tensor targets, weights, roots, ids, are_leaves;
    TN_TRY(load(r, "leaf_targetids", ANY_COUNT, &targets));
    f->vote_count = tn_count(&targets);
    TN_TRY(load(r, "leaf_weights", f->vote_count, &weights));
    TN_TRY(load(r, "tree_roots", ANY_COUNT, &roots));
    TN_TRY(read_tests(r, f->vote_count));
    TN_TRY(read_sets(r));
    f->tree_count = tn_count(&roots);
    if (!(f->votes = TN_NEW(r->arena, tn_vote, f->vote_count)) ||
        !(r->roots = TN_NEW(&r->scratch, uint32_t, f->tree_count)))
        return tn_out_of_memory(r->err);
    for (size_t t = 0; t < f->tree_count; t++) {
        if ((uint64_t)tn_get_int(&roots, t) >= r->count)
            return invalid(r, "the root of tree %zu is no node", t);
        r->roots[t] = (uint32_t)tn_get_int(&roots, t);
    }
    for (int side = 0; side < 2; side++) {
        TN_TRY(load(r, names[side][0], r->count, &ids));
        TN_TRY(load(r, names[side][1], r->count, &are_leaves));
        for (size_t i = 0; i < r->count; i++) {
            uint64_t id = (uint64_t)tn_get_int(&ids, i),
                     first = tn_get_int(&are_leaves, i) ? r->count : 0;
            r->sources[i].children[side] =
                id < (first ? f->vote_count : r->count) ? (uint32_t)(first + id) : NONE;
        }
    }
    for (size_t i = 0; i < f->vote_count; i++) {
        r->sources[r->count++] = (source){LEAF, .ballot = {(uint32_t)i, 1}};
        TN_TRY(set_vote(r, i, tn_get_int(&targets, i), tn_get_double(&weights, i)));
    }
    return TN_OK;
}

/* ---- Laying out ---- */

/* `order` gets the nodes with parents before children. */
static tn_status find_depths(reader *r, uint32_t *order)
{
    size_t count = 0;
    for (size_t i = 0; i < r->count; i++)
        for (int side = 0; side < 2 && r->sources[i].mode != LEAF; side++) {
            if (r->sources[i].children[side] == NONE)
                return invalid(r, "node %zu leads to a node that is not there", i);
            r->sources[r->sources[i].children[side]].waiting++;
        }
    for (size_t i = 0; i < r->count; i++)
        if (r->sources[i].waiting == 0)
            order[count++] = (uint32_t)i;
    for (size_t i = 0; i < count; i++)
        for (int side = 0; side < 2 && r->sources[order[i]].mode != LEAF; side++)
            if (--r->sources[r->sources[order[i]].children[side]].waiting == 0)
                order[count++] = r->sources[order[i]].children[side];
    if (count < r->count)
        return invalid(r, "its nodes lead to each other in a cycle");
    while (count-- > 0) {
        source *s = &r->sources[order[count]];
        if (s->mode != LEAF)
            s->depth =
                1 + TN_MAX(r->sources[s->children[0]].depth, r->sources[s->children[1]].depth);
    }
    return TN_OK;
}

static bool find_column(reader *r, tn_column wanted, uint32_t *index)
{
    tn_forest *f = r->forest;
    /* Equal sets of one are common, as in chains of categories. */
    double key[] = {(double)wanted.feature, wanted.nan_is_low,
                    wanted.set ? (double)wanted.member_count : -1,
                    wanted.member_count == 1 ? wanted.set[0]
                    : wanted.set             ? (double)f->column_count
                                             : 0};
    const uint32_t *known = tn_map_find(&r->columns, key, sizeof key);
    *index = known ? *known : (uint32_t)f->column_count;
    if (known)
        return true;
    if (wanted.member_count == 1 &&
        !(wanted.set = tn_arena_copy(r->arena, wanted.set, sizeof(double))))
        return false;
    uint32_t *kept = tn_arena_copy(&r->scratch, index, sizeof *index);
    if (!kept ||
        !(f->columns = tn_arena_grow(r->arena, f->columns, f->column_count, sizeof wanted)))
        return false;
    f->columns[f->column_count++] = wanted;
    f->feature_count = TN_MAX(f->feature_count, wanted.feature + 1);
    return tn_map_store(&r->columns, key, sizeof key, kept);
}

/* The opposite tests swap the children. A test that nothing passes, or that -inf alone fails, could
 * not send NaN the low way, so it becomes a set. */
static bool make_test(reader *r, source *s)
{
    bool is_opposite = s->mode == AT_LEAST || s->mode == ABOVE || s->mode == UNEQUAL;
    bool is_strict = s->mode == BELOW || s->mode == AT_LEAST;
    bool nan_passes = s->nan_passes || s->mode == UNEQUAL;
    tn_column column = {(size_t)s->feature, .nan_is_low = nan_passes != is_opposite};
    s->fork.most = is_strict ? nextafter(s->value, -INFINITY) : s->value;
    if (s->mode < EQUAL && isnan(s->value)) {
        is_opposite = false;
        column.nan_is_low = nan_passes;
    }
    if (s->mode >= EQUAL || isnan(s->value) || (is_strict && s->value == -INFINITY)) {
        static const double nothing;
        column.set = s->mode == MEMBER ? s->set : s->mode >= EQUAL ? &s->value : &nothing;
        column.member_count = s->mode == MEMBER ? s->member_count : s->mode >= EQUAL;
        s->fork.most = 0;
    }
    if (is_opposite) {
        uint32_t first = s->children[0];
        s->children[0] = s->children[1];
        s->children[1] = first;
    }
    return find_column(r, column, &s->fork.column);
}

static void place(const reader *r, uint32_t from, uint32_t at)
{
    const source *s = &r->sources[from];
    r->forest->forks[at] = s->mode == LEAF ? (tn_fork){INFINITY, 0, at} : s->fork;
    r->forest->ballots[at] = s->ballot;
}

/* Each test has a pair of places for its children. One with two parents is in two places. */
static tn_status lay_out(reader *r)
{
    tn_forest *f = r->forest;
    uint32_t *order = TN_NEW(&r->scratch, uint32_t, r->count), next = (uint32_t)f->tree_count;
    f->columns = tn_arena_grow(r->arena, NULL, 0, sizeof(tn_column));
    if (!order || !f->columns)
        return tn_out_of_memory(r->err);
    f->column_count = 1;
    TN_TRY(find_depths(r, order));
    for (source *s = r->sources; s < r->sources + r->count; s++) {
        if (s->mode == LEAF)
            continue;
        if (!make_test(r, s))
            return tn_out_of_memory(r->err);
        s->fork.next = next;
        next += 2;
    }
    f->forks = TN_NEW(r->arena, tn_fork, next);
    f->ballots = TN_NEW(r->arena, tn_ballot, next);
    f->depths = TN_NEW(r->arena, uint32_t, f->tree_count);
    if (!f->forks || !f->ballots || !f->depths)
        return tn_out_of_memory(r->err);
    for (uint32_t t = 0; t < f->tree_count; t++) {
        place(r, r->roots[t], t);
        f->depths[t] = r->sources[r->roots[t]].depth;
    }
    for (const source *s = r->sources; s < r->sources + r->count; s++)
        for (uint32_t side = 0; side < 2 && s->mode != LEAF; side++)
            place(r, s->children[side], s->fork.next + side);
    return TN_OK;
}

tn_status tn_read_forest(const tn_node *node, size_t target_count, tn_forest *out, tn_error *err)
{
    reader r = {node,          &node->graph->module->arena,  .err = err,
                .forest = out, .target_count = target_count, .columns.arena = &r.scratch};
    *out = (tn_forest){0};
    tn_status status = tn_attr_given(node, "tree_roots") ? read_indexed(&r) : read_numbered(&r);
    if (status == TN_OK)
        status = lay_out(&r);
    tn_arena_free(&r.scratch);
    return status;
}
