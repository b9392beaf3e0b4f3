#pragma once

/* The interface of sources' drivers. A driver delivers transactions, and in order among them the schema events of
 * change/change.h. How it finds out about DDL is its own affair. What happens then is the caller's decision: the caller
 * learns of the DDL from poll() or from a doubt, prepares the tables anew, and passes them to expect(). The driver then
 * announces the new definitions in the stream.
 *
 * -ENOTCONN, with MSG_SOURCE_UNREACHABLE, means that waiting may help: the caller frees the source and opens it again
 * later. */

#include <stddef.h>

#include "change/change.h"
#include "change/key_range.h"
#include "change/range_hash.h"
#include "change/raw_rows.h"
#include "change/schema_object.h"
#include "change/sequence.h"
#include "change/stamp.h"
#include "config/prep.h"

typedef struct SourceOps SourceOps;

typedef struct SourceIdentity {
        uint64_t source_id;   /* the cluster or replica set; it stays the same through a failover */
        uint64_t database_id; /* within that */
        uint64_t timeline;    /* grows with each failover */
} SourceIdentity;

/* Each driver's own struct begins with this. */
typedef struct Source {
        const SourceOps *ops;
        const ServerConfig *server;

        /* The driver sets these. */
        char *database;
        ShortText hash_kind;     /* empty if it cannot sum rows; see HashRanges */
        SourceIdentity identity; /* as last seen by provision(), continues(), start() or a snapshot */
        /* A stream that has read a transaction which was open while a table was being published misses all later
         * changes of that table. A stream that starts after that transaction does not. */
        bool misses_new_tables;
        bool wants_release;     /* the source is waiting for a release(), as it does before it shuts down */
        bool log_is_unreadable; /* next() has failed with a MSG_SOURCE_MISMATCH that continues() cannot detect */

        /* The caller sets these. */
        bool impatient;        /* publish() gives -EBUSY rather than wait for the lock of a table that it adds */
        uint64_t room_bytes;   /* for next(): how much the ring can take before it is full */
        size_t n_destinations; /* for next(): how many destinations wait for the changes */
} Source;

/* Where SourceOps.start() begins reading. */
typedef struct SourceStart {
        Position after; /* hde has every transaction up to here */
        /* The log from here to `after` is sent again, as the log describes it. start() raises this to the earliest
         * possible start. */
        Position replay;
        bool with_marks;          /* next() is to report what SnapshotOps.mark() has written */
        uint64_t schema_revision; /* hde has the schema events up to this PrepServer.revision */
} SourceStart;

typedef struct SourceLog {
        Position head;           /* how far the source has written its log */
        uint64_t unread_bytes;   /* the size of the log after the position that was asked about */
        uint64_t retained_bytes; /* how much log the source keeps for hde's slot; 0 if there is none */
        uint64_t clone_id;       /* see origin_database_id(); the operator may set it while hde runs */
} SourceLog;

typedef enum Publication {
        PUBLISH_NOTHING,
        PUBLISH_INSERTS, /* and TRUNCATE */
        PUBLISH_ALL,
} Publication;

typedef enum TableOwner {
        OWNER_USER,
        OWNER_EXTENSION, /* an extension of the database makes the table and fills it; a pattern does not match it */
        OWNER_SHARED,    /* an extension makes the table, and it holds rows of the user's */
} TableOwner;

typedef struct SourceTable {
        Table *table;
        TableOwner owner;
        Publication published;
        uint64_t n_rows;      /* an estimate */
        char *no_identity;    /* if its identity is IDENTITY_NONE: why, as in "it has no primary key" */
        bool cannot_be_full;  /* REPLICA IDENTITY FULL would not help */
        bool can_become_full; /* it has no identity, and keyless = "full" gives it one */
        bool may_alter;       /* with can_become_full: hde's user has the right to do that */
        char *no_log;         /* why its changes are not in the log at all, or NULL */
        char *no_right;       /* the statement that would let hde read and publish it, or NULL if hde may */
        char *parent;         /* if it is a partition: the label of the table that it is replicated as; else NULL */
        uint64_t parent_id;
        char *fingerprint; /* for SourceOps.compare_fingerprints() */
} SourceTable;

typedef struct Catalogue {
        SourceTable *tables; /* by ascending id */
        size_t n_tables;
} Catalogue;

void catalogue_done(Catalogue *c);
const SourceTable *catalogue_find(const Catalogue *c, uint64_t id);

typedef struct PublishedTable {
        const Table *table;
        Publication publication;
        bool becomes_full; /* first give it a full identity; see SourceTable.can_become_full */
} PublishedTable;

/* A column that a sequence fills. */
typedef struct SequenceUse {
        uint64_t table_id;
        char *column;
} SequenceUse;

typedef struct SourceSequence {
        uint64_t id;
        char *schema;
        char *name;
        bool owned;        /* it belongs to a table or an extension, and is dropped with that */
        SequenceUse owner; /* zero unless a table owns it; that column may use it in a way that `uses` does not list */
        SequenceUse *uses;
        size_t n_uses;
} SourceSequence;

typedef struct SequenceList {
        SourceSequence *sequences; /* by schema and name */
        size_t n_sequences;
} SequenceList;

void sequence_list_done(SequenceList *list);

/* Why the driver holds back a change, and gives an EVENT_DOUBT first. The caller may answer with expect(). */
typedef enum Doubt {
        /* The known tables do not ask for this change. It is dropped unless they do by the next call. This comes at
         * most once in a transaction. */
        DOUBT_UNWANTED,
        /* There may have been DDL on the table since the last poll(). `present` tells how it is now. */
        DOUBT_ALTERED,
        /* The change was made under a definition that is not known. This repeats until it is. */
        DOUBT_UNKNOWN_DEFINITION,
} Doubt;

typedef struct SourceEvent {
        Event event;

        /* For EVENT_COMMIT and EVENT_PROGRESS: the token to resume with after this event, or NULL if it is as before.
         */
        const ResumeToken *token;
        /* For EVENT_COMMIT: if not 0, the schema events are complete up to this PrepServer.revision. */
        uint64_t schema_revision;

        /* For EVENT_DOUBT, whose change is the one that is held back. */
        Doubt doubt;
        const SourceTable *present; /* NULL if the table is gone */
        const char *difference;     /* for DOUBT_UNKNOWN_DEFINITION, as in "column note was added" */
} SourceEvent;

/* What two fingerprints of one table show to have happened between them. */
typedef struct HiddenChanges {
        const char *copy_cause;     /* what has changed its rows without appearing in the log, or NULL */
        bool is_only_new_storage;   /* copy_cause is a doubt about new storage, which maintenance leaves too */
        bool may_have_other_values; /* the rows that it had may have been rewritten with other values */
        bool has_new_partitions, has_lost_partitions;
        bool has_lost_key;      /* the index of its key is gone, though it may have another */
        bool was_being_altered; /* a transaction that was altering it had not ended at the earlier one */
        bool was_republished;   /* it has been published anew, or in another way */
} HiddenChanges;

typedef struct TableSplit {
        uint64_t n_bytes; /* the table's present size, with its partitions and large values */
        uint64_t n_rows;  /* an estimate */
        char *column;     /* NULL if the table is not split */
        char **bounds;    /* between its ranges, strictly ascending; each has at most KEY_BOUND_BYTES_MAX */
} TableSplit;

void table_split_done(TableSplit *split);

/* A source may move between threads, but not while it scans. */
typedef struct SnapshotOps {
        /* From now on describe() and scan() see exactly the transactions up to *ret, until the source is freed. Refuses
         * a source as continues() does, but needs no slot. */
        int (*take)(Source *s, const ResumeToken *token, Position after, Position *ret, Error *error);
        /* Durably writes a mark to the log that no other history of the source can have. */
        int (*mark)(Source *s, HistoryMark *ret, Error *error);
        /* Names the present snapshot, for as long as this source keeps it. Not allowed during a scan. */
        int (*share)(Source *s, ShortText *ret, Error *error);
        /* Like take(), for the snapshot that another source has shared. Fails with -EAGAIN if that is gone, and
         * with -ENOTCONN if it would take a connection that the server cannot spare. */
        int (*join)(Source *s, const char *name, Error *error);
        /* Has the server end the present snapshot once this source has not used it for IDLE_USEC. */
        int (*expire)(Source *s, uint64_t idle_usec, Error *error);
        /* Measures TABLE. If it is larger than RANGE_BYTES, also cuts it into ranges of about that size, by the column
         * that does so best: one of the key, or any of TABLE's if there is no key. There are few ranges if no index
         * serves them, and none if no column will do. */
        int (*split)(Source *s, const Table *table, uint64_t range_bytes, TableSplit *ret, Error *error);
        /* Starts reading the columns of TABLE, in the rows that both RANGE and ONLY select; each may be NULL for all.
         * This, split(), scan_next() and sum() fail with -EAGAIN if the snapshot can no longer show the table; the
         * caller then takes another. A range that does not suit the table gives -EOPNOTSUPP, and does no harm. */
        int (*scan)(Source *s, const Table *table, const KeyRange *range, const HashRanges *only, Error *error);
        /* Returns 0 after the last row. The values are valid until the next call. */
        int (*scan_next)(Source *s, const Value **ret, Error *error);
        /* Gives HANDLER all rows of RANGE in FORMAT, which is a SinkTable's raw_format, and returns 1. Returns 0
         * without reading anything if it cannot give that format. Fails as scan() does. May be NULL. */
        int (*scan_raw)(Source *s, const char *format, const Table *table, const KeyRange *range,
                        RawRowsHandler handler, void *userdata, Error *error);
        /* Gives one sum for each of RANGES, of the rows that scan() would give. Only for a source with a hash_kind. */
        int (*sum)(Source *s, const Table *table, const KeyRange *range, const HashRanges *ranges, RangeSum *ret,
                   Error *error);
} SnapshotOps;

/* For a source that keeps its log for a reader until that releases it. provision() creates the slot. */
typedef struct SlotOps {
        /* Returns 1 if the slot exists, else 0. */
        int (*exists)(Source *s, Error *error);
        /* Lets the source discard its log up to SYNCED, or none of it if that is 0. This is also the keepalive, so the
         * caller calls it every second while it reads. */
        int (*release)(Source *s, Position synced, Error *error);
        /* Removes the slot that provision() made, even if the configuration now names one that someone else manages. */
        int (*drop)(Source *s, Error *error);
        /* Returns the statement with which an operator removes that slot from a source that hde no longer reaches. */
        char *(*drop_statement)(const char *slot);
} SlotOps;

/* For a source whose log has only the tables that it was asked for. */
typedef struct PublicationOps {
        /* Makes the log carry exactly these tables. If SCRIPT is not NULL, only adds the statements to it.
         * -EAGAIN if a table is no longer as it was described, and -EPERM if a trigger at the source has failed. */
        int (*publish)(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error);
        /* Fails with -EBUSY while a transaction that was writing to one of these tables at the first call is still
         * open. It neither waits nor locks. After success, or after a table is published, the next call counts as a
         * first call again. */
        int (*check_writers)(Source *s, const uint64_t *ids, size_t n_ids, Error *error);
        /* Installs the trigger that keeps DDL on a published table from making the application's writes fail, if hde's
         * user may. If SCRIPT is not NULL, only adds the statements to it, for any user. */
        int (*install_trigger)(Source *s, Buffer *script, Error *error);
        /* Removes whatever publish() made, and the trigger if hde's user could install it again. */
        int (*drop)(Source *s, Error *error);
        /* Removes the trigger, whoever has installed it. Fails with MSG_SOURCE_TRIGGER if hde's user may not. */
        int (*drop_trigger)(Source *s, Error *error);
} PublicationOps;

typedef struct SourceSequenceOps {
        /* Lists all sequences of the database. */
        int (*list)(Source *s, SequenceList *ret, Error *error);
        /* Reads the present value of one. */
        int (*read)(Source *s, uint64_t id, Sequence *ret, Error *error);
} SourceSequenceOps;

/* For destinations with schema = "mirror". */
typedef struct SourceObjectOps {
        /* Called after head(). Gives a number, never 0, that changes whenever an object does. It is cheap. */
        int (*stamp)(Source *s, uint64_t *ret, Error *error);
        /* Lists the present objects of these schemas. Gives -EAGAIN if DDL has got in the way. */
        int (*list)(Source *s, char *const *schemas, SchemaObjects *ret, Error *error);
} SourceObjectOps;

struct SourceOps {
        const char *scheme;
        const SnapshotOps *snapshot;
        /* Each of these is NULL for a database that has no such thing. */
        const SlotOps *slot;
        const PublicationOps *publication;
        const SourceSequenceOps *sequences;
        const SourceObjectOps *objects;

        PositionFormat format_position;
        /* Checks the url without any I/O. Fails with MSG_CONFIG and the url's location. */
        int (*check_url)(const Endpoint *endpoint, Error *error);
        int (*open)(const ServerConfig *server, Source **ret, Error *error);
        Source *(*free)(Source *s);

        /* Adds what rules out replication, and what deserves a warning, to PROBLEMS. Changes nothing. */
        int (*check)(Source *s, ErrorList *problems, Error *error);
        /* Gives a text that only this running database has, and that a sink gives for the same database. */
        int (*instance)(Source *s, ShortText *ret, Error *error);
        /* Describes the tables of these schemas, all published tables, and their children, as of one moment. An empty
         * name stands for all schemas but the system's and hde's. Fails with -EAGAIN if the snapshot can no longer show
         * them; the caller then takes another. */
        int (*describe)(Source *s, char *const *schemas, Catalogue *ret, Error *error);
        HiddenChanges (*compare_fingerprints)(const char *before, const char *now);

        /* Chooses the position at which replication begins, and gives the token for it. */
        int (*provision)(Source *s, Position *ret_position, ResumeToken *ret_token, Error *error);
        /* Reads how far the log is written, and how much of it follows AFTER. With SETTLED, the head is past every
         * commit so far, even one that the source has not synced yet. */
        int (*head)(Source *s, bool settled, Position after, SourceLog *ret, Error *error);
        /* Fails with MSG_SOURCE_MISMATCH unless the source is the one that gave TOKEN, or took over from it no earlier
         * than AFTER, and still has all that follows. TOKEN may be older than AFTER. If it is NULL, only s->identity is
         * read. Does not disturb a reader. */
        int (*continues)(Source *s, const ResumeToken *token, Position after, Error *error);

        /* Tells the driver which tables are replicated, and which definitions they have had. It borrows KNOWN until the
         * next call. Without this call, next() gives the changes of all tables as the log describes them, and gives
         * no schema events. */
        void (*expect)(Source *s, const PrepServer *known);
        /* Called once a second after head(), whether or not the log is being read. Returns 1 and the catalogue if that
         * may have changed since the last time, and always on the first call after expect(). Otherwise returns 0. */
        int (*poll)(Source *s, Catalogue *ret, Error *error);
        /* Starts reading, after the check of continues(). Brings TOKEN up to date if another server has taken over. */
        int (*start)(Source *s, ResumeToken *token, SourceStart *start, Error *error);
        /* Gives the next event, or returns 0 if none has come by the deadline. Each distinct definition that comes with
         * a change keeps an address of its own until the source is freed. */
        int (*next)(Source *s, uint64_t until_usec, SourceEvent *ret, Error *error);
        void (*stop)(Source *s);
};

_Static_assert(sizeof(SourceOps) - offsetof(SourceOps, format_position) <= 16 * sizeof(void (*)(void)),
               "A new function of SourceOps belongs in an optional group, or replaces another.");

/* Returns the driver for a url, or NULL with an ERROR that names the drivers that exist. */
const SourceOps *source_find(const Endpoint *endpoint, Error *error);
int source_open(const ServerConfig *server, Source **ret, Error *error);
/* Fails with MSG_SOURCE_MISMATCH. WHAT is as in "Source S does not continue where the ring ends: WHAT." */
int source_mismatch(const ServerConfig *server, const char *what, Error *error);

/* These call the optional groups, and do nothing for a source that lacks them. */
int source_has_slot(Source *s, Error *error);
int source_release(Source *s, Position synced, Error *error);
int source_drop_slot(Source *s, Error *error);
int source_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error);
int source_install_trigger(Source *s, Buffer *script, Error *error);
int source_drop_trigger(Source *s, Error *error);
/* Removes everything that hde has made at the source. */
int source_deprovision(Source *s, Error *error);

static inline Source *source_free(Source *s) {
        return s ? s->ops->free(s) : NULL;
}
DEFINE_CLEANUP(Source *, source_free)
