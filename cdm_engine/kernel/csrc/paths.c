/* Compiles the sweep once per instruction set, and lists those that this processor has. */
#include <math.h>
#include <string.h>

#include "estep.h"

#define SMALLEST_MARGINAL 1e-280       /* above it, terms lost to underflow are beyond double precision */
#define NEGLIGIBLE 1e-300              /* beside such a marginal; it keeps a reciprocal finite */
#define LOWEST_EXPONENT (-(1LL << 40)) /* stands for a likelihood of zero */
#define LEAST_EXPONENT (-500)          /* of a long test's posterior: the square of a smaller one is subnormal */

/* A column is one vector of states, and a tile a few evenly spaced columns. */
typedef struct { size_t first, stride; int size; } Tile;
#define COLUMN(tile, v) (tile.first + (v) * tile.stride)

typedef struct { Goal goal; bool is_last; } Visit;

/* Of a normal number, to within rounding, in a form that compilers vectorise and libm's is not.
 * With x = 2^e m and m within a factor √2 of 1, log m = 2 atanh s for s = (m - 1) / (m + 1), by its series. */
static inline __attribute__((always_inline)) double logarithm(double x) {
    union { double value; uint64_t bits; } m = {x}, e, least = {M_SQRT1_2};
    uint64_t biased = (m.bits - least.bits + (1023ULL << 52)) >> 52;
    m.bits -= (biased - 1023) << 52;
    e.bits = biased | 1075ULL << 52; /* 2^52 + biased */
    double s = (m.value - 1) / (m.value + 1), series = 0 * x; /* keeps a NaN */
    _Pragma("GCC unroll 10") for (int odd = 19; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
    return (e.value - (0x1p52 + 1023)) * M_LN2 + 2 * s * series;
}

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
