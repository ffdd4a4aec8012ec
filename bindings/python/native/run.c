/* A run as one call from Python: arrays in, arrays out, and the GIL released between. */
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "cpython.h"
#include "tenon.h"

#define USUAL_INPUTS 16

/* Filled by ctypes, so that this file works with whichever build of the library Python loaded. */
typedef struct setup {
    __typeof__(tn_session_run) *run;
    __typeof__(tn_session_output) *output;
    __typeof__(tn_session_on_output_memory) *on_output_memory;
    __typeof__(tn_dtype_size) *dtype_size;
    PyObject *ndarray, *dtypes, *none;
    size_t object_size;
} setup;

static setup python;
static PyObject *owner_type;

/* ---- The object that holds a block for its array ---- */

static block **block_of(PyObject *owner)
{
    return (block **)((char *)owner + python.object_size);
}

static int lend_block(PyObject *owner, Py_buffer *view, int flags)
{
    block *b = *block_of(owner);
    return PyBuffer_FillInfo(view, owner, block_data(b), (ssize_t)b->capacity, 0, flags);
}

static void free_owner(PyObject *owner)
{
    block_give_back(*block_of(owner));
    PyObject_Free(owner);
    Py_DecRef(owner_type);
}

static void *take_output_memory(void *taken, size_t size)
{
    block *b = block_take(size);
    if (!b)
        return NULL;
    b->next = *(block **)taken;
    *(block **)taken = b;
    return block_data(b);
}

/* ---- Inputs ---- */

static bool has_format(const Py_buffer *view, tn_dtype dtype)
{
    static const char *const letters[] = {
        [TN_FLOAT32] = "f", [TN_UINT8] = "B",   [TN_INT8] = "b",    [TN_UINT16] = "H",
        [TN_INT16] = "h",   [TN_INT32] = "il",  [TN_INT64] = "lq",  [TN_STRING] = "",
        [TN_BOOL] = "?",    [TN_FLOAT16] = "e", [TN_FLOAT64] = "d", [TN_UINT32] = "IL",
        [TN_UINT64] = "LQ"};
    return dtype >= TN_FLOAT32 && dtype <= TN_UINT64 && view->format && view->format[0] &&
           !view->format[1] && strchr(letters[dtype], view->format[0]) &&
           (size_t)view->itemsize == python.dtype_size(dtype) &&
           (uintptr_t)view->buf % (size_t)view->itemsize == 0;
}

/* Gives how many it could view. A kind is a dtype, and then whether the input has no axes. */
static size_t view_inputs(PyObject *feed, PyObject *names, const char *kinds, size_t count,
                          Py_buffer *views, tn_array *arrays)
{
    _Static_assert(sizeof(ssize_t) == sizeof(int64_t), "shapes are used where they lie");
    for (size_t i = 0; i < count; i++) {
        PyObject *value = PyDict_GetItem(feed, PyTuple_GetItem(names, (ssize_t)i));
        Py_buffer *view = &views[i];
        tn_dtype dtype = (tn_dtype)kinds[2 * i];
        if (!value || PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
            PyErr_Clear();
            return i;
        }
        if (!has_format(view, dtype)) {
            PyBuffer_Release(view);
            return i;
        }
        int rank = kinds[2 * i + 1] && view->len == view->itemsize ? 0 : view->ndim;
        arrays[i] =
            (tn_array){dtype, rank, (const int64_t *)view->shape, view->buf, TN_ARRAY_TENSOR};
    }
    return count;
}

/* ---- Outputs ---- */

static PyObject *none(void)
{
    Py_IncRef(python.none);
    return python.none;
}

static PyObject *shape_of(const tn_array *array)
{
    PyObject *shape = PyTuple_New(array->rank);
    for (int i = 0; shape && i < array->rank; i++) {
        PyObject *size = PyLong_FromLongLong(array->shape[i]);
        if (!size) {
            Py_DecRef(shape);
            return NULL;
        }
        PyTuple_SetItem(shape, i, size);
    }
    return shape;
}

static PyObject *adopt(PyObject *shape, PyObject *dtype, block **link)
{
    PyObject *owner = PyType_GenericAlloc(owner_type, 0);
    if (!owner)
        return NULL;
    *block_of(owner) = *link;
    *link = (*link)->next;
    PyObject *result = PyObject_CallFunctionObjArgs(python.ndarray, shape, dtype, owner, NULL);
    Py_DecRef(owner);
    return result;
}

static PyObject *copy(PyObject *shape, PyObject *dtype, const void *data)
{
    Py_buffer view;
    PyObject *result = PyObject_CallFunctionObjArgs(python.ndarray, shape, dtype, NULL);
    if (!result || PyObject_GetBuffer(result, &view, PyBUF_WRITABLE) != 0) {
        Py_DecRef(result);
        return NULL;
    }
    if (view.len > 0)
        memcpy(view.buf, data, (size_t)view.len);
    PyBuffer_Release(&view);
    return result;
}

/* None stands for what is no tensor of numbers, which the caller then reads itself. */
static PyObject *to_python(const tn_array *array, block **taken)
{
    if (array->kind != TN_ARRAY_TENSOR || array->dtype == TN_STRING)
        return none();
    while (*taken && block_data(*taken) != array->data)
        taken = &(*taken)->next;
    PyObject *shape = shape_of(array), *dtype = PyTuple_GetItem(python.dtypes, array->dtype);
    PyObject *result = !shape || !dtype ? NULL
                       : *taken         ? adopt(shape, dtype, taken)
                                        : copy(shape, dtype, array->data);
    Py_DecRef(shape);
    return result;
}

static PyObject *list_outputs(tn_session *session, PyObject *indices, block **taken)
{
    ssize_t count = PyTuple_Size(indices);
    PyObject *list = PyList_New(count);
    for (ssize_t i = 0; list && i < count; i++) {
        size_t index = PyLong_AsSize_t(PyTuple_GetItem(indices, i));
        PyObject *item = to_python(python.output(session, index), taken);
        if (!item) {
            Py_DecRef(list);
            return NULL;
        }
        PyList_SetItem(list, i, item);
    }
    return list;
}

/* ---- The calls ---- */

/* The list of the outputs at `indices`, or a status and its message. */
static PyObject *execute(PyObject *handle, PyObject *indices, const tn_array *inputs, size_t count)
{
    tn_session *session = PyLong_AsVoidPtr(handle);
    tn_error err;
    block *taken = NULL;
    python.on_output_memory(session, take_output_memory, (void *)&taken);
    void *thread = PyEval_SaveThread();
    tn_status status = python.run(session, inputs, count, &err);
    PyEval_RestoreThread(thread);
    PyObject *result = status == TN_OK ? list_outputs(session, indices, &taken)
                                       : Py_BuildValue("(iy)", (int)status, err.message);
    for (block *next; taken; taken = next) {
        next = taken->next;
        block_give_back(taken);
    }
    return result;
}

/* (session, indices, address of tn_arrays, their count) */
static PyObject *run_arrays(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    (void)self, (void)count;
    return execute(arguments[0], arguments[1], PyLong_AsVoidPtr(arguments[2]),
                   PyLong_AsSize_t(arguments[3]));
}

/* (session, indices, feed, names, kinds). None, with nothing run, unless the feed is just those
 * inputs, each dense and of its type. */
static PyObject *run_feed(PyObject *self, PyObject *const *arguments, ssize_t argument_count)
{
    (void)self, (void)argument_count;
    size_t count = (size_t)PyTuple_Size(arguments[3]);
    if (PyDict_Size(arguments[2]) != (ssize_t)count)
        return none();
    Py_buffer few_views[USUAL_INPUTS];
    tn_array few_arrays[USUAL_INPUTS];
    void *many = count > USUAL_INPUTS ? calloc(count, sizeof(Py_buffer) + sizeof(tn_array)) : NULL;
    if (count > USUAL_INPUTS && !many)
        return PyErr_NoMemory();
    Py_buffer *views = many ? many : few_views;
    tn_array *arrays = many ? (tn_array *)(views + count) : few_arrays;
    size_t viewed = view_inputs(arguments[2], arguments[3], PyBytes_AsString(arguments[4]), count,
                                views, arrays);
    PyObject *result =
        viewed == count ? execute(arguments[0], arguments[1], arrays, count) : none();
    for (size_t i = 0; i < viewed; i++)
        PyBuffer_Release(&views[i]);
    free(many);
    return result;
}

static PyObject *trim(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    (void)self, (void)arguments, (void)count;
    blocks_trim();
    return none();
}

/* Call it once. It gives run_feed, run_arrays and trim. */
TN_API PyObject *tn_python_start(const setup *given);

PyObject *tn_python_start(const setup *given)
{
    static PyMethodDef methods[] = {{"run_feed", run_feed, METH_FASTCALL, NULL},
                                    {"run_arrays", run_arrays, METH_FASTCALL, NULL},
                                    {"trim", trim, METH_FASTCALL, NULL}};
    static PyType_Slot slots[] = {{Py_bf_getbuffer, (void (*)(void))lend_block},
                                  {Py_tp_dealloc, (void (*)(void))free_owner},
                                  {0, NULL}};
    const unsigned cannot_be_called = 1U << 7;
    python = *given;
    Py_IncRef(python.ndarray);
    Py_IncRef(python.dtypes);
    PyType_Spec spec = {"tenon.Output", (int)(python.object_size + sizeof(block *)), 0,
                        cannot_be_called, slots};
    if (!(owner_type = PyType_FromSpec(&spec)))
        return NULL;
    return Py_BuildValue("(NNN)", PyCFunction_NewEx(&methods[0], NULL, NULL),
                         PyCFunction_NewEx(&methods[1], NULL, NULL),
                         PyCFunction_NewEx(&methods[2], NULL, NULL));
}
