/* One sweep over response rows: each row's marginal likelihood, then expected counts or posteriors.
 *
 * Items are cut into blocks, and every answer pattern of a block has an entry in a table of likelihoods.
 * Blocks are grouped into levels, and the rows form a tree: a node stands for the rows that answer alike
 * down to its level. Its likelihood is its parent's times its own entries.
 *
 * An attribute that no later item requires is summed out on the way down (variable elimination), so the
 * levels with most nodes have fewest states. State s falls into state s % width of a narrower level.
 * On the way up each node shares its students among the states that it summed, as in the forward-backward
 * algorithm.
 *
 * A passage's effect is summed out in the table. Its blocks are tabulated once for each value of the effect,
 * and each answer pattern to the passage gets a further entry: the weighted mean of its blocks' products.
 * Its steps' counts are those that would leave the same residuals with no effect.
 * kernel/layout.py arranges the rows. */
#ifndef COGPATH_ESTEP_H
#define COGPATH_ESTEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OCTET 8            /* states; every width is a multiple of it */
#define MAX_TILE_BYTES 256 /* one table entry: the likelihoods of one tile of states */
#define MAX_LEVELS 64

typedef enum { MARGINALS, COUNTS, POSTERIORS } Goal;

/* Per node and state, stored one vector of states at a time. For the rows, one number each. */
typedef struct {
    double *forward;  /* the likelihood of the answers so far, with the prior */
    double *backward; /* the expected students, over that. It takes the place of `forward` */
    double *purity;   /* the weighted sum of squared posteriors, over the expected students' square */
} Messages;

typedef struct {
    size_t width, width_below; /* in states; 0 below the rows */
    size_t n_items, n_blocks, n_entries, n_parents, n_nodes, n_factors;
    const uint32_t *steps;      /* (items,) how many each has */
    const uint32_t *radix;      /* (items,) steps + 1, or one more where an answer may be missing */
    const uint32_t *block_ends; /* (blocks,) in items */
    const uint32_t *child_ends; /* (parents,) in nodes */
    const uint32_t *factors;    /* (nodes, n_factors) table entries */
    const uint32_t *octets;     /* (steps, width / OCTET) rows of `success` */
    size_t first_step;          /* its place in `odds` and `residuals` */
    size_t n_mixed, n_parts;    /* the last entries, which are passages' patterns; and the blocks of each */
    size_t n_effects, copy;     /* the values of an effect; and the entries from one's blocks to the next's */
    const uint32_t *parts;      /* (mixed, parts) table entries, at the first value */
    const double *weights;      /* (effects,) */
    Messages parents, nodes;
} Level;

typedef struct {
    Goal goal;
    int is_long; /* slower, and with no tree, but safe from underflow */
    size_t n_levels;
    Level levels[MAX_LEVELS]; /* the first one's parent is the prior, and the last one's nodes are the rows */
    bool has_squares; /* they take a third of the time where the messages are many */
    const double *prior, *weights; /* (states,) and (rows,) */
    double *by_row;           /* (rows,) log-likelihoods */
    double *students;         /* for COUNTS: (states,) the weighted sum of posteriors, */
    double *squares;          /* and after it, if has_squares, that of their squares */
    const double *success;    /* (octets, OCTET) the chance of passing a step once it is reached */
    const double *odds;       /* (steps of all levels,) a factor on those odds: 1, but for a passage's effect */
    double *joints;           /* (rows, states) if is_long: likelihoods with the prior, */
    int64_t *exponents;       /* and the power of two that each is counted in */
    double *failed, *passed;  /* for COUNTS, added to; shaped as `success` */
    double *residuals;        /* likewise, shaped as `odds`: where those are not 1, passes less those expected */
    double *posterior;        /* for POSTERIORS, added to: (rows, states) */
    void *tables;             /* 2 * n_entries tiles of any level */
} Sweep;

typedef struct {
    const char *name;
    bool (*sweep)(const Sweep *, double *log_likelihood); /* false if a row underflows */
} Path;

/* Fills `paths` with what this processor can run, slowest first, and returns their number. */
#define MAX_PATHS 3
size_t supported_paths(Path *paths);

#endif
