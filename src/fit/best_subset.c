/* The closure problem by push-relabel. Gains are excess that flows along implications to losses;
 * whatever can still reach a loss at the end is not chosen.
 *
 * Networks are long and thin, so augmenting paths would take quadratic time. Here excess moves in
 * waves from the highest label down, merging on its way, and a vertex that must be relabelled waits
 * for the next wave. Exact labels, recomputed now and then, retire all stranded excess at once. */
#include "fit/best_subset.h"

#include <limits.h>
#include <stdlib.h>

#define NO_ARC (-1)
#define UNREACHED INT_MAX

static const tn_worth unbounded = {INT64_C(1) << 62, 0};

typedef struct tn_closure_vertex {
    tn_worth excess; /* negative: a loss that can still absorb flow */
    int first_arc, current_arc;
    int label; /* at most the distance to a loss */
    bool is_waiting;
} vertex;

/* Arcs come in pairs: the reverse of number i is i ^ 1. */
typedef struct tn_closure_arc {
    tn_worth room;
    int to, next;
} arc;

typedef struct solver {
    vertex *vertices;
    arc *arcs;
    int count;
    int *wave, wave_size; /* a heap with the highest label on top */
    int *later, later_size;
    size_t work;
} solver;

static tn_worth plus(tn_worth a, tn_worth b)
{
    return (tn_worth){a.major + b.major, a.minor + b.minor};
}

static tn_worth minus(tn_worth a, tn_worth b)
{
    return (tn_worth){a.major - b.major, a.minor - b.minor};
}

static int sign(tn_worth a)
{
    int64_t deciding = a.major != 0 ? a.major : a.minor;
    return (deciding > 0) - (deciding < 0);
}

/* ---- Stating the problem ---- */

static void *with_room(tn_closure *problem, void *items, size_t *capacity, size_t needed,
                       size_t size)
{
    if (problem->failed || needed <= *capacity)
        return items;
    void *larger = needed < INT_MAX / 2 ? realloc(items, 2 * needed * size) : NULL;
    problem->failed = !larger;
    *capacity = larger ? 2 * needed : *capacity;
    return larger ? larger : items;
}

int tn_closure_add(tn_closure *problem, size_t count)
{
    size_t first = problem->vertex_count;
    problem->vertices = with_room(problem, problem->vertices, &problem->vertex_capacity,
                                  first + count, sizeof(vertex));
    for (size_t i = 0; i < count && !problem->failed; i++)
        problem->vertices[problem->vertex_count++] = (vertex){.first_arc = NO_ARC};
    return (int)first;
}

void tn_closure_gain(tn_closure *problem, int x, tn_worth worth)
{
    if (!problem->failed)
        problem->vertices[x].excess = plus(problem->vertices[x].excess, worth);
}

static void add_arc(tn_closure *problem, int from, int to, tn_worth room)
{
    problem->arcs[problem->arc_count] = (arc){room, to, problem->vertices[from].first_arc};
    problem->vertices[from].first_arc = (int)problem->arc_count++;
}

void tn_closure_penalize(tn_closure *problem, int x, int y, tn_worth worth)
{
    problem->arcs = with_room(problem, problem->arcs, &problem->arc_capacity,
                              problem->arc_count + 2, sizeof(arc));
    if (problem->failed)
        return;
    add_arc(problem, x, y, worth);
    add_arc(problem, y, x, (tn_worth){0});
}

void tn_closure_imply(tn_closure *problem, int x, int y)
{
    tn_closure_penalize(problem, x, y, unbounded);
}

/* ---- Solving it ---- */

static bool is_higher(const solver *s, int a, int b)
{
    return s->vertices[a].label > s->vertices[b].label;
}

static void join_wave(solver *s, int v)
{
    int at = s->wave_size++;
    for (; at > 0 && is_higher(s, v, s->wave[(at - 1) / 2]); at = (at - 1) / 2)
        s->wave[at] = s->wave[(at - 1) / 2];
    s->wave[at] = v;
    s->vertices[v].is_waiting = true;
}

static int take_highest(solver *s)
{
    int highest = s->wave[0], last = s->wave[--s->wave_size], at = 0;
    for (int child; (child = 2 * at + 1) < s->wave_size; at = child) {
        child += child + 1 < s->wave_size && is_higher(s, s->wave[child + 1], s->wave[child]);
        if (!is_higher(s, s->wave[child], last))
            break;
        s->wave[at] = s->wave[child];
    }
    s->wave[at] = last;
    return highest;
}

/* Breadth first from the losses. It borrows the wave, which must be empty, as its queue. */
static void label_exactly(solver *s)
{
    int *queue = s->wave, end = 0;
    for (int v = 0; v < s->count; v++) {
        vertex *each = &s->vertices[v];
        each->label = sign(each->excess) < 0 ? 0 : UNREACHED;
        each->current_arc = each->first_arc;
        if (each->label == 0)
            queue[end++] = v;
    }
    for (int at = 0; at < end; at++) {
        const vertex *near = &s->vertices[queue[at]];
        for (int a = near->first_arc; a != NO_ARC; a = s->arcs[a].next) {
            vertex *far = &s->vertices[s->arcs[a].to];
            if (far->label == UNREACHED && sign(s->arcs[a ^ 1].room) > 0) {
                far->label = near->label + 1;
                queue[end++] = s->arcs[a].to;
            }
        }
    }
    s->work = 0;
}

static void push(solver *s, vertex *from, int a)
{
    arc *along = &s->arcs[a];
    vertex *to = &s->vertices[along->to];
    tn_worth amount = sign(minus(from->excess, along->room)) < 0 ? from->excess : along->room;
    along->room = minus(along->room, amount);
    s->arcs[a ^ 1].room = plus(s->arcs[a ^ 1].room, amount);
    from->excess = minus(from->excess, amount);
    to->excess = plus(to->excess, amount);
    if (sign(to->excess) > 0 && !to->is_waiting)
        join_wave(s, along->to);
}

static void relabel(solver *s, vertex *v)
{
    int lowest = UNREACHED;
    for (int a = v->first_arc; a != NO_ARC; a = s->arcs[a].next, s->work++)
        if (sign(s->arcs[a].room) > 0)
            lowest = TN_MIN(lowest, s->vertices[s->arcs[a].to].label);
    v->label = lowest >= s->count ? UNREACHED : lowest + 1;
    v->current_arc = v->first_arc;
}

static void discharge(solver *s, int index)
{
    vertex *v = &s->vertices[index];
    for (; v->current_arc != NO_ARC; v->current_arc = s->arcs[v->current_arc].next, s->work++) {
        const arc *next = &s->arcs[v->current_arc];
        if (s->vertices[next->to].label == v->label - 1 && sign(next->room) > 0)
            push(s, v, v->current_arc);
        if (sign(v->excess) == 0) {
            v->is_waiting = false;
            s->work++;
            return;
        }
    }
    relabel(s, v);
    s->later[s->later_size++] = index;
}

static void run(solver *s, size_t arc_count)
{
    label_exactly(s);
    for (int v = 0; v < s->count; v++)
        if (sign(s->vertices[v].excess) > 0)
            s->later[s->later_size++] = v;
    while (s->later_size > 0) {
        if (s->work > arc_count / 2)
            label_exactly(s);
        for (int i = 0; i < s->later_size; i++)
            if (s->vertices[s->later[i]].label != UNREACHED)
                join_wave(s, s->later[i]);
        s->later_size = 0;
        while (s->wave_size > 0)
            discharge(s, take_highest(s));
    }
    label_exactly(s);
}

tn_status tn_closure_solve(tn_closure *problem, tn_error *err)
{
    size_t count = problem->vertex_count;
    int *lists = problem->failed ? NULL : calloc(2 * count + 1, sizeof(int));
    if (!lists)
        return tn_out_of_memory(err);
    solver s = {problem->vertices, problem->arcs, (int)count, .wave = lists,
                .later = lists + count};
    run(&s, problem->arc_count);
    free(lists);
    return TN_OK;
}

bool tn_closure_is_chosen(const tn_closure *problem, int x)
{
    return problem->vertices[x].label == UNREACHED;
}

void tn_closure_free(tn_closure *problem)
{
    free(problem->vertices);
    free(problem->arcs);
    *problem = (tn_closure){0};
}
