/* The sweep, written once. paths.c includes it per instruction set, defining NAME(x), TARGET,
 * LANES and SUM(vector). States are taken one tile at a time, so that the tables stay in cache. */

#define MAX_VECTORS 4
#define EACH _Pragma("GCC unroll 4") for (int v = 0; v < tile.size; v++)
#define INLINE static inline __attribute__((always_inline)) TARGET
#define Vector NAME(Vector)
#define Integers NAME(Integers)
#define Product NAME(Product)

typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8)));
typedef int64_t Integers __attribute__((vector_size(8 * LANES)));
typedef struct { Vector at[MAX_VECTORS]; Integers exponent[MAX_VECTORS]; } Product;

/* Where a step's states of one column stand in `success`, `failed` and `passed`, counted in vectors. */
INLINE size_t NAME(slot)(const Level *l, size_t step, size_t column) {
    const size_t per_octet = OCTET / LANES;
    return l->octets[step * (l->width / OCTET) + column / per_octet] * per_octet + column % per_octet;
}

INLINE Vector NAME(tilted)(Vector chance, double odds) { return chance * odds / (1 - chance + chance * odds); }

/* Each item splits its block's table into a part per category: each step moves those who pass it up one. */
INLINE void NAME(tabulate)(const Sweep *s, const Level *l, Tile tile, Vector *table) {
    for (size_t block = 0, item = 0, step = 0; block < l->n_blocks; block++) {
        size_t size = tile.size;
        EACH table[v] = (Vector){0} + 1.0;
        for (; item < l->block_ends[block]; size *= l->radix[item++]) {
            size_t n = l->steps[item];
            if (l->radix[item] > n + 1) /* missing */
                for (size_t e = 0; e < size; e += tile.size) EACH table[(n + 1) * size + e + v] = table[e + v];
            for (Vector *part = table; n--; part += size, step++) {
                Vector chance[MAX_VECTORS];
                EACH chance[v] = ((const Vector *)s->success)[NAME(slot)(l, step, COLUMN(tile, v))];
                double odds = s->odds[l->first_step + step];
                if (odds != 1) EACH chance[v] = NAME(tilted)(chance[v], odds);
                for (size_t e = 0; e < size; e += tile.size) EACH {
                    Vector reached = part[e + v];
                    part[e + v] = reached * (1 - chance[v]), part[size + e + v] = reached * chance[v];
                }
            }
        }
        table += size;
    }
}

/* The reverse of tabulate: sums the students per answer pattern into those who failed and passed each step. */
INLINE void NAME(fold)(const Sweep *s, const Level *l, Tile tile, Vector *table) {
    for (size_t block = 0, start = 0, end_step = 0; block < l->n_blocks; start = l->block_ends[block++]) {
        size_t whole = tile.size;
        for (size_t item = start; item < l->block_ends[block]; end_step += l->steps[item++]) whole *= l->radix[item];
        for (size_t item = l->block_ends[block], size = whole, step = end_step; item-- > start;) {
            size_t n = l->steps[item];
            size /= l->radix[item];
            for (Vector *part = table + n * size; part > table; part -= size) {
                Vector failed[MAX_VECTORS] = {0}, passed[MAX_VECTORS] = {0}, *below = part - size;
                for (size_t e = 0; e < size; e += tile.size) EACH {
                    failed[v] += below[e + v], passed[v] += part[e + v];
                    below[e + v] += part[e + v];
                }
                double odds = s->odds[l->first_step + --step];
                Vector residuals = {0};
                EACH {
                    size_t slot = NAME(slot)(l, step, COLUMN(tile, v));
                    if (odds != 1) {
                        Vector chance = ((const Vector *)s->success)[slot], reached = failed[v] + passed[v];
                        Vector residual = passed[v] - reached * NAME(tilted)(chance, odds);
                        passed[v] = reached * chance + residual, failed[v] = reached - passed[v], residuals += residual;
                    }
                    ((Vector *)s->failed)[slot] += failed[v], ((Vector *)s->passed)[slot] += passed[v];
                }
                if (odds != 1) s->residuals[l->first_step + step] += SUM(residuals);
            }
            if (l->radix[item] > n + 1)
                for (size_t e = 0; e < size; e++) table[e] += table[(n + 1) * size + e];
        }
        table += whole;
    }
}

/* Fills the entries of the passages' patterns. With `counts`, shares their students among their blocks instead. */
INLINE void NAME(mix)(const Level *l, Tile tile, Vector *table, Vector *counts) {
    const uint32_t *parts = l->parts;
    for (size_t entry = l->n_entries - l->n_mixed; entry < l->n_entries; entry++, parts += l->n_parts) {
        Vector sum[MAX_VECTORS] = {0}, ratio[MAX_VECTORS], *mean = table + entry * tile.size;
        if (counts) EACH ratio[v] = counts[entry * tile.size + v] / (mean[v] + NEGLIGIBLE);
        for (size_t effect = 0; effect < l->n_effects; effect++) {
            Vector product[MAX_VECTORS];
            EACH product[v] = (Vector){0} + l->weights[effect];
            for (size_t i = 0; i < l->n_parts; i++) EACH product[v] *= table[(parts[i] + effect * l->copy) * tile.size + v];
            EACH sum[v] += product[v];
            for (size_t i = 0; counts && i < l->n_parts; i++)
                EACH counts[(parts[i] + effect * l->copy) * tile.size + v] += product[v] * ratio[v];
        }
        if (!counts) EACH mean[v] = sum[v];
    }
}

/* On long tests every factor moves its power of two into an integer, which cannot underflow. */
INLINE Product NAME(multiply)(Product p, Tile tile, const Vector *table, const uint32_t *factors, size_t n,
                              bool is_long) {
    for (size_t i = 0; i < n; i++) EACH {
        p.at[v] *= (table + (size_t)factors[i] * tile.size)[v];
        if (is_long) {
            Integers bits = (Integers)p.at[v], is_zero = (Integers)(p.at[v] == 0.0);
            p.exponent[v] += (bits >> 52) - 1023 + (is_zero & LOWEST_EXPONENT);
            p.at[v] = (Vector)((bits & ((1LL << 52) - 1)) | 1023LL << 52);
        }
    }
    return p;
}

/* A row's exponent is the largest so far, and its running sum is kept in those units. */
INLINE void NAME(raise_exponent)(Product p, Tile tile, double *exponent, double *sum) {
    double largest = *exponent;
    EACH for (int lane = 0; lane < LANES; lane++)
        if (p.exponent[v][lane] > largest) largest = p.exponent[v][lane];
    *sum = largest - *exponent < 1000 ? ldexp(*sum, *exponent - largest) : 0;
    *exponent = largest;
}

INLINE Product NAME(rescale)(Product p, Tile tile, double exponent) {
    EACH {
        Integers biased = p.exponent[v] - (int64_t)exponent + 1023;
        p.at[v] *= (Vector)((biased & (Integers)(biased > 0)) << 52);
    }
    return p;
}

/* One visit to every node of a level, for one tile. `how`, the tile's size and often `n_factors` are constants. */
INLINE void NAME(visit)(const Sweep *s, const Level *l, Tile tile, size_t n_factors, Visit how) {
    const Messages parents = l->parents, nodes = l->nodes;
    const size_t n_parents = l->n_parents, below = tile.first % tile.stride * l->n_nodes;
    const Vector *restrict table = s->tables;
    Vector *restrict counts = (Vector *)s->tables + l->n_entries * tile.size;
    const uint32_t *factors = l->factors, *child_ends = l->child_ends;

    for (size_t parent = 0, node = 0; parent < n_parents; parent++) {
        Product above = {0};
        Vector students[MAX_VECTORS] = {0}, squares[MAX_VECTORS] = {0};
        EACH above.at[v] = ((Vector *)parents.likelihood)[COLUMN(tile, v) * n_parents + parent];
        for (size_t end = child_ends[parent]; node < end; node++, factors += n_factors) {
            Product joint = NAME(multiply)(above, tile, table, factors, n_factors, how.is_long);
            if (how.is_long && how.goal == MARGINALS)
                NAME(raise_exponent)(joint, tile, s->exponents + node, nodes.likelihood + node);
            if (how.is_long) joint = NAME(rescale)(joint, tile, s->exponents[node]);
            if (how.goal == MARGINALS) {
                Vector sum = joint.at[0];
                EACH if (v) sum += joint.at[v];
                if (how.is_last) nodes.likelihood[node] += SUM(sum);
                else ((Vector *)nodes.likelihood)[below + node] += sum;
                continue;
            }
#define READ(message) (how.is_last ? message[node] - (Vector){0} : ((Vector *)message)[below + node])
            Vector scale = READ(nodes.likelihood), own = READ(nodes.students);
            Vector own_squares = how.is_last ? own : READ(nodes.squares);
#undef READ
            if (!how.is_last) scale = 1 / (scale + NEGLIGIBLE);
            EACH joint.at[v] *= scale; /* each state's part in the sum that it went into */
            if (how.goal == POSTERIORS) {
                EACH ((Vector *)(s->posterior + node * l->width))[COLUMN(tile, v)] += joint.at[v];
                continue;
            }
            EACH {
                squares[v] += joint.at[v] * own_squares * joint.at[v];
                students[v] += joint.at[v] *= own;
            }
            for (size_t i = 0; i < n_factors; i++) {
                Vector *count = counts + (size_t)factors[i] * tile.size;
                EACH count[v] += joint.at[v];
            }
        }
        if (how.goal == COUNTS) EACH {
            ((Vector *)parents.students)[COLUMN(tile, v) * n_parents + parent] = students[v];
            ((Vector *)parents.squares)[COLUMN(tile, v) * n_parents + parent] = squares[v];
        }
    }
}

/* Visits a level once per tile: `size` columns, all of which fall into the same column below. */
INLINE void NAME(cover)(const Sweep *s, const Level *l, int size, Visit how) {
    size_t columns = l->width / LANES, stride = how.is_last ? 1 : l->width_below / LANES;
    for (size_t column = 0; column < stride; column++) {
        size_t bytes = l->n_nodes * (how.is_last ? sizeof(double) : sizeof(Vector));
        if (how.goal == MARGINALS) memset((char *)l->nodes.likelihood + column * bytes, 0, bytes);
        for (Tile tile = {column, stride, size}; tile.first < columns; tile.first += size * stride) {
            Vector *table = s->tables, *counts = table + l->n_entries * size;
            bool is_tabulated = how.is_last && how.goal != MARGINALS && columns == (size_t)size; /* just now */
            if (!is_tabulated) NAME(tabulate)(s, l, tile, table), NAME(mix)(l, tile, table, NULL);
            if (how.goal == COUNTS) memset(counts, 0, l->n_entries * size * sizeof *counts);
            if (!how.is_long && l->n_factors == 1) NAME(visit)(s, l, tile, 1, how);
            else if (!how.is_long && l->n_factors == 2) NAME(visit)(s, l, tile, 2, how);
            else NAME(visit)(s, l, tile, l->n_factors, how);
            if (how.goal == COUNTS) NAME(mix)(l, tile, table, counts), NAME(fold)(s, l, tile, counts);
        }
    }
}

INLINE void NAME(pass)(const Sweep *s, const Level *l, Visit how) {
    size_t summed = l->width / (how.is_last ? LANES : l->width_below);
    if (summed % 4 == 0) NAME(cover)(s, l, 4, how);
    else if (summed % 2 == 0) NAME(cover)(s, l, 2, how);
    else NAME(cover)(s, l, 1, how);
}

/* Down the tree and up again. Returns false, having added to nothing, where a row underflows. */
INLINE bool NAME(attempt)(const Sweep *s, bool is_long) {
    const Level *last = s->levels + s->n_levels - 1, *l = s->levels;
    double *marginal = last->nodes.likelihood;
    int underflows = 0;
    for (size_t row = 0; is_long && row < last->n_nodes; row++) s->exponents[row] = -0x1p62;
    for (; !is_long && l < last; l++) NAME(pass)(s, l, (Visit){MARGINALS, false, false});
    NAME(pass)(s, last, (Visit){MARGINALS, true, is_long});
    for (size_t row = 0; row < last->n_nodes; row++) underflows |= marginal[row] < SMALLEST_MARGINAL;
    if (underflows && !is_long) return false;
    for (size_t row = 0; row < last->n_nodes; row++) marginal[row] = 1 / marginal[row];
    if (s->goal == POSTERIORS) NAME(pass)(s, last, (Visit){POSTERIORS, true, is_long});
    if (s->goal == COUNTS) {
        NAME(pass)(s, last, (Visit){COUNTS, true, is_long});
        while (!is_long && l-- > s->levels) NAME(pass)(s, l, (Visit){COUNTS, false, false});
    }
    for (size_t row = 0, n = last->n_nodes; row < n; row++)
        marginal[row] = (is_long ? s->exponents[row] * M_LN2 : 0) - logarithm(marginal[row]);
    return true;
}

INLINE double NAME(dot)(const double *first, const double *second, size_t n) {
    Vector sum = {0};
    double rest = 0;
    for (size_t i = 0; i < n / LANES; i++) sum += ((const Vector *)first)[i] * ((const Vector *)second)[i];
    for (size_t i = n - n % LANES; i < n; i++) rest += first[i] * second[i];
    return SUM(sum) + rest;
}

static TARGET bool NAME(sweep)(const Sweep *s, double *log_likelihood) {
    const Level *last = s->levels + s->n_levels - 1;
    if (!(s->is_long ? NAME(attempt)(s, true) : NAME(attempt)(s, false))) return false;
    *log_likelihood = NAME(dot)(last->nodes.likelihood, last->nodes.students, last->n_nodes);
    return true;
}

#undef NAME
#undef TARGET
#undef LANES
#undef SUM
