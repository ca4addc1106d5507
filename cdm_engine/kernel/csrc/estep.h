/* One sweep over response rows: each row's marginal likelihood, then expected counts or posteriors.
 *
 * Items are cut into blocks, and every answer pattern of every block has an entry in one table of
 * likelihoods, so a row's joint likelihood is a product of a few entries. Rows come in runs that
 * share their first entries (the head) and differ in the rest (the tail). kernel/layout.py
 * arranges them. */
#ifndef COGPATH_ESTEP_H
#define COGPATH_ESTEP_H

#include <stddef.h>
#include <stdint.h>

#define MAX_TILE_BYTES 256 /* one table entry: the likelihoods of one tile of states */

typedef struct {
    size_t n_items, n_categories, n_states, n_blocks, n_entries, n_runs, n_rows, head_width, tail_width;
    const uint32_t *categories; /* (items,) how many each has; n_categories is their sum */
    const uint32_t *radix;      /* (items,) the same, or one more where an answer may be missing */
    const uint32_t *block_ends; /* (blocks,) in items */
    const uint32_t *run_ends;   /* (runs,) in rows */
    const uint32_t *heads;      /* (runs, head_width) table entries */
    const uint32_t *tails;      /* (rows, tail_width) table entries */
    const double *weights;      /* (rows,) */
    const double *chances;      /* (categories, states) the probability of each, item by item */
    const double *prior;        /* (states,) */
    double *marginal;           /* out (2, rows): the likelihood is 2^marginal[1] / marginal[0] */
    double *counts;             /* out (categories + 2, states): the weight in each category, then
                                   the weighted sums of posteriors and of their squares; or NULL */
    double *posterior;          /* out (rows, states), where counts is NULL */
    void *scratch;              /* 2 * n_entries tiles, aligned to 64 bytes */
} Sweep;

typedef struct {
    const char *name;
    void (*sweep)(const Sweep *);
} Path;

/* Fills `paths` with what this processor can run, slowest first, and returns their number. */
#define MAX_PATHS 3
size_t supported_paths(Path *paths);

#endif
