/* The few parts of CPython's stable ABI that the binding uses. They are declared here so that one
 * build serves every version of Python, and needs none of its headers. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

typedef struct PyObject PyObject;

typedef struct Py_buffer {
    void *buf;
    PyObject *obj;
    ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *const *arguments, ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct PyType_Slot {
    int slot;
    void (*function)(void);
} PyType_Slot;

typedef struct PyType_Spec {
    const char *name;
    int basicsize, itemsize;
    unsigned flags;
    PyType_Slot *slots;
} PyType_Spec;

enum { METH_FASTCALL = 0x80, Py_bf_getbuffer = 1, Py_tp_dealloc = 52 };
enum { PyBUF_WRITABLE = 0x1, PyBUF_FORMAT = 0x4, PyBUF_C_CONTIGUOUS = 0x38 };

void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
void PyErr_Clear(void);
PyObject *PyErr_NoMemory(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);
PyObject *Py_BuildValue(const char *format, ...);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
int PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
void PyBuffer_Release(Py_buffer *view);
int PyBuffer_FillInfo(Py_buffer *view, PyObject *owner, void *data, ssize_t size, int is_read_only,
                      int flags);
PyObject *PyType_FromSpec(PyType_Spec *spec);
PyObject *PyType_GenericAlloc(PyObject *type, ssize_t items);
void PyObject_Free(void *object);
char *PyBytes_AsString(PyObject *bytes);
ssize_t PyDict_Size(PyObject *dict);
PyObject *PyDict_GetItem(PyObject *dict, PyObject *key);
PyObject *PyList_New(ssize_t size);
int PyList_SetItem(PyObject *list, ssize_t index, PyObject *item);
void *PyLong_AsVoidPtr(PyObject *number);
size_t PyLong_AsSize_t(PyObject *number);
PyObject *PyLong_FromLongLong(long long value);
PyObject *PyTuple_New(ssize_t size);
ssize_t PyTuple_Size(PyObject *tuple);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
int PyTuple_SetItem(PyObject *tuple, ssize_t index, PyObject *item);
