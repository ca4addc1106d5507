/* The sweep, written once. paths.c includes it per instruction set, defining NAME(x), TARGET,
 * LANES and SUM(vector). States are taken one tile at a time, so that the tables stay in cache. */

#define VECTORS 4
#define WIDTH (VECTORS * LANES)
#define EACH _Pragma("GCC unroll 4") for (int v = 0; v < VECTORS; v++)
#define INLINE static inline __attribute__((always_inline)) TARGET
#define Vector NAME(Vector)
#define Integers NAME(Integers)
#define Tile NAME(Tile)
#define Product NAME(Product)

typedef double Vector __attribute__((vector_size(8 * LANES)));
typedef int64_t Integers __attribute__((vector_size(8 * LANES)));
typedef struct { Vector at[VECTORS]; } Tile;
typedef struct { Vector at[VECTORS]; Integers exponent[VECTORS]; } Product;

static inline size_t NAME(tile_bytes)(const Sweep *s, size_t first) {
    return sizeof(double) * (s->n_states - first < WIDTH ? s->n_states - first : WIDTH);
}

INLINE Tile NAME(load)(const Sweep *s, const double *matrix, size_t row, size_t first) {
    const double *from = matrix + row * s->n_states + first;
    Tile tile = {0};
    if (first + WIDTH <= s->n_states) memcpy(&tile, from, sizeof tile);
    else memcpy(&tile, from, NAME(tile_bytes)(s, first));
    return tile;
}

INLINE void NAME(store)(const Sweep *s, double *matrix, size_t row, size_t first, Tile tile) {
    double *to = matrix + row * s->n_states + first;
    if (first + WIDTH <= s->n_states) memcpy(to, &tile, sizeof tile);
    else memcpy(to, &tile, NAME(tile_bytes)(s, first));
}

/* Each item multiplies its block's table: a part per category, and perhaps one for missing. */
static TARGET void NAME(tabulate)(const Sweep *s, size_t first, Tile *table) {
    for (size_t block = 0, item = 0, row = 0; block < s->n_blocks; block++) {
        size_t size = 1;
        EACH table[0].at[v] = (Vector){0} + 1.0;
        for (; item < s->block_ends[block]; row += s->categories[item], size *= s->radix[item++]) {
            size_t n = s->categories[item];
            if (s->radix[item] > n) memcpy(table + n * size, table, size * sizeof *table);
            while (n--) { /* the first part is the source of all, so it is written last */
                Tile chance = NAME(load)(s, s->chances, row + n, first);
                for (size_t e = 0; e < size; e++)
                    EACH table[n * size + e].at[v] = table[e].at[v] * chance.at[v];
            }
        }
        table += size;
    }
}

/* The reverse of tabulate: sums posterior weight per answer pattern into counts per category. */
static TARGET void NAME(fold)(const Sweep *s, size_t first, Tile *weight) {
    for (size_t block = 0, start = 0, end_row = 0; block < s->n_blocks; start = s->block_ends[block++]) {
        size_t entries = 1;
        for (size_t item = start; item < s->block_ends[block]; end_row += s->categories[item++])
            entries *= s->radix[item];
        for (size_t item = s->block_ends[block], size = entries, row = end_row; item-- > start;) {
            size /= s->radix[item];
            row -= s->categories[item];
            for (size_t n = 0; n < s->radix[item]; n++) {
                Tile count = {0};
                for (size_t e = 0; e < size; e++) EACH {
                    count.at[v] += weight[n * size + e].at[v];
                    if (n) weight[e].at[v] += weight[n * size + e].at[v];
                }
                if (n < s->categories[item]) NAME(store)(s, s->counts, row + n, first, count);
            }
        }
        weight += entries;
    }
}

/* On long tests every factor moves its power of two into an integer, which cannot underflow. */
INLINE Product NAME(multiply)(Product p, const Tile *table, const uint32_t *entries, size_t n, bool is_long) {
    for (size_t i = 0; i < n; i++) EACH {
        p.at[v] *= table[entries[i]].at[v];
        if (is_long) {
            Integers bits = (Integers)p.at[v], is_zero = (Integers)(p.at[v] == 0.0);
            p.exponent[v] += (bits >> 52) - 1023 + (is_zero & LOWEST_EXPONENT);
            p.at[v] = (Vector)((bits & ((1LL << 52) - 1)) | 1023LL << 52);
        }
    }
    return p;
}

INLINE Product NAME(rescale)(Product p, double exponent) {
    EACH {
        Integers biased = p.exponent[v] - (int64_t)exponent + 1023;
        p.at[v] *= (Vector)((biased & (Integers)(biased > 0)) << 52);
    }
    return p;
}

/* One visit to every row for one tile of states. `goal` and `is_long` are constants at each call. */
INLINE void NAME(visit)(const Sweep *s, size_t first, Goal goal, bool is_long) {
    Tile *restrict table = s->scratch, *restrict weight = table + s->n_entries;
    double *restrict marginal = s->marginal, *restrict exponent = marginal + s->n_rows;
    const size_t head_width = s->head_width, tail_width = s->tail_width;
    Tile shares = NAME(load)(s, s->prior, 0, first), total = {0}, squares = {0};
    Product prior = {0};
    EACH prior.at[v] = shares.at[v];
    NAME(tabulate)(s, first, table);
    if (goal == COUNTS) memset(weight, 0, s->n_entries * sizeof *weight);

    for (size_t run = 0, row = 0; run < s->n_runs; run++) {
        const uint32_t *heads = s->heads + run * head_width;
        Product head = NAME(multiply)(prior, table, heads, head_width, is_long);
        Tile in_run = {0};
        for (size_t end = s->run_ends[run]; row < end; row++) {
            const uint32_t *tails = s->tails + row * tail_width;
            Product joint = NAME(multiply)(head, table, tails, tail_width, is_long);
            if (goal == EXPONENTS) {
                EACH for (int lane = 0; lane < LANES; lane++)
                    if (joint.exponent[v][lane] > exponent[row]) exponent[row] = joint.exponent[v][lane];
                continue;
            }
            if (is_long) joint = NAME(rescale)(joint, exponent[row]);
            if (goal == MARGINALS) {
                marginal[row] += SUM((joint.at[0] + joint.at[1]) + (joint.at[2] + joint.at[3]));
                continue;
            }
            Tile posterior, weighted; /* `marginal` holds reciprocals by now */
            EACH posterior.at[v] = joint.at[v] * marginal[row];
            if (goal == POSTERIORS) {
                NAME(store)(s, s->posterior, row, first, posterior);
                continue;
            }
            EACH {
                weighted.at[v] = posterior.at[v] * s->weights[row];
                in_run.at[v] += weighted.at[v];
                squares.at[v] += weighted.at[v] * posterior.at[v];
            }
            for (size_t i = 0; i < tail_width; i++) EACH weight[tails[i]].at[v] += weighted.at[v];
        }
        if (goal != COUNTS) continue;
        for (size_t i = 0; i < head_width; i++) EACH weight[heads[i]].at[v] += in_run.at[v];
        EACH total.at[v] += in_run.at[v];
    }
    if (goal != COUNTS) return;
    NAME(fold)(s, first, weight);
    NAME(store)(s, s->counts, s->n_categories, first, total);
    NAME(store)(s, s->counts, s->n_categories + 1, first, squares);
}

INLINE void NAME(pass)(const Sweep *s, Goal goal, bool is_long) {
    for (size_t first = 0; first < s->n_states; first += WIDTH) NAME(visit)(s, first, goal, is_long);
}

/* Returns false, with no counts, where a row underflows and the sweep must be repeated as long. */
INLINE bool NAME(attempt)(const Sweep *s, bool is_long) {
    double *marginal = s->marginal, *exponent = marginal + s->n_rows;
    int underflows = 0;
    for (size_t row = 0; row < s->n_rows; row++) marginal[row] = 0, exponent[row] = is_long ? -0x1p62 : 0;
    if (is_long) NAME(pass)(s, EXPONENTS, true);
    NAME(pass)(s, MARGINALS, is_long);
    for (size_t row = 0; row < s->n_rows; row++) underflows |= marginal[row] < SMALLEST_MARGINAL;
    if (underflows && !is_long) return false;
    for (size_t row = 0; row < s->n_rows; row++) marginal[row] = 1 / marginal[row];
    if (s->counts) NAME(pass)(s, COUNTS, is_long);
    else NAME(pass)(s, POSTERIORS, is_long);
    return true;
}

static TARGET void NAME(sweep)(const Sweep *s) {
    if (!NAME(attempt)(s, false)) NAME(attempt)(s, true);
}

#undef NAME
#undef TARGET
#undef LANES
#undef SUM
