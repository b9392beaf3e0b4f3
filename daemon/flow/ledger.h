#pragma once

/* What a destination holds of each table. It is stored there with the position, as Progress.tables. */

#include "base/map.h"
#include "change/position.h"
#include "change/table.h"

/* Stored, so the numbers never change. */
typedef enum Standing {
        STANDING_FOLLOWED,  /* it gets the changes after `copied` */
        STANDING_STALE,     /* it is to be emptied and copied again, and gets no changes until then */
        STANDING_LAPSED,    /* it is not sent any more, or was not for a while */
        STANDING_TO_MEND,   /* it is to be compared and mended, and gets no changes until then */
        STANDING_SUSPECT,   /* the same, but it has missed none, so it can also go on from `copied` */
        STANDING_WITHDRAWN, /* it has lapsed because the rules keep it from the destination, which still has its rows */
        STANDING_TO_RECOPY, /* in a log of changes: it gets the changes up to a new snapshot, and is then copied again
                             */
        STANDING_TO_RETRY,  /* it gets the changes up to a new snapshot, and then its parked rows from that */
        STANDING_TO_FILL,   /* the same, and then all rows that it lacks; for an insertonly table without a key */
        N_STANDINGS,
} Standing;

static inline bool standing_gets_changes(Standing standing) {
        return standing == STANDING_FOLLOWED || standing == STANDING_TO_RECOPY || standing == STANDING_TO_RETRY ||
               standing == STANDING_TO_FILL;
}

static inline bool standing_is_unsent(Standing standing) {
        return standing == STANDING_LAPSED || standing == STANDING_WITHDRAWN;
}

typedef struct LedgerEntry {
        uint64_t id; /* the source's table */
        Standing standing;
        uint64_t route; /* route_hash() when it was copied */
        Position copied;
        Position filled;   /* an insert up to here may find its row there already */
        Table *table;      /* as the destination has it: names, types, ids, NOT NULL and key */
        char *aside;       /* its name there, if it has made way for another table; else NULL */
        char **stayed;     /* columns that it still has there, and the source has dropped */
        uint64_t n_parked; /* of its rows; a restored destination may have more than the list of parked rows */
        bool gone;         /* forgotten; is not stored */
} LedgerEntry;

typedef struct Ledger {
        Map by_id;
        bool dirty; /* differs from what is stored */
} Ledger;

void ledger_done(Ledger *l);
/* Replaces what L has. TEXT may be NULL. -EBADMSG if it is malformed. */
int ledger_parse(Ledger *l, const char *text);
char *ledger_format(const Ledger *l);

/* NULL if there is none. An entry's address stays the same until the next ledger_parse(). */
LedgerEntry *ledger_find(const Ledger *l, uint64_t id);
/* Another entry than ID's whose table the destination has under the name of TABLE, or NULL. */
LedgerEntry *ledger_find_place(const Ledger *l, uint64_t id, const Table *table);
/* The entry to change. A new one has no table yet, and must be given one. */
LedgerEntry *ledger_change(Ledger *l, uint64_t id);

size_t ledger_count(const Ledger *l, Standing standing);

/* For going through all entries: start with *i at 0, and stop at NULL. */
LedgerEntry *ledger_next(const Ledger *l, size_t *i);

/* Moves ENTRY to an id that no source gives out, so that it stands for a table that only the destination has. Returns
 * it at its new address. FROM is the ledger that it is in, and may be L. */
LedgerEntry *ledger_detach(Ledger *l, const Ledger *from, LedgerEntry *entry);
/* The same for an id of the caller's. */
LedgerEntry *ledger_move(Ledger *l, LedgerEntry *entry, uint64_t id);

/* The snapshot of the table's last copy or repair. */
static inline Position ledger_copied(const LedgerEntry *entry) {
        return MAX(entry->copied, entry->filled);
}

static inline const char *ledger_place(const LedgerEntry *entry) {
        return entry->aside ? entry->aside : entry->table->name;
}
