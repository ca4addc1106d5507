/* cdm_engine._kernel: checks the buffers that Python owns, and sweeps them with the GIL released. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "estep.h"

#define MAX_BLOCK_ENTRIES 65536
#define MAX_WIDTH (1 << 24)

static Path paths[MAX_PATHS];
static size_t n_paths;

enum { STEPS, RADIX, BLOCK_ENDS, CHILD_ENDS, FACTORS, PARTS, EFFECT_WEIGHTS, OF_A_LEVEL };
enum { WEIGHTS, OCTETS, SUCCESS, ODDS, PRIOR, ROWS_OUT, TOTALS_OUT, OUT, OF_A_SWEEP };

#define WORDS(buffer) ((size_t)(buffer).len / sizeof(uint32_t))
#define DOUBLES(buffer) ((size_t)(buffer).len / sizeof(double))

static bool all_below(const uint32_t *values, size_t n, size_t limit) {
    uint32_t largest = 0;
    for (size_t i = 0; i < n; i++) largest = values[i] > largest ? values[i] : largest;
    return largest < limit;
}

static bool rises_to(const uint32_t *ends, size_t n, size_t last) {
    int falls = 0;
    for (size_t i = 1; i < n; i++) falls |= ends[i] < ends[i - 1];
    return !falls && n > 0 && ends[n - 1] == last;
}

/* The size of the likelihood table, or 0 where the blocks are malformed. */
static size_t count_entries(const Level *l) {
    size_t total = 0;
    if (!rises_to(l->block_ends, l->n_blocks, l->n_items)) return 0;
    for (size_t block = 0, item = 0; block < l->n_blocks; block++) {
        size_t size = 1;
        for (; item < l->block_ends[block]; item++) {
            size_t n = l->steps[item], radix = l->radix[item];
            size *= radix;
            if (n < 1 || radix < n + 1 || radix > n + 2 || size > MAX_BLOCK_ENTRIES) return 0;
        }
        total += size;
    }
    return total;
}

/* Adds the passages' patterns to the table. Their parts must lie among the blocks' entries. */
static bool describe_passages(Level *l, const Py_buffer *b) {
    l->parts = b[PARTS].buf, l->weights = b[EFFECT_WEIGHTS].buf, l->n_effects = DOUBLES(b[EFFECT_WEIGHTS]);
    if (!WORDS(b[PARTS])) return true;
    if (!l->n_parts || !l->n_effects || l->copy > l->n_entries / l->n_effects) return false;
    size_t firsts = l->n_entries - (l->n_effects - 1) * l->copy;
    l->n_entries += l->n_mixed = WORDS(b[PARTS]) / l->n_parts;
    return all_below(l->parts, WORDS(b[PARTS]), firsts);
}

static bool describe_level(Level *l, const Py_buffer *b, size_t n_parents) {
    l->n_items = WORDS(b[STEPS]), l->n_blocks = WORDS(b[BLOCK_ENDS]), l->n_parents = n_parents;
    l->steps = b[STEPS].buf, l->radix = b[RADIX].buf, l->block_ends = b[BLOCK_ENDS].buf;
    l->child_ends = b[CHILD_ENDS].buf, l->factors = b[FACTORS].buf;
    if (WORDS(b[CHILD_ENDS]) != n_parents || WORDS(b[RADIX]) != l->n_items) return false;
    if (!(l->n_nodes = l->child_ends[n_parents - 1])) return false;
    l->n_factors = WORDS(b[FACTORS]) / l->n_nodes, l->n_entries = count_entries(l);
    return l->n_entries && describe_passages(l, b) && l->n_factors && l->n_factors * l->n_nodes == WORDS(b[FACTORS])
        && l->width && l->width <= MAX_WIDTH && l->width % OCTET == 0
        && rises_to(l->child_ends, n_parents, l->n_nodes) && all_below(l->factors, WORDS(b[FACTORS]), l->n_entries);
}

static bool describe(Sweep *s, const Py_buffer *b) {
    Level *first = s->levels, *last = first + s->n_levels - 1;
    size_t octets = 0, steps = 0;
    for (Level *l = first; l <= last; l++) {
        if (!describe_level(l, b + OF_A_SWEEP + (l - first) * OF_A_LEVEL, l > first ? l[-1].n_nodes : 1)) return false;
        if (l > first && l[-1].width % (l[-1].width_below = l->width)) return false;
        if (s->is_long && (l->width != first->width || l->n_nodes != first->n_nodes)) return false;
        l->octets = (uint32_t *)b[OCTETS].buf + octets, l->first_step = steps;
        for (size_t item = 0; item < l->n_items; item++) steps += l->steps[item];
        octets += (steps - l->first_step) * (l->width / OCTET);
        if (octets > WORDS(b[OCTETS])) return false;
    }
    size_t rows = last->n_nodes, width = first->width, slots = DOUBLES(b[SUCCESS]);
    size_t out = s->goal == COUNTS ? 2 * slots + steps : s->goal == POSTERIORS ? rows * width : 0;
    s->has_squares = DOUBLES(b[TOTALS_OUT]) > width;
    if (DOUBLES(b[WEIGHTS]) != rows || DOUBLES(b[ROWS_OUT]) != rows || DOUBLES(b[PRIOR]) != width
        || DOUBLES(b[TOTALS_OUT]) != (1 + s->has_squares) * width || DOUBLES(b[OUT]) != out
        || DOUBLES(b[ODDS]) != steps) return false;
    s->prior = b[PRIOR].buf, s->weights = b[WEIGHTS].buf, s->by_row = b[ROWS_OUT].buf;
    s->students = b[TOTALS_OUT].buf, s->squares = s->students + width;
    first->parents = (Messages){b[PRIOR].buf, s->students, s->squares};
    last->nodes = (Messages){.forward = s->by_row, .backward = s->by_row};
    s->success = b[SUCCESS].buf, s->odds = b[ODDS].buf, s->failed = s->posterior = b[OUT].buf;
    if (s->goal == COUNTS) s->passed = s->failed + slots, s->residuals = s->passed + slots;
    return (s->goal != POSTERIORS || last->width == width) && all_below(b[OCTETS].buf, octets, slots / OCTET);
}

/* The caller's bytearray holds the tables, and the messages or a long test's joint likelihoods.
 * It is kept, since fresh pages cost more than a sweep. */
static bool allocate(Sweep *s, PyObject *scratch) {
    size_t entries = 0, cells = 0, kinds = s->is_long || s->has_squares ? 2 : 1;
    for (Level *l = s->levels; l < s->levels + s->n_levels; l++) {
        entries = l->n_entries > entries ? l->n_entries : entries;
        cells += l->n_nodes * l->width_below;
    }
    if (s->is_long) cells = s->levels->n_nodes * s->levels->width;
    Py_ssize_t table_bytes = 2 * entries * MAX_TILE_BYTES, bytes = table_bytes + kinds * cells * sizeof(double) + 64;
    if (PyByteArray_Size(scratch) < bytes && PyByteArray_Resize(scratch, bytes)) return false;
    s->tables = (void *)(((uintptr_t)PyByteArray_AsString(scratch) + 63) & ~(uintptr_t)63);
    double *next = s->joints = (double *)((char *)s->tables + table_bytes);
    s->exponents = (int64_t *)(next + cells);
    for (Level *l = s->levels; !s->is_long && l->width_below; next += l->n_nodes * l->width_below, l++)
        l[1].parents = l->nodes = (Messages){next, next, next + cells};
    return true;
}

static bool parse_levels(Sweep *s, PyObject *levels, Py_buffer *b) {
    for (; s->n_levels < (size_t)PyTuple_Size(levels) && s->n_levels < MAX_LEVELS; s->n_levels++, b += OF_A_LEVEL) {
        Py_ssize_t width, n_parts, copy;
        PyObject *level = PyTuple_GetItem(levels, s->n_levels);
        if (!PyArg_ParseTuple(level, "ny*y*y*y*y*y*y*nn", &width, b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, &n_parts, &copy))
            return false;
        s->levels[s->n_levels] = (Level){.width = width, .n_parts = n_parts, .copy = copy};
    }
    return true;
}

static PyObject *sweep(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer b[OF_A_SWEEP + MAX_LEVELS * OF_A_LEVEL];
    Py_ssize_t path, goal;
    PyObject *levels, *scratch;
    Sweep s = {0};
    bool is_done = false;
    double log_likelihood;
    if (!PyArg_ParseTuple(args, "nnpO!y*y*y*y*y*w*w*w*O!", &path, &goal, &s.is_long, &PyTuple_Type, &levels,
                          b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, b + 7, &PyByteArray_Type, &scratch))
        return NULL;
    s.goal = goal;
    if (parse_levels(&s, levels, b + OF_A_SWEEP)) {
        if ((size_t)path >= n_paths || (size_t)goal > POSTERIORS || !s.n_levels || !describe(&s, b))
            PyErr_SetString(PyExc_ValueError, "The arrays do not describe a sweep.");
        else if (allocate(&s, scratch)) {
            Py_BEGIN_ALLOW_THREADS
            is_done = paths[path].sweep(&s, &log_likelihood);
            Py_END_ALLOW_THREADS
        }
    }
    for (size_t i = 0; i < OF_A_SWEEP + s.n_levels * OF_A_LEVEL; i++) PyBuffer_Release(b + i);
    return PyErr_Occurred() ? NULL : is_done ? PyFloat_FromDouble(log_likelihood) : Py_NewRef(Py_None);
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
