#pragma once

/* How a table is divided into partitions. hde replicates such a table as one, and needs its partitions only to know
 * which rows leave it with one of them, and to give a destination that is partitioned alike the same ones. */

#include "change/position.h"
#include "change/table.h"

typedef enum PartitionMethod {
        PARTITION_NONE, /* it holds rows itself */
        PARTITION_BY_RANGE,
        PARTITION_BY_LIST,
        PARTITION_BY_HASH,
        N_PARTITION_METHODS,
} PartitionMethod;

/* How a table or a partition divides its rows. */
typedef struct PartitionKey {
        PartitionMethod method;
        uint32_t *columns; /* the ids of the table's columns; 0 for an expression */
        size_t n_columns;
        /* The key in the source's dialect, if it is more than its columns with their usual order. Else NULL. */
        char *expression;
        /* Names the rules by which the values are compared. It is NULL if they may mean something else in another
         * database, as the order of text does in most locales. */
        char *comparison;
        bool is_by_label; /* it is one column of an enum, whose values are equal if their texts are */
} PartitionKey;

/* Which of its parent's rows a partition takes. Values are spelled as their ValueKind says. */
typedef struct PartitionBound {
        bool is_default; /* all rows that no other partition takes */
        /* A range's limits may have fewer values than the key has columns. A limit without values is open. */
        char **low, **high;
        bool excludes_low, includes_high;
        char **values; /* of a list */
        bool takes_null;
        uint32_t modulus, remainder;
} PartitionBound;

/* What a destination is to do about a partition; see ALTER_PARTITIONS. */
typedef enum PartitionFate {
        FATE_NONE,
        FATE_CREATE,
        FATE_RENAME,           /* to `new_name` */
        FATE_DELETE,           /* remove its rows, but leave the table's structure as it is */
        FATE_DROP,             /* remove it with its rows */
        FATE_DETACH,           /* make it a table of its own, with its rows */
        FATE_DETACH_AND_EMPTY, /* the same without its rows, to be filled by its copy as a table */
        N_PARTITION_FATES,
} PartitionFate;

typedef struct Partition {
        uint64_t id;
        size_t parent; /* its index in the tree */
        char *schema, *name;
        PartitionBound bound;
        PartitionKey key;
        uint32_t *order; /* the ids of its columns, if they stand in another order than the table's */
        size_t n_order;

        PartitionFate fate;
        char *new_name;
} Partition;

/* A partition that has left its table. The log may still have changes that it got before that. */
typedef struct FormerPartition {
        uint64_t id;
        Position until; /* it left at or before this position */
        bool is_detached;
} FormerPartition;

struct PartitionTree {
        Partition *members; /* the table itself comes first, and each partition after its parent */
        size_t n_members;

        /* The prep file's history of the tree. */
        uint64_t revision;    /* the PrepServer.revision that first had these members */
        Position since;       /* the table got them at or before this position */
        Position departed_at; /* the last `since` at which a partition had left, or 0 */
        FormerPartition *former;
        size_t n_former;
};

PartitionTree *partition_tree_free(PartitionTree *tree);
DEFINE_CLEANUP(PartitionTree *, partition_tree_free)

/* These take NULL, which stands for a table without partitions, or one whose partitions are not known. */
PartitionTree *partition_tree_copy(const PartitionTree *tree);
const Partition *partition_tree_find(const PartitionTree *tree, uint64_t id);
const FormerPartition *partition_tree_find_former(const PartitionTree *tree, uint64_t id);
bool partition_tree_same_members(const PartitionTree *a, const PartitionTree *b);
/* Whether a partition of BEFORE has left the place that it had there. */
bool partition_tree_has_lost(const PartitionTree *before, const PartitionTree *now);
/* Gives NOW the revision, the positions and the former partitions of BEFORE. */
void partition_tree_keep_history(PartitionTree *now, const PartitionTree *before);

void partition_tree_encode(const PartitionTree *tree, Buffer *out);
/* Marks the cursor bad if the input is malformed. The caller frees the result even then. */
PartitionTree *partition_tree_decode(Cursor *c);

bool partition_keys_equal(const PartitionKey *a, const PartitionKey *b);
bool partition_bounds_equal(const PartitionBound *a, const PartitionBound *b);
/* For each member of A, finds the member of B that is the same partition, with the same parent and bounds, or NULL.
 * The caller frees the array. */
const Partition **partition_tree_match(const PartitionTree *a, const PartitionTree *b);
/* The default partition among those of the member PARENT, or NULL. */
const Partition *partition_tree_default_of(const PartitionTree *tree, size_t parent);

static inline bool partition_fate_removes_rows(PartitionFate fate) {
        return fate >= FATE_DELETE;
}
