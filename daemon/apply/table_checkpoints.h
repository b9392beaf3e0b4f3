#pragma once

/* What a destination holds of each table. It is stored there with the position, as Progress.tables. */

#include "base/map.h"
#include "change/position.h"
#include "change/table.h"

/* Stored, so the numbers never change. */
typedef enum TableState {
        TABLE_STREAMING, /* it gets the changes after `copied` */
        TABLE_TO_COPY,   /* it is to be emptied and copied again, and gets no changes until then */
        TABLE_INACTIVE,  /* it is not sent any more, or was not for a while */
        TABLE_TO_REPAIR, /* it is to be compared and mended, and gets no changes until then */
        TABLE_TO_CHECK,  /* the same, but it has missed none, so it can also go on from `copied` */
        TABLE_WITHDRAWN, /* it has lapsed because the rules keep it from the destination, which still has its rows */
        TABLE_TO_RECOPY, /* in a log of changes: it gets the changes up to a new snapshot, and is then copied again
                          */
        TABLE_TO_RETRY,  /* it gets the changes up to a new snapshot, and then its parked rows from that */
        TABLE_TO_FILL,   /* the same, and then all rows that it lacks; for an insertonly table without a key */
        N_TABLE_STATES,
} TableState;

static inline bool table_state_gets_changes(TableState state) {
        return state == TABLE_STREAMING || state == TABLE_TO_RECOPY || state == TABLE_TO_RETRY ||
               state == TABLE_TO_FILL;
}

static inline bool table_state_is_unsent(TableState state) {
        return state == TABLE_INACTIVE || state == TABLE_WITHDRAWN;
}

typedef struct TableCheckpoint {
        uint64_t id; /* the source's table */
        TableState state;
        uint64_t mapping; /* mapping_hash() when it was copied */
        Position copied;
        Position filled;   /* an insert up to here may find its row there already */
        Table *table;      /* as the destination has it: names, types, ids, NOT NULL and key */
        char *aside;       /* its name there, if it has made way for another table; else NULL */
        char **stayed;     /* columns that it still has there, and the source has dropped */
        uint64_t n_parked; /* of its rows; a restored destination may have more than the list of parked rows */
        bool gone;         /* forgotten; is not stored */
} TableCheckpoint;

typedef struct TableCheckpoints {
        Map by_id;
        bool dirty; /* differs from what is stored */
} TableCheckpoints;

void checkpoints_done(TableCheckpoints *l);
/* Replaces what L has. TEXT may be NULL. -EBADMSG if it is malformed. */
int checkpoints_parse(TableCheckpoints *l, const char *text);
char *checkpoints_format(const TableCheckpoints *l);

/* NULL if there is none. An entry's address stays the same until the next checkpoints_parse(). */
TableCheckpoint *checkpoints_find(const TableCheckpoints *l, uint64_t id);
/* Another entry than ID's whose table the destination has under the name of TABLE, or NULL. */
TableCheckpoint *checkpoints_find_place(const TableCheckpoints *l, uint64_t id, const Table *table);
/* The entry to change. A new one has no table yet, and must be given one. */
TableCheckpoint *checkpoints_change(TableCheckpoints *l, uint64_t id);

size_t checkpoints_count(const TableCheckpoints *l, TableState state);

/* For going through all entries: start with *i at 0, and stop at NULL. */
TableCheckpoint *checkpoints_next(const TableCheckpoints *l, size_t *i);

/* Moves ENTRY to an id that no source gives out, so that it stands for a table that only the destination has. Returns
 * it at its new address. FROM is the ledger that it is in, and may be L. */
TableCheckpoint *checkpoints_detach(TableCheckpoints *l, const TableCheckpoints *from, TableCheckpoint *entry);
/* The same for an id of the caller's. */
TableCheckpoint *checkpoints_move(TableCheckpoints *l, TableCheckpoint *entry, uint64_t id);

/* The snapshot of the table's last copy or repair. */
static inline Position table_checkpoint_copied(const TableCheckpoint *entry) {
        return MAX(entry->copied, entry->filled);
}

static inline const char *table_checkpoint_place(const TableCheckpoint *entry) {
        return entry->aside ? entry->aside : entry->table->name;
}
