#pragma once

/* What a destination holds of each table. It is stored there with the position, as Progress.tables. */

#include "base/map.h"
#include "change/position.h"

typedef struct LedgerEntry {
        uint64_t id;     /* the source's table */
        char *label;     /* the table at the destination */
        uint64_t route;  /* route_hash() when it was copied */
        Position copied; /* it gets the changes after this */
        bool stale;      /* it is to be emptied and copied again, and gets no changes until then */
        bool gone;       /* forgotten; is not stored */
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
/* The entry to fill in, new or not. */
LedgerEntry *ledger_change(Ledger *l, uint64_t id);

/* For going through all entries: start with *i at 0, and stop at NULL. */
LedgerEntry *ledger_next(const Ledger *l, size_t *i);
