#pragma once

/* The replication state of each table at one destination. It is stored at the destination together with the
 * position, as Progress.tables. */

#include "apply/copy_ranges.h"
#include "base/map.h"
#include "change/table.h"
#include "config/prep.h"
#include "sink/progress.h"

/* These numbers are stored, so they must never change. */
typedef enum TableState {
        TABLE_STREAMING, /* it gets the changes after `copied` */
        TABLE_TO_COPY,   /* it is to be made equal, by a repair or else by a new copy, and gets no changes until then */
        TABLE_INACTIVE,  /* it is not sent any more, or was not for a while */
        TABLE_TO_REPAIR, /* it is to be compared and repaired, and gets no changes until then */
        TABLE_TO_CHECK,  /* as above, but it has missed no change, so it can also resume from `copied` */
        TABLE_WITHDRAWN, /* the rules no longer send it, and the destination still has its rows */
        TABLE_TO_RECOPY, /* in a change log: it gets the changes up to a new snapshot, and is then copied again */
        TABLE_TO_RETRY,  /* it gets the changes up to a new snapshot, and then its parked rows from that snapshot */
        TABLE_TO_FILL,   /* as above, but then all rows that it lacks; for an insertonly table without a key */
        TABLE_COPYING,   /* it is being copied or repaired in ranges; see copy_ranges.h */
        TABLE_TO_MERGE,  /* an archive: its missing and differing rows are to be written, and none is to be removed */
        N_TABLE_STATES,
} TableState;

static inline bool table_state_gets_changes(TableState state) {
        return state == TABLE_STREAMING || state == TABLE_TO_RECOPY || state == TABLE_TO_RETRY ||
               state == TABLE_TO_FILL;
}

static inline bool table_state_is_unsent(TableState state) {
        return state == TABLE_INACTIVE || state == TABLE_WITHDRAWN;
}

/* A name that the table or one of its columns has had at the destination; see apply/former_names.h. */
typedef struct FormerName {
        char *schema; /* NULL for a column */
        char *name;
        char *column;       /* the column's present name; NULL for the table */
        char **objects;     /* the keys of the destination's objects that were made for that name */
        uint64_t lost_usec; /* the time of the prep file when the name was given up */
        bool is_passed;     /* another column has the name, and gets the constraints once this one is dropped */
} FormerName;

void former_name_done(FormerName *name);

typedef struct TableCheckpoint {
        uint64_t id; /* the source's table */
        TableState state;
        uint64_t mapping; /* mapping_hash() when it was copied */
        Position copied;
        Position repaired;      /* the snapshot of a repair; an insert up to it may find its row already written */
        Table *table;           /* as the destination has it */
        char *substitute_name;  /* its name there if it was renamed to free its name for another table; else NULL */
        char **dropped_columns; /* columns that the source has dropped and the destination keeps */
        /* The source's partitions, as far as the destination has followed them. NULL if they are not known. */
        PartitionTree *partitions;
        uint64_t *parents; /* the ids of the tables that it inherits from at the destination */
        size_t n_parents;
        bool link_was_refused; /* the destination has refused to change those; this is not stored */
        FormerName *former_names;
        size_t n_former_names;
        bool was_dropped;   /* it is TABLE_INACTIVE because the source has dropped it, and is no archive */
        uint64_t n_parked;  /* its parked rows; a restored destination may count more than are listed */
        CopyRanges *ranges; /* only valid for TABLE_COPYING; `copied` is then the snapshot at which that began */
        bool gone;          /* the entry is deleted, and is not stored */
} TableCheckpoint;

typedef struct TableCheckpoints {
        Map by_id;
        bool dirty; /* may differ from what is stored */
} TableCheckpoints;

void checkpoints_done(TableCheckpoints *l);
/* Replaces the contents of L. If STORED has no format, its entries are ignored. Returns -EBADMSG if it is malformed,
 * and -EPROTONOSUPPORT if a newer release wrote it; L is then empty. L is dirty unless STORED is sound and in the
 * current format. */
int checkpoints_load(TableCheckpoints *l, const StoredCheckpoints *stored);
/* The changes that a commit must make to STORED so that it equals L. The caller frees them. */
StoredCheckpoints checkpoints_diff(const TableCheckpoints *l, const StoredCheckpoints *stored);

/* NULL if there is none. An entry's address stays the same until the next checkpoints_load(). */
TableCheckpoint *checkpoints_find(const TableCheckpoints *l, uint64_t id);
/* Finds the entry, other than that of ID, whose table has TABLE's name at the destination. NULL if there is none. */
TableCheckpoint *checkpoints_find_place(const TableCheckpoints *l, uint64_t id, const Table *table);
/* Returns the entry for ID, creating it if needed, and marks the checkpoints dirty. The caller must give a new entry
 * its table. */
TableCheckpoint *checkpoints_change(TableCheckpoints *l, uint64_t id);

/* The user types that the destination has; see alter_types.h. They are stored like the checkpoint of a table that has
 * nothing but types, which checkpoints_next() leaves out. The second function marks the checkpoints dirty. */
const Table *checkpoints_types(const TableCheckpoints *l);
Table *checkpoints_change_types(TableCheckpoints *l);

size_t checkpoints_count(const TableCheckpoints *l, TableState state);

/* For going through all entries: start with *i at 0, and stop at NULL. */
TableCheckpoint *checkpoints_next(const TableCheckpoints *l, size_t *i);

/* Moves ENTRY to an id that no source assigns, so that it stands for a table that only the destination has. Returns
 * its new address. FROM holds ENTRY now, and may be L. */
TableCheckpoint *checkpoints_detach(TableCheckpoints *l, const TableCheckpoints *from, TableCheckpoint *entry);
/* Moves ENTRY into L under ID, and returns its new address. */
TableCheckpoint *checkpoints_move(TableCheckpoints *l, TableCheckpoint *entry, uint64_t id);

/* The snapshot of the table's last copy or repair. */
static inline Position table_checkpoint_copied(const TableCheckpoint *entry) {
        return MAX(entry->copied, entry->repaired);
}

/* Whether the destination lacks changes of T that the log does not have. A repair that has only added rows does not
 * make up for a rewrite. */
static inline bool table_checkpoint_has_gap(const TableCheckpoint *entry, const PrepTable *t) {
        return entry->copied < t->rewritten || table_checkpoint_copied(entry) < t->since;
}

static inline const char *table_checkpoint_place(const TableCheckpoint *entry) {
        return entry->substitute_name ? entry->substitute_name : entry->table->name;
}

/* Whether the table has missed no change since `copied`, and gets those that follow. */
static inline bool table_checkpoint_gets_all_changes(const TableCheckpoint *entry) {
        return entry->state == TABLE_COPYING ? entry->ranges->gets_all_changes : table_state_gets_changes(entry->state);
}

/* The state in which a table in TABLE_COPYING is planned anew. */
static inline TableState table_checkpoint_state_to_start_over(const TableCheckpoint *entry) {
        return entry->ranges->may_replace ? TABLE_TO_COPY : entry->ranges->merges ? TABLE_TO_MERGE : TABLE_TO_REPAIR;
}
