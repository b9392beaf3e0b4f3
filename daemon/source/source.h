#pragma once

/* The interface of sources' drivers. -ENOTCONN, with MSG_SOURCE_UNREACHABLE, means that waiting may help: the caller
 * frees the source and opens it again later. */

#include "change/change.h"
#include "change/range_hash.h"
#include "change/sequence.h"
#include "change/stamp.h"
#include "config/config.h"

typedef struct SourceOps SourceOps;

/* The text of the only MSG_SOURCE_MISMATCH that continues() cannot detect. Only next() finds it. */
#define SOURCE_LOST_PUBLICATION "one of hde's publications was dropped"

/* Each driver's own struct begins with this. */
typedef struct Source {
        const SourceOps *ops;
        const ServerConfig *server;
        char *database;
        ShortText hash_kind; /* empty if it cannot sum rows; see HashRanges */
        bool announced;      /* the log has described a table, as it does after any DDL; the caller clears this */
        bool impatient;      /* publish() gives -EBUSY rather than wait for the lock of a table that it adds; set by its
                                caller */
        /* A follow() that has read a transaction which was open while a table was being published misses all later
         * changes of that table. A follow() that starts after that transaction does not. */
        bool misses_new_tables;
        uint64_t part;         /* the partition that the last change was in, or 0 */
        uint64_t room_bytes;   /* how much the ring can take before it is full; set by the caller of next() */
        size_t n_destinations; /* how many destinations wait for the changes; set by the caller of next() */
        uint64_t timeline;     /* as last seen by follow(), continues() or snapshot() */
} Source;

/* Which history a position belongs to. */
typedef struct SourceIdentity {
        uint64_t source_id;
        uint64_t database_id;
        uint64_t timeline; /* changes when a standby is promoted */
} SourceIdentity;

/* Where SourceOps.follow() starts reading. */
typedef struct SourceStart {
        Position after;  /* hde has every transaction up to here */
        Position replay; /* the log from here to `after` is sent again; follow() raises it to the earliest possible
                            start */
        bool with_marks; /* next() is to report what mark() has written */
} SourceStart;

typedef struct SourceLog {
        Position head;     /* how far the source has written its log */
        Position retained; /* the source keeps its log from here on for hde; 0 if there is no slot */
} SourceLog;

typedef enum Publication {
        PUBLISH_NOTHING,
        PUBLISH_INSERTS, /* and TRUNCATE */
        PUBLISH_ALL,
} Publication;

typedef struct SourceTable {
        Table *table;
        Publication published;
        uint64_t n_rows;     /* an estimate */
        char *no_identity;   /* if its identity is IDENTITY_NONE: why, as in "it has no primary key" */
        bool cannot_be_full; /* REPLICA IDENTITY FULL would not help */
        char *no_log;        /* why its changes are not in the log at all, or NULL */
        char *no_right;      /* the statement that would let hde read and publish it, or NULL if hde may */
        char *parent;        /* if it is a partition: the label of the table that it is replicated as; else NULL */
        uint64_t parent_id;
        char *fingerprint; /* for judge_fingerprint() */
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

struct SourceOps {
        const char *scheme;
        PositionFormat format_position;
        /* Checks the url without any I/O. Fails with MSG_CONFIG and the url's location. */
        int (*check_url)(const Endpoint *endpoint, Error *error);

        int (*open)(const ServerConfig *server, Source **ret, Error *error);
        Source *(*free)(Source *s);

        /* Adds what rules out replication, and what deserves a warning, to PROBLEMS. Changes nothing. */
        int (*check)(Source *s, ErrorList *problems, Error *error);
        /* Describes, as of one moment, the tables of these schemas and all published tables, or only the table ID if
         * that is not 0. Fails with -EAGAIN if the snapshot can no longer show them; the caller then takes another. */
        int (*describe)(Source *s, char *const *schemas, uint64_t id, Catalogue *ret, Error *error);
        /* Compares two fingerprints of a table. Returns what has changed its rows without appearing in the log, or
         * NULL. */
        const char *(*judge_fingerprint)(const char *before, const char *now);
        /* Whether the table had that partition when it was described. */
        bool (*fingerprint_has_part)(const char *fingerprint, uint64_t part);
        /* Whether FINGERPRINT has every partition that OTHER has. */
        bool (*fingerprint_has_all_parts)(const char *fingerprint, const char *other);
        /* Whether the table has been published anew, or in another way, between two descriptions. */
        bool (*fingerprint_was_republished)(const char *before, const char *now);
        /* Waits until describe() can see the DDL of a transaction that next() has returned. */
        int (*await)(Source *s, const Transaction *transaction, Error *error);
        /* Makes the log carry exactly these tables. If SCRIPT is not NULL, only adds the statements to it.
         * -EAGAIN if a table is no longer as it was described, and -EPERM if a trigger at the source has failed. */
        int (*publish)(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error);
        /* Fails with -EBUSY while a transaction that was writing to one of these tables at the first call is still
         * open. It neither waits nor locks. After success, or after a table is published, the next call counts as a
         * first call again. */
        int (*check_writers)(Source *s, const uint64_t *ids, size_t n_ids, Error *error);
        /* Returns 1 if the slot exists, else 0. */
        int (*is_attached)(Source *s, Error *error);
        /* Creates the slot, which keeps the log from *ret_position on. */
        int (*attach)(Source *s, SourceIdentity *ret_identity, Position *ret_position, Error *error);
        /* Removes the slot that attach() made, even if the configuration now names a slot that someone else manages. */
        int (*detach)(Source *s, Error *error);
        /* Returns the statement with which an operator removes that slot from a source that hde no longer reaches. */
        char *(*detach_statement)(const char *slot);
        /* Removes whatever attach() and publish() made. */
        int (*drop)(Source *s, Error *error);

        /* Reads how far the log is written. With SETTLED, the head is past every commit so far, even one that the
         * source has not synced yet. */
        int (*head)(Source *s, bool settled, SourceLog *ret, Error *error);

        /* Durably writes a mark to the log that no other history of the source can have. */
        int (*mark)(Source *s, HistoryMark *ret, Error *error);

        /* The first lists all sequences of the database, and the second reads the present value of one. */
        int (*list_sequences)(Source *s, SequenceList *ret, Error *error);
        int (*read_sequence)(Source *s, uint64_t id, Sequence *ret, Error *error);

        /* Starts reading. Fails with MSG_SOURCE_MISMATCH unless the source is IDENTITY, or took over from it no
         * earlier than START->after, and still has all that follows. Brings IDENTITY up to date. */
        int (*follow)(Source *s, SourceIdentity *identity, SourceStart *start, Error *error);
        /* Makes the same check as follow(), without taking the slot from its reader. */
        int (*continues)(Source *s, const SourceIdentity *identity, Position after, Error *error);
        int (*identify)(Source *s, SourceIdentity *ret, Error *error);
        /* See SinkOps.instance. */
        int (*instance)(Source *s, ShortText *ret, Error *error);
        void (*unfollow)(Source *s);
        /* Gives the next event, or returns 0 if none has come by the deadline. A change's table is defined as in the
         * log: it has neither column ids nor NOT NULL, a type that was dropped is empty, and there is no key if the
         * identity is full. Each distinct definition keeps an address of its own until the source is freed. */
        int (*next)(Source *s, uint64_t until_usec, Event *ret, Error *error);
        /* Lets the source discard its log up to SYNCED, or none of it if that is 0. This is also the keepalive, so the
         * caller calls it every second. */
        int (*release)(Source *s, Position synced, Error *error);
        /* Whether the source is waiting for a release(), as it does before it shuts down. */
        bool (*wants_release)(Source *s);

        /* From now on describe() and scan() see exactly the transactions up to *ret, until the source is freed. Refuses
         * a source that is not IDENTITY, as follow() does. */
        int (*snapshot)(Source *s, const SourceIdentity *identity, Position after, Position *ret, Error *error);
        /* Starts reading the columns of TABLE, in all rows if ONLY is NULL. This, scan_next() and sum() fail with
         * -EAGAIN if the snapshot can no longer show the table; the caller then takes another. */
        int (*scan)(Source *s, const Table *table, const HashRanges *only, Error *error);
        /* Returns 0 after the last row. The values are valid until the next call. */
        int (*scan_next)(Source *s, const Value **ret, Error *error);
        /* Gives one sum for each range of the rows that scan() would give. Only for a source with a hash_kind. */
        int (*sum)(Source *s, const Table *table, const HashRanges *ranges, RangeSum *ret, Error *error);
};

/* Returns the driver for a url, or NULL with an ERROR that names the drivers that exist. */
const SourceOps *source_find(const Endpoint *endpoint, Error *error);
int source_open(const ServerConfig *server, Source **ret, Error *error);
/* Fails with MSG_SOURCE_MISMATCH. WHAT is as in "Source S does not continue where the ring ends: WHAT." */
int source_mismatch(const ServerConfig *server, const char *what, Error *error);

static inline Source *source_free(Source *s) {
        return s ? s->ops->free(s) : NULL;
}
DEFINE_CLEANUP(Source *, source_free)
