#pragma once

/* The interface of destinations' drivers. Batching, merging, retries and conflicts are not theirs; see apply/.
 *
 * All that a sink is told between two commits takes effect together or not at all. -ENOTCONN, with
 * MSG_DESTINATION_UNREACHABLE, means that waiting may help: the caller frees the sink and opens it again later. After
 * any other error but a conflict, the caller rolls back. */

#include <systemd/sd-id128.h>

#include "change/change.h"
#include "change/range_hash.h"
#include "change/sequence.h"
#include "config/config.h"

typedef struct SinkOps SinkOps;

/* With the destination's name, the file in the server's folder where a sink keeps a position that its peer cannot. */
#define SINK_POSITION_PREFIX "kafka-position."

/* The sink borrows all of this. */
typedef struct SinkSpec {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination;
        const char *database; /* the source's name for itself */
        PositionFormat format_position;
        bool look_only;         /* create and change nothing; nothing is claimed or written */
        uint64_t patience_usec; /* if not 0, open() gives up on a silent peer this soon */
        Position floor; /* it is known to have had all up to here, and the ring could not send that again; or 0 */
} SinkSpec;

/* Each driver's own struct begins with this. */
typedef struct Sink {
        const SinkOps *ops;
        SinkSpec spec;
        ShortText hash_kind;  /* set by open(); empty if it cannot sum rows. See HashRanges. */
        uint64_t database_id; /* set by open() if an extractor could read what is written there; see change/origin.h */
} Sink;

/* What a destination holds durably of one server, stored under hdeid, server and destination. */
typedef struct Progress {
        sd_id128_t init_id; /* null if nothing is stored */
        Position position;
        char *tables;   /* one line of text that only apply/table_checkpoints.c understands */
        uint64_t stamp; /* tells which history of the source the position belongs to; 0 if none is stored */
} Progress;

static inline void progress_done(Progress *p) {
        free(p->tables);
        *p = (Progress){};
}

/* A table as the destination is to have it. */
typedef struct SinkTableSpec {
        const Table *table;
        const char *origin; /* if not NULL, this server's rows are those with its name in this column of the table */
} SinkTableSpec;

/* Each driver's own struct begins with this. It borrows what the spec points to. */
typedef struct SinkTable {
        SinkTableSpec spec;
        bool exact;   /* it has no other columns, so that a delete and an insert can stand for an update */
        bool ordered; /* something there watches the changes, so each must come by itself and in order */
} SinkTable;

/* One step of altering a table after its definition has changed at the source. None destroys a value. A step
 * that someone has already taken at the destination, by hand or for another server, is no error. */
typedef enum AlterationKind {
        ALTER_TYPES,         /* make the table's user types that are missing, and add missing labels to enums */
        ALTER_RENAME_TABLE,  /* from old_schema and old_name */
        ALTER_RENAME_COLUMN, /* from old_name to name */
        ALTER_ADD_COLUMN,    /* `column` or `derived`; this server's rows get column->fill, and later rows no default */
        ALTER_RETYPE_COLUMN, /* `column`, which was old_type; one that can take the new values stays as it is */
        ALTER_RELAX_COLUMN,  /* name may be NULL from now on, and is no longer generated; it may be gone from the table
                              */
        ALTER_KEY,           /* if the destination's key is old_key, the table's key, or none, takes its place */
} AlterationKind;

typedef struct Alteration {
        AlterationKind kind;
        const SinkTableSpec *spec; /* the table as it is to be in the end; renames aside, only its name holds yet */
        const char *old_schema, *old_name, *name;
        const Column *column;
        const DerivedColumn *derived;
        const char *old_type;
        char *const *old_key;
} Alteration;

/* The sequence that fills a column of the table schema.name, or without a column the sequence schema.name. */
typedef struct SequencePlace {
        const char *schema, *name, *column;
} SequencePlace;

typedef struct SinkSequence {
        char *label; /* for people; the caller frees it */
        Sequence sequence;
        bool has_rows;
        int64_t furthest_row; /* in its direction and within its bounds, of all the columns that hold its numbers */
} SinkSequence;

typedef enum SequenceFinding {
        SEQUENCE_MISSING,
        SEQUENCE_FOUND,
        SEQUENCE_NEEDLESS, /* the column's next number follows from the rows alone */
} SequenceFinding;

struct SinkOps {
        const char *scheme;
        bool one_server; /* a path can take the changes of only one server and destination */
        /* What is written may reach readers at once, and stays after a rollback. Only the position is committed. */
        bool at_least_once;
        /* For a destination that is a file, what the units must be able to write to; else NULL. */
        char *(*path)(const SinkSpec *spec);
        /* Without I/O. Fails with MSG_CONFIG and the url's location. */
        int (*check_url)(const Endpoint *endpoint, Error *error);
        /* The same for the settings that only this driver has, each at its own location. May be NULL. */
        void (*check_settings)(const DestinationConfig *destination, ErrorList *problems);

        int (*open)(const SinkSpec *spec, Sink **ret, Error *error);
        Sink *(*free)(Sink *s); /* rolls back; its tables were freed before */

        /* Whether hde could keep its position there. */
        int (*check)(Sink *s, Error *error);
        /* NULL unless it could be a source too. A text that only this running database has. Returns 1 if its log is
         * being kept for some reader, else 0. */
        int (*instance)(Sink *s, ShortText *ret, Error *error);
        /* NULL like instance(), and called only on a sink with a database_id. Everything that is written from now on
         * has this origin, also after a commit or a rollback. An extractor that reads the destination finds it in the
         * log. */
        int (*set_origin)(Sink *s, const char *origin, Error *error);
        /* Reads what is stored. */
        int (*progress)(Sink *s, Progress *ret, Error *error);
        /* The same, but first fences off every earlier sender and waits for the outcome of its last commit. With
         * AFRESH, all tables are about to be copied anew, so a destination that has lost part of its data is taken as
         * it is rather than refused. */
        int (*claim)(Sink *s, bool afresh, Progress *ret, Error *error);

        /* Changes nothing. Fails as prepare() would; else returns 1 if the table holds rows (with an origin: rows of
         * this server), and 0 if it is empty or missing. A log of changes, which has no tables, holds rows if it has
         * lines from other than the initialisation INIT_ID. */
        int (*inspect)(Sink *s, const SinkTableSpec *spec, sd_id128_t init_id, Error *error);
        /* With CREATE, a missing table is made; without, it is an error. Destroys nothing. Refuses, with
         * MSG_DESTINATION_TABLE or _PRIVILEGE, one that cannot take such rows. The result is void after a rollback. */
        int (*prepare)(Sink *s, const SinkTableSpec *spec, bool create, SinkTable **ret, Error *error);
        SinkTable *(*free_table)(Sink *s, SinkTable *t);

        /* One change, of any operation; a truncate removes this server's rows. An update leaves absent values as they
         * are. Without a key, `before` stands for one of the rows that equal it. May buffer, so that an error comes
         * from any later call instead; flush() after each write() makes it that change's own.
         *
         * Conflicts are -ENOENT (no row to update or delete) and -EEXIST (the key of an OP_INSERT is taken). They leave
         * the transaction usable, with that change undone. A value that would be rounded, cut or refused gives
         * MSG_DESTINATION_REJECTED, naming table and column; the caller adds the key. */
        int (*write)(Sink *s, SinkTable *t, const Change *change, Error *error);
        int (*flush)(Sink *s, Error *error);
        /* Rows and progress, durable together. progress->tables is NULL if it is as before. Fails, with
         * MSG_DESTINATION_FENCED and nothing applied, if another has claimed or changed the position since claim(). */
        int (*commit)(Sink *s, const Progress *progress, Error *error);
        void (*rollback)(Sink *s);

        /* NULL unless an answer is long in coming. commit_ahead() is commit() without the wait. collect() returns 1 for
         * each such commit once it is durable, in their order, or 0 at UNTIL_USEC. If one fails, any later call may
         * tell, and nothing after it takes effect until the rollback; but collect() first reports all before it. */
        int (*commit_ahead)(Sink *s, const Progress *progress, Error *error);
        int (*collect)(Sink *s, uint64_t until_usec, Error *error);
        /* Likewise prepare() without CREATE. It takes the table to be exact and not ordered. If that is wrong where it
         * matters, or prepare() would fail, a later call fails, and so do all after it until the rollback. */
        int (*prepare_ahead)(Sink *s, const SinkTableSpec *spec, SinkTable **ret, Error *error);

        /* For a definition that another machine has sent: refuses it, or takes out of it, whatever could do more than
         * describe a table. NULL if the driver takes nothing in a definition for SQL. */
        int (*validate)(Sink *s, Table *table, Error *error);

        /* NULL where the destination has no savepoints. undo() takes back what was written since the last mark(), and
         * leaves the transaction and its tables usable, also after an error. mark() may buffer. */
        int (*mark)(Sink *s, Error *error);
        int (*undo)(Sink *s, Error *error);

        /* NULL where the destination has no sequences. They need no claim() and no commit(), and leave the sink usable
         * after any error but -ENOTCONN. The first returns a SequenceFinding, and sets RET only for SEQUENCE_FOUND. */
        int (*find_sequence)(Sink *s, const SequencePlace *place, SinkSequence *ret, Error *error);
        int (*set_sequence)(Sink *s, const SequencePlace *place, int64_t value, bool used, Error *error);

        /* NULL where the destination has no tables. No SinkTable of that table is open. Labels that ALTER_TYPES has
         * added can be used only after a commit; it returns 1 if it has changed anything. */
        int (*alter)(Sink *s, const Alteration *alteration, Error *error);
        /* Removes this server's rows, whatever columns the table has. One that is missing is no error. */
        int (*clear)(Sink *s, const SinkTableSpec *spec, Error *error);

        /* NULL where sets gain nothing. May buffer. Fails if the outcome might differ from that of write() on each
         * row, and need not say which row it was: the caller rolls back and tries them one by one. */
        int (*write_set)(Sink *s, SinkTable *t, const RowSet *rows, Error *error);

        /* Reading back. All NULL where the destination cannot be compared with the source.
         *
         * freeze() is for a sink that only looks. From then on it sees the destination as of one moment, whose progress
         * it gives, until it is freed. Without it, a sink reads what it has written too. */
        int (*freeze)(Sink *s, Progress *ret, Error *error);
        /* Starts reading this server's rows, in any order. ONLY is NULL for all of them. Fills in RET_LIKENESS for each
         * of the table's columns. -EAGAIN if that moment can no longer show the table. Until scan_next() has given 0,
         * and after a failure of any of these, nothing else is called but rollback(), free_table() and free(). */
        int (*scan)(Sink *s, SinkTable *t, const HashRanges *only, Equivalence *ret_equivalence, Error *error);
        /* Returns 0 after the last row. A row has all columns of the table, the origin too, spelled as their kinds say.
         * What no value of the source could have become is spelled as no UTF-8. Valid until the next call. */
        int (*scan_next)(Sink *s, const Value **ret, Error *error);
        /* Only with a hash_kind. The first sets the destination to work on the rows that scan() would give, without the
         * origin, and does not wait. The second comes next, and fills in one sum for each of the N_RANGES. */
        int (*sum_begin)(Sink *s, SinkTable *t, const HashRanges *ranges, Error *error);
        int (*sum_end)(Sink *s, RangeSum *ret, size_t n_ranges, Error *error);
};

/* The driver for a url, or NULL with ERROR naming those that exist. */
const SinkOps *sink_find(const Endpoint *endpoint, Error *error);

static inline Sink *sink_free(Sink *s) {
        return s ? s->ops->free(s) : NULL;
}
DEFINE_CLEANUP(Sink *, sink_free)
