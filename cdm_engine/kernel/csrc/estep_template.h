/* The sweep, written once. paths.c includes it per instruction set, defining NAME(x), TARGET,
 * LANES and SUM(vector). States are taken one tile at a time, so that the tables stay in cache. */

#define MAX_VECTORS 4
#define EACH _Pragma("GCC unroll 4") for (int v = 0; v < tile.size; v++)
#define INLINE static inline __attribute__((always_inline)) TARGET
#define Vector NAME(Vector)
#define Integers NAME(Integers)

typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8)));
typedef int64_t Integers __attribute__((vector_size(8 * LANES)));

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

/* One visit to every node of a level, for one tile. `how`, the tile's size and often `n_factors` are constants. */
INLINE void NAME(visit)(const Sweep *s, const Level *l, Tile tile, size_t n_factors, Visit how) {
    const Messages parents = l->parents, nodes = l->nodes;
    const size_t n_parents = l->n_parents, below = tile.first % tile.stride * l->n_nodes;
    const Vector *restrict table = s->tables;
    Vector *restrict counts = (Vector *)s->tables + l->n_entries * tile.size;
    const uint32_t *factors = l->factors, *child_ends = l->child_ends;
    const double *weights = s->weights;
    const bool has_squares = s->has_squares;

    for (size_t parent = 0, node = 0; parent < n_parents; parent++) {
#define OF_PARENT(message) ((Vector *)parents.message)[COLUMN(tile, v) * n_parents + parent]
#define OF_NODE(message) ((Vector *)nodes.message)[below + node]
        Vector forward[MAX_VECTORS], own[MAX_VECTORS], backward[MAX_VECTORS] = {0}, squares[MAX_VECTORS] = {0};
        EACH forward[v] = OF_PARENT(forward);
        for (size_t end = child_ends[parent]; node < end; node++, factors += n_factors) {
            EACH own[v] = (table + (size_t)factors[0] * tile.size)[v];
            for (size_t i = 1; i < n_factors; i++) EACH own[v] *= (table + (size_t)factors[i] * tile.size)[v];
            if (how.goal == MARGINALS) {
                Vector sum = forward[0] * own[0];
                EACH if (v) sum += forward[v] * own[v];
                if (how.is_last) nodes.forward[node] += SUM(sum);
                else OF_NODE(forward) += sum;
                continue;
            }
            EACH own[v] *= how.is_last ? nodes.backward[node] - (Vector){0} : OF_NODE(backward);
            if (how.goal == POSTERIORS) {
                EACH ((Vector *)(s->posterior + node * l->width))[COLUMN(tile, v)] += forward[v] * own[v];
                continue;
            }
            Vector students[MAX_VECTORS];
            EACH {
                Vector weighted = how.is_last ? own[v] * weights[node] : own[v];
                backward[v] += weighted, students[v] = forward[v] * weighted;
            }
            if (has_squares) EACH
                squares[v] += students[v] * (how.is_last ? forward[v] * own[v] : students[v] * OF_NODE(purity));
            for (size_t i = 0; i < n_factors; i++) EACH (counts + (size_t)factors[i] * tile.size)[v] += students[v];
        }
        if (how.goal == COUNTS) EACH {
            Vector students = forward[v] * backward[v];
            OF_PARENT(backward) = backward[v];
            if (has_squares) OF_PARENT(purity) = squares[v] / (students * students + NEGLIGIBLE);
        }
#undef OF_PARENT
#undef OF_NODE
    }
}

/* Visits a level once per tile: `size` columns, all of which fall into the same column below. */
INLINE void NAME(cover)(const Sweep *s, const Level *l, int size, Visit how) {
    size_t columns = l->width / LANES, stride = how.is_last ? 1 : l->width_below / LANES;
    for (size_t column = 0; column < stride; column++) {
        size_t bytes = l->n_nodes * (how.is_last ? sizeof(double) : sizeof(Vector));
        if (how.goal == MARGINALS) memset((char *)l->nodes.forward + column * bytes, 0, bytes);
        for (Tile tile = {column, stride, size}; tile.first < columns; tile.first += size * stride) {
            Vector *table = s->tables, *counts = table + l->n_entries * size;
            bool is_tabulated = how.is_last && how.goal != MARGINALS && columns == (size_t)size; /* just now */
            if (!is_tabulated) NAME(tabulate)(s, l, tile, table), NAME(mix)(l, tile, table, NULL);
            if (how.goal == COUNTS) memset(counts, 0, l->n_entries * size * sizeof *counts);
            if (l->n_factors == 1) NAME(visit)(s, l, tile, 1, how);
            else if (l->n_factors == 2) NAME(visit)(s, l, tile, 2, how);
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
INLINE bool NAME(sweep_tree)(const Sweep *s) {
    const Level *last = s->levels + s->n_levels - 1, *l = s->levels;
    double *marginal = last->nodes.forward;
    int underflows = 0;
    for (; l < last; l++) NAME(pass)(s, l, (Visit){MARGINALS, false});
    NAME(pass)(s, last, (Visit){MARGINALS, true});
    for (size_t row = 0; row < last->n_nodes; row++) underflows |= marginal[row] < SMALLEST_MARGINAL;
    if (underflows) return false;
    for (size_t row = 0; row < last->n_nodes; row++) marginal[row] = 1 / marginal[row];
    if (s->goal == POSTERIORS) NAME(pass)(s, last, (Visit){POSTERIORS, true});
    if (s->goal == COUNTS) {
        NAME(pass)(s, last, (Visit){COUNTS, true});
        while (l-- > s->levels) NAME(pass)(s, l, (Visit){COUNTS, false});
        for (size_t state = 0; state < s->levels->width; state++) { /* from the root's messages, in place */
            double students = s->students[state] *= s->prior[state];
            if (s->has_squares) s->squares[state] *= students * students;
        }
    }
    for (size_t row = 0, n = last->n_nodes; row < n; row++) marginal[row] = -logarithm(marginal[row]);
    return true;
}

/* A long test's level, for one tile. It multiplies the rows' joint likelihoods, or counts their posteriors.
 * Every product moves its power of two into an integer, which cannot underflow. */
INLINE void NAME(visit_long)(const Sweep *s, const Level *l, Tile tile, Goal goal) {
    Vector *table = s->tables, *counts = table + l->n_entries * tile.size;
    const uint32_t *factors = l->factors;
    if (goal == MARGINALS || l->n_mixed) NAME(tabulate)(s, l, tile, table), NAME(mix)(l, tile, table, NULL);
    if (goal == COUNTS) memset(counts, 0, l->n_entries * tile.size * sizeof *counts);
    for (size_t row = 0, n = l->n_factors; row < l->n_nodes; row++, factors += n) {
        Vector *joints = (Vector *)(s->joints + row * l->width) + tile.first, joint[MAX_VECTORS];
        Integers *exponents = (Integers *)(s->exponents + row * l->width) + tile.first, exponent[MAX_VECTORS];
        EACH joint[v] = joints[v], exponent[v] = exponents[v];
        for (size_t i = 0; goal == COUNTS && i < n; i++) EACH (counts + (size_t)factors[i] * tile.size)[v] += joint[v];
        for (size_t i = 0; goal == MARGINALS && i < n; i++) EACH {
            Vector product = joint[v] * (table + (size_t)factors[i] * tile.size)[v];
            exponent[v] += ((Integers)product >> 52) - 1023 + ((Integers)(product == 0.0) & LOWEST_EXPONENT);
            joint[v] = (Vector)(((Integers)product & ((1LL << 52) - 1)) | 1023LL << 52);
        }
        if (goal == MARGINALS) EACH joints[v] = joint[v], exponents[v] = exponent[v];
    }
    if (goal == COUNTS) NAME(mix)(l, tile, table, counts), NAME(fold)(s, l, tile, counts);
}

INLINE void NAME(pass_long)(const Sweep *s, Goal goal) {
    for (const Level *l = s->levels; l < s->levels + s->n_levels; l++) {
        size_t column = 0, columns = l->width / LANES;
        for (; column + 4 <= columns; column += 4) NAME(visit_long)(s, l, (Tile){column, 1, 4}, goal);
        for (; column < columns; column++) NAME(visit_long)(s, l, (Tile){column, 1, 1}, goal);
    }
}

/* Turns a row's joint likelihoods into its posterior, and returns the logarithm of their sum. */
INLINE double NAME(normalise)(double *joint, const int64_t *exponents, size_t width) {
    int64_t largest = INT64_MIN;
    Vector sum = {0};
    for (size_t state = 0; state < width; state++) largest = exponents[state] > largest ? exponents[state] : largest;
    for (size_t column = 0; column < width / LANES; column++) {
        Integers below = ((const Integers *)exponents)[column] - largest;
        sum += ((Vector *)joint)[column] *= (Vector)(((below + 1023) & (below > LEAST_EXPONENT)) << 52);
    }
    double total = SUM(sum);
    for (size_t state = 0; state < width; state++) joint[state] *= 1 / total;
    return largest * M_LN2 + logarithm(total);
}

/* Every level has all the states and all the rows. Levels only keep the tables small enough for the cache. */
static TARGET void NAME(sweep_long)(const Sweep *s) {
    const Level *last = s->levels + s->n_levels - 1;
    const size_t width = last->width, bytes = width * sizeof(double);
    for (size_t row = 0; row < last->n_nodes; row++) memcpy(s->joints + row * width, s->prior, bytes);
    memset(s->exponents, 0, last->n_nodes * bytes), memset(s->students, 0, (1 + s->has_squares) * bytes);
    NAME(pass_long)(s, MARGINALS);
    for (size_t row = 0; row < last->n_nodes; row++) {
        double *joint = s->joints + row * width, weight = s->weights[row];
        s->by_row[row] = NAME(normalise)(joint, s->exponents + row * width, width);
        for (size_t state = 0; s->goal == POSTERIORS && state < width; state++)
            s->posterior[row * width + state] += joint[state];
        for (size_t state = 0; s->goal == COUNTS && state < width; state++) {
            if (s->has_squares) s->squares[state] += joint[state] * weight * joint[state];
            s->students[state] += joint[state] *= weight;
        }
    }
    if (s->goal == COUNTS) NAME(pass_long)(s, COUNTS);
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
    if (s->is_long) NAME(sweep_long)(s);
    else if (!NAME(sweep_tree)(s)) return false;
    *log_likelihood = NAME(dot)(s->by_row, s->weights, last->n_nodes);
    return true;
}

#undef NAME
#undef TARGET
#undef LANES
#undef SUM
