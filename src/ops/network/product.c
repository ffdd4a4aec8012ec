/* The reference matrix product, a tile of wide lanes at a time. */
#include "ops/network/product.h"

#include "ops/network/expect.h"
#include "ops/network/lanes.h"

#include <string.h>

#define TILE ((size_t)TN_PRODUCT_TILE)

/* One factor as a stack of matrices. */
typedef struct operand {
    tn_factor factor;
    tn_tensor stack; /* the shape of its leading axes */
    size_t rows, columns;
} operand;

typedef struct job {
    const tn_call *c;
    const tn_product *product;
    operand left, right;
    tn_tensor stack;
    size_t row_tiles, column_tiles;
    bool wraps; /* the lanes hold 64-bit integers */
} job;

typedef struct region {
    size_t row, column, rows, columns;
} region;

static tn_tensor leading_axes(const tn_tensor *tensor)
{
    tn_tensor stack = {.dtype = tensor->dtype};
    tn_set_shape(&stack, TN_MAX(tensor->rank - 2, 0), tensor->dims);
    return stack;
}

tn_status tn_infer_product(tn_call *c, const tn_tensor *left, const tn_tensor *right)
{
    if (left->rank == TN_UNKNOWN_RANK || right->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    if (left->rank == 0 || right->rank == 0 ||
        tn_dim_differs(tn_size_at(left, -1), tn_size_at(right, right->rank == 1 ? 0 : -2)))
        return tn_bad_node(c,
                           "cannot multiply %s by %s: the first needs as many columns as the "
                           "second has rows",
                           tn_tensor_label(c->dims, left).text,
                           tn_tensor_label(c->dims, right).text);

    tn_tensor *y = c->out[0];
    tn_tensor left_stack = leading_axes(left), right_stack = leading_axes(right);
    tn_set_shape(y, left_stack.rank, left_stack.dims);
    TN_TRY(tn_broadcast_with(c, y, &right_stack));
    if (left->rank > 1)
        y->dims[y->rank++] = tn_size_at(left, -2);
    if (right->rank > 1)
        y->dims[y->rank++] = tn_size_at(right, -1);
    return TN_OK;
}

double tn_product_cost(const tn_call *c)
{
    return 2.0 * (double)tn_count(c->out[0]) * (double)TN_MAX(tn_size_at(c->in[0], -1), 0);
}

static operand as_operand(tn_factor factor, bool is_left)
{
    const tn_tensor *t = factor.tensor;
    size_t last = (size_t)tn_size_at(t, -1), before = t->rank > 1 ? (size_t)tn_size_at(t, -2) : 1;
    bool swapped = factor.transposed || (t->rank == 1 && !is_left);
    return (operand){factor, leading_axes(t), swapped ? last : before, swapped ? before : last};
}

static void load_run(const job *j, const tn_factor *f, size_t first, size_t count, double *out)
{
    if (j->wraps)
        tn_load_ints(f->tensor->dtype, f->tensor->data, first, count, (int64_t *)out);
    else if (f->load)
        f->load(j->c, first, count, out);
    else
        tn_load_line(f->tensor, first, 1, count, out);
}

static void load_tile(const job *j, const operand *o, size_t matrix, region r, double *tile)
{
    size_t own = tn_broadcast_source(&o->stack, j->stack.rank, j->stack.dims, matrix);
    size_t first = own * o->rows * o->columns;
    if (!o->factor.transposed) {
        for (size_t i = 0; i < r.rows; i++)
            load_run(j, &o->factor, first + (r.row + i) * o->columns + r.column, r.columns,
                     tile + i * TILE);
        return;
    }
    double *line = tile + TILE * TILE;
    for (size_t k = 0; k < r.columns; k++) {
        load_run(j, &o->factor, first + (r.column + k) * o->rows + r.row, r.rows, line);
        for (size_t i = 0; i < r.rows; i++)
            memcpy(&tile[i * TILE + k], &line[i], sizeof *line);
    }
}

static void accumulate(region r, size_t depth, const double *left, const double *right,
                       double *sums)
{
    for (size_t i = 0; i < r.rows; i++)
        for (size_t k = 0; k < depth; k++)
            tn_add_scaled(sums + i * TILE, left[i * TILE + k], right + k * TILE, r.columns);
}

static void accumulate_wrapping(region r, size_t depth, const uint64_t *left, const uint64_t *right,
                                uint64_t *sums)
{
    for (size_t i = 0; i < r.rows; i++)
        for (size_t k = 0; k < depth; k++)
            for (size_t n = 0; n < r.columns; n++)
                sums[i * TILE + n] += left[i * TILE + k] * right[k * TILE + n];
}

static void store_tile(const job *j, size_t matrix, region r, double *sums)
{
    const tn_tensor *y = j->c->out[0];
    for (size_t i = 0; i < r.rows; i++, sums += TILE) {
        size_t first = (matrix * j->left.rows + r.row + i) * j->right.columns + r.column;
        if (j->wraps) {
            tn_store_ints(y->dtype, y->data, first, r.columns, (const int64_t *)sums);
            continue;
        }
        if (j->product->finish)
            j->product->finish(j->c, first, r.columns, sums);
        tn_store_line(y, first, 1, r.columns, sums);
    }
}

static void multiply_tile(const void *context, size_t task, double *lanes)
{
    const job *j = context;
    size_t matrix = task / j->column_tiles / j->row_tiles;
    region r = {.row = task / j->column_tiles % j->row_tiles * TILE,
                .column = task % j->column_tiles * TILE};
    r.rows = TN_MIN(TILE, j->left.rows - r.row);
    r.columns = TN_MIN(TILE, j->right.columns - r.column);

    double *sums = lanes, *left = sums + TILE * TILE, *right = left + TILE * TILE;
    memset(sums, 0, r.rows * TILE * sizeof *sums);
    for (size_t k = 0; k < j->left.columns && !tn_pool_is_stopped(j->c->pool); k += TILE) {
        size_t depth = TN_MIN(TILE, j->left.columns - k);
        load_tile(j, &j->left, matrix, (region){r.row, k, r.rows, depth}, left);
        load_tile(j, &j->right, matrix, (region){k, r.column, depth, r.columns}, right);
        if (j->wraps)
            accumulate_wrapping(r, depth, (uint64_t *)left, (uint64_t *)right, (uint64_t *)sums);
        else
            accumulate(r, depth, left, right, sums);
    }
    store_tile(j, matrix, r, sums);
}

tn_status tn_run_product(tn_call *c, const tn_product *product)
{
    job j = {c, product, .left = as_operand(product->left, true),
             .right = as_operand(product->right, false)};
    tn_dtype dtype = product->left.tensor->dtype;
    j.wraps = tn_dtype_in(dtype, TN_TYPES_INTEGER) && tn_dtype_bits(dtype) >= 32;
    j.row_tiles = (j.left.rows + TILE - 1) / TILE;
    j.column_tiles = (j.right.columns + TILE - 1) / TILE;
    tn_set_shape(&j.stack, TN_MAX(j.left.stack.rank, j.right.stack.rank), c->out[0]->dims);

    size_t tile_size = TN_MIN(TILE, j.left.rows) * TN_MIN(TILE, j.right.columns);
    return tn_run_lane_tasks(c, (tn_lane_tasks){
                                    .count = tn_count(&j.stack) * j.row_tiles * j.column_tiles,
                                    .work = (double)tile_size * (double)j.left.columns,
                                    .lanes = 3 * TILE * TILE + TILE,
                                    .run = multiply_tile,
                                    .context = &j,
                                });
}
