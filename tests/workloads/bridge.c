// A Python extension for every version: it calls back, makes system calls, and runs without the GIL.
// A free-threaded Python has no limited API, and needs a build of its own.
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x03080000
#endif
#include <Python.h>
#undef _GNU_SOURCE
#include "burn.h"
#include <fcntl.h>

static PyObject *bridge_call(PyObject *module, PyObject *function) {
    PyObject *result = PyObject_CallObject(function, NULL);
    KEEP;
    return result;
}

static PyObject *bridge_read(PyObject *module, PyObject *seconds) {
    static char zeros[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    for (double end = cpu_time() + PyFloat_AsDouble(seconds); cpu_time() < end;)
        if (read(file, zeros, sizeof zeros) < 0) abort();
    return PyLong_FromLong(close(file));
}

static PyObject *bridge_spin(PyObject *module, PyObject *seconds) {
    double time = PyFloat_AsDouble(seconds);
    PyThreadState *state = PyEval_SaveThread();
    burn(time);
    PyEval_RestoreThread(state);
    return PyLong_FromLong(0);
}

static PyMethodDef methods[] = {
    {"call", bridge_call, METH_O}, {"read_zeros", bridge_read, METH_O}, {"spin", bridge_spin, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "bridge", .m_methods = methods};

PyMODINIT_FUNC PyInit_bridge(void) { return PyModule_Create(&module); }
