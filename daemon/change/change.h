#pragma once

#include "change/position.h"
#include "change/row.h"

typedef enum Operation {
        OP_INSERT,
        OP_UPDATE,
        OP_DELETE,
        OP_TRUNCATE,
        OP_READ, /* an existing row, from the first copy */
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
        uint64_t seq;       /* counts the changes of its transaction from 0; the ring sets it, not a source */
        const char *origin; /* the databases that it has passed through, or NULL; see change/origin.h */
} Change;

/* Returns the row whose key identifies the change's row at the destination. */
static inline const Value *change_identity(const Change *change) {
        return change->before ? change->before : change->after;
}

/* These numbers are stored in queue files, so they must never change. */
typedef enum SchemaChangeKind {
        /* From here on the table has the definition `table`. Unlike the definition that comes with a change, this one
         * is whole: it has the generated columns too. It may be one that the table already had. */
        SCHEMA_DEFINED,
        SCHEMA_DROPPED,
        /* Something has changed the table's rows before the position `since`, and the log does not show it. A copy from
         * before that position is unusable. `since` may lie ahead of the event. */
        SCHEMA_GAP,
        /* The event stands for changes of this transaction that the log shows, but not exactly enough to deliver. The
         * table has to be copied again. */
        SCHEMA_WITHHELD,
        /* The table has the partitions of `table`, and the changes that follow are only of those. The source may have
         * got them later than this, and the event may be repeated. */
        SCHEMA_PARTITIONS,
        /* A short repeat of the last SCHEMA_PARTITIONS, for a destination that may have been past that already. It
         * gives only the tree's revision, in `since`. */
        SCHEMA_PARTITIONS_AGAIN,
        N_SCHEMA_CHANGE_KINDS,
} SchemaChangeKind;

typedef struct SchemaChange {
        SchemaChangeKind kind;
        uint64_t table_id;
        const Table *table; /* see schema_change_has_table() */
        Position since;     /* for SCHEMA_GAP and SCHEMA_PARTITIONS_AGAIN */
        const char *cause;  /* for SCHEMA_GAP and SCHEMA_WITHHELD, as in "it was rewritten"; NULL if not known */
} SchemaChange;

static inline bool schema_change_has_table(SchemaChangeKind kind) {
        return kind == SCHEMA_DEFINED || kind == SCHEMA_PARTITIONS;
}

/* A source's log and the ring are both read as a sequence of events. Everything that an event points to is valid until
 * the next event is read. The comments name the members that each type sets. */
typedef enum EventType {
        EVENT_BEGIN,  /* change.transaction; from a source, its position is only known to be past all earlier ones */
        EVENT_CHANGE, /* change */
        EVENT_SCHEMA, /* schema, change.transaction and change.origin; it comes inside a transaction, like a change */
        EVENT_COMMIT, /* position */
        /* These come only from a source. */
        EVENT_PROGRESS, /* position; it comes between transactions, and the log has nothing more for hde up to there */
        EVENT_DOUBT,    /* change; see SourceEvent in source/source.h */
} EventType;

typedef struct Event {
        EventType type;
        Position position;
        Change change;
        SchemaChange schema;
        uint64_t mark; /* for EVENT_PROGRESS: the stamp of what SnapshotOps.mark() wrote at this position, or 0 */
} Event;

/* Rows of one table that one statement can apply in any order, because their keys differ and they all lack the same
 * values. */
typedef struct RowSet {
        Operation op; /* insert, update (never of the key) or delete */
        const Table *table;
        const Cursor *rows; /* encoded */
        size_t n_rows;
        bool none_expected; /* for a delete: the rows were inserted and deleted again, so none may exist */
} RowSet;
