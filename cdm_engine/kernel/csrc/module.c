/* cdm_engine._kernel: checks the buffers that Python owns, and sweeps them with the GIL released. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>
#include <stdlib.h>

#include "estep.h"

#define MAX_BLOCK_ENTRIES 65536

static Path paths[MAX_PATHS];
static size_t n_paths;

enum { CATEGORIES, RADIX, BLOCK_ENDS, RUN_ENDS, HEADS, TAILS, WEIGHTS, CHANCES, PRIOR, MARGINAL, OUT, N_BUFFERS };

static bool all_below(const uint32_t *values, size_t n, size_t limit) {
    uint32_t largest = 0;
    for (size_t i = 0; i < n; i++) largest = values[i] > largest ? values[i] : largest;
    return largest < limit;
}

static bool rises_to(const uint32_t *ends, size_t n, size_t last) {
    for (size_t i = 1; i < n; i++)
        if (ends[i] < ends[i - 1]) return false;
    return n > 0 && ends[n - 1] == last;
}

/* The size of the likelihood table, or 0 where the blocks are malformed. */
static size_t count_entries(const Sweep *s) {
    size_t total = 0;
    if (!rises_to(s->block_ends, s->n_blocks, s->n_items)) return 0;
    for (size_t block = 0, item = 0; block < s->n_blocks; block++) {
        size_t size = 1;
        for (; item < s->block_ends[block]; item++) {
            size *= s->radix[item];
            size_t n = s->categories[item];
            if (n < 2 || s->radix[item] < n || s->radix[item] > n + 1 || size > MAX_BLOCK_ENTRIES) return 0;
        }
        total += size;
    }
    return total;
}

static bool describe(Sweep *s, const Py_buffer *b, bool wants_posterior) {
    size_t n[N_BUFFERS];
    for (int i = 0; i < N_BUFFERS; i++) n[i] = b[i].len / (i < WEIGHTS ? sizeof(uint32_t) : sizeof(double));
    if (!n[RUN_ENDS] || !n[WEIGHTS] || !n[TAILS] || n[CATEGORIES] != n[RADIX]) return false;
    *s = (Sweep){
        .n_items = n[RADIX], .n_states = n[PRIOR], .n_blocks = n[BLOCK_ENDS], .n_runs = n[RUN_ENDS],
        .n_rows = n[WEIGHTS], .head_width = n[HEADS] / n[RUN_ENDS], .tail_width = n[TAILS] / n[WEIGHTS],
        .categories = b[CATEGORIES].buf, .radix = b[RADIX].buf,
        .block_ends = b[BLOCK_ENDS].buf, .run_ends = b[RUN_ENDS].buf,
        .heads = b[HEADS].buf, .tails = b[TAILS].buf, .weights = b[WEIGHTS].buf,
        .chances = b[CHANCES].buf, .prior = b[PRIOR].buf, .marginal = b[MARGINAL].buf,
        .counts = wants_posterior ? NULL : b[OUT].buf, .posterior = wants_posterior ? b[OUT].buf : NULL,
    };
    for (size_t item = 0; item < s->n_items; item++) s->n_categories += s->categories[item];
    s->n_entries = count_entries(s);
    return n[CHANCES] == s->n_categories * s->n_states && n[MARGINAL] == 2 * s->n_rows
        && n[OUT] == (wants_posterior ? s->n_rows : s->n_categories + 2) * s->n_states
        && rises_to(s->run_ends, s->n_runs, s->n_rows)
        && all_below(s->heads, n[HEADS], s->n_entries) && all_below(s->tails, n[TAILS], s->n_entries);
}

static PyObject *sweep(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer b[N_BUFFERS];
    Py_ssize_t path;
    int wants_posterior;
    Sweep s;
    if (!PyArg_ParseTuple(args, "ny*y*y*y*y*y*y*y*y*w*w*p", &path, b, b + 1, b + 2, b + 3, b + 4, b + 5,
                          b + 6, b + 7, b + 8, b + 9, b + 10, &wants_posterior))
        return NULL;
    if ((size_t)path >= n_paths || !describe(&s, b, wants_posterior))
        PyErr_SetString(PyExc_ValueError, "The arrays do not describe a sweep.");
    else if (!(s.scratch = aligned_alloc(64, 2 * s.n_entries * MAX_TILE_BYTES)))
        PyErr_NoMemory();
    else {
        Py_BEGIN_ALLOW_THREADS
        paths[path].sweep(&s);
        free(s.scratch);
        Py_END_ALLOW_THREADS
    }
    for (int i = 0; i < N_BUFFERS; i++) PyBuffer_Release(b + i);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *path_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    static const char *formats[MAX_PATHS] = {"(s)", "(ss)", "(sss)"};
    return Py_BuildValue(formats[n_paths - 1], paths[0].name, paths[1].name, paths[2].name);
}

static PyMethodDef methods[] = {
    {"sweep", sweep, METH_VARARGS, "Run one sweep; see estep.h."},
    {"paths", path_names, METH_NOARGS, "The instruction sets that this processor runs, slowest first."},
    {0},
};

static struct PyModuleDef module = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    n_paths = supported_paths(paths);
    return PyModuleDef_Init(&module);
}
