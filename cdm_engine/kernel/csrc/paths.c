/* Compiles the sweep once per instruction set, and lists those that this processor has. */
#include <math.h>
#include <string.h>

#include "estep.h"

#define SMALLEST_MARGINAL 1e-280       /* above it, terms lost to underflow are beyond double precision */
#define NEGLIGIBLE 1e-300              /* beside such a marginal; it keeps a reciprocal finite */
#define LOWEST_EXPONENT (-(1LL << 40)) /* stands for a likelihood of zero */

/* A column is one vector of states, and a tile a few evenly spaced columns. */
typedef struct { size_t first, stride; int size; } Tile;
#define COLUMN(tile, v) (tile.first + (v) * tile.stride)

typedef struct { Goal goal; bool is_last, is_long; } Visit;

#define NAME(x) portable_##x
#define TARGET
#define LANES 2
#define SUM(x) ((x)[0] + (x)[1])
#include "estep_template.h"

#ifdef __x86_64__
#include <immintrin.h>

#define NAME(x) avx2_##x
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define SUM(x) (((x)[0] + (x)[2]) + ((x)[1] + (x)[3]))
#include "estep_template.h"

#define NAME(x) avx512_##x
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define LANES 8
#define SUM(x) _mm512_reduce_add_pd(x)
#include "estep_template.h"
#endif

size_t supported_paths(Path *paths) {
    size_t n = 0;
    paths[n++] = (Path){"portable", portable_sweep};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        paths[n++] = (Path){"avx2", avx2_sweep};
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        paths[n++] = (Path){"avx512", avx512_sweep};
#endif
    return n;
}
