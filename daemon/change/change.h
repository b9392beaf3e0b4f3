#pragma once

#include "change/position.h"
#include "change/row.h"

typedef enum Operation {
        OP_INSERT,
        OP_UPDATE,
        OP_DELETE,
        OP_TRUNCATE,
        OP_READ,   /* an existing row, from the first copy */
        OP_RECOPY, /* rows have changed, and the log does not tell which; never reaches a sink */
} Operation;

typedef struct Transaction {
        Position position;
        uint64_t id;          /* the source's own number for it; 0 for a snapshot */
        uint64_t commit_usec; /* by the source's clock; for a snapshot, when it was taken */
} Transaction;

typedef struct Change {
        Operation op;
        const Table *table;
        const Value *before; /* for a delete; for an update if the key changed or the identity is full; else NULL */
        const Value *after;  /* for an insert, update or read; else NULL */
        const Transaction *transaction;
        uint64_t seq;       /* counts the changes of its transaction, from 0 */
        const char *origin; /* the databases that it has passed through, or NULL; see change/origin.h */
} Change;

/* The row that holds the key by which the destination finds it. */
static inline const Value *change_identity(const Change *change) {
        return change->before ? change->before : change->after;
}

/* What a source's log and the ring are read as. All that an event points to is valid until the next is read. */
typedef enum EventType {
        EVENT_BEGIN,    /* change.transaction; from a source, its position is only known to be past all earlier ones */
        EVENT_CHANGE,   /* change */
        EVENT_COMMIT,   /* position */
        EVENT_PROGRESS, /* position: between transactions, the log holds nothing more for hde up to here */
} EventType;

typedef struct Event {
        EventType type;
        Position position;
        Change change;
        uint64_t mark; /* for EVENT_PROGRESS: the stamp of what SourceOps.mark() wrote at this position, or 0 */
} Event;

/* Rows of one table that one statement can apply in any order: the keys differ, and the same values are absent. */
typedef struct RowSet {
        Operation op; /* insert, update (never of the key) or delete */
        const Table *table;
        const Cursor *rows; /* encoded */
        size_t n_rows;
        bool none_expected; /* for a delete: these rows came and went, so none of them may be found */
} RowSet;
