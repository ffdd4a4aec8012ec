/* Divides attention among threads, by heads and by blocks of queries. */
#include "cpu/steps/heads.h"

#include <string.h>

/* Up to this many queries would leave most lanes of a tile empty. */
#define MOST_SINGLE_QUERIES 4
#define TASKS_PER_THREAD 2
#define LEAST_PARALLEL_WORK 2e4 /* multiply-adds */
#define MOST_TASK_WORK 1e9      /* so that a run can be stopped */

typedef struct job {
    const tn_heads *heads;
    size_t blocks; /* blocks of queries in each head */
    float *workspace;
    size_t workspace_each;
} job;

static tn_strided matrix_of(const tn_stack *stack, const tn_stack *out, size_t head)
{
    return (tn_strided){tn_stack_matrix(stack, out, head), stack->row_stride, stack->column_stride};
}

static tn_attention head_at(const tn_heads *h, size_t index)
{
    tn_attention head = h->settings;
    head.query_count = h->out.rows;
    head.key_count = h->key_count;
    int64_t shift = 0;
    if (h->key_counts) {
        int64_t count =
            h->key_counts[index / (tn_stack_size(&h->out) / (size_t)h->out.tensor.dims[0])];
        head.key_count = TN_MIN((size_t)count, h->key_count);
        shift = h->queries_come_last ? count - (int64_t)head.query_count : 0;
    }
    head.depth = h->queries.columns;
    head.value_depth = h->out.columns;
    head.queries = matrix_of(&h->queries, &h->out, index);
    head.keys = matrix_of(&h->keys, &h->out, index);
    head.values = matrix_of(&h->values, &h->out, index);
    head.out = tn_stack_matrix(&h->out, &h->out, index);
    head.out_stride = h->out.row_stride;
    for (int i = 0; i < head.mask_count; i++)
        if (tn_mask_is_diagonal(&head.masks[i])) {
            head.masks[i].offset += shift;
        } else {
            head.masks[i].data = tn_stack_matrix(&h->masks[i], &h->out, index);
            head.masks[i].query_stride = h->masks[i].row_stride;
            head.masks[i].key_stride = h->masks[i].column_stride;
        }
    return head;
}

static size_t block_start(const job *j, size_t block)
{
    size_t queries = j->heads->out.rows;
    return TN_MIN(tn_ceil_div(queries, TN_QUERY_GROUP) * block / j->blocks * TN_QUERY_GROUP,
                  queries);
}

static void attend_block(void *context, size_t task, int thread)
{
    const job *j = context;
    tn_attention head = head_at(j->heads, task / j->blocks);
    size_t first = block_start(j, task % j->blocks), end = block_start(j, task % j->blocks + 1);
    float *workspace = j->workspace + (size_t)thread * j->workspace_each;
    if (head.key_count == 0)
        for (size_t query = first; query < end; query++)
            memset(head.out + query * head.out_stride, 0, head.value_depth * sizeof(float));
    else if (head.query_count <= MOST_SINGLE_QUERIES)
        j->heads->kernels->attend_singly(&head, first, end - first, workspace);
    else
        j->heads->kernels->attend_tiled(&head, first, end - first, workspace);
}

tn_status tn_attend(tn_call *c, const tn_heads *heads)
{
    size_t count = tn_stack_size(&heads->out), queries = heads->out.rows;
    if (tn_count(&heads->out.tensor) == 0)
        return TN_OK;
    tn_attention sizes = {.key_count = heads->key_count,
                          .depth = heads->queries.columns,
                          .value_depth = heads->out.columns};
    double head_work =
        (double)queries * (double)sizes.key_count * (double)(sizes.depth + sizes.value_depth);
    tn_pool *pool = head_work * (double)count >= LEAST_PARALLEL_WORK ? c->pool : NULL;
    size_t threads = (size_t)tn_pool_threads(pool);

    job j = {.heads = heads, .blocks = tn_ceil_div(queries, TN_MAX_TILED_QUERIES)};
    if (threads > 1)
        j.blocks = TN_MAX(j.blocks, tn_ceil_div(threads * TASKS_PER_THREAD, count));
    j.blocks = TN_MAX(j.blocks, (size_t)(head_work / MOST_TASK_WORK));
    j.blocks = TN_MIN(j.blocks, tn_ceil_div(queries, TN_QUERY_GROUP));
    j.workspace_each = tn_attention_workspace(&sizes, TN_MIN(queries, TN_MAX_TILED_QUERIES));
    j.workspace = tn_scratch(c, threads, j.workspace_each * sizeof(float));
    if (!j.workspace)
        return c->err->status;

    tn_parallel(pool, count * j.blocks, attend_block, &j);
    return TN_OK;
}
