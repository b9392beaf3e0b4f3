#pragma once

/* The interface of the drivers for destinations. A driver only talks to its destination. Batching, merging, retries and
 * conflict resolution are done once for all drivers, in apply/.
 *
 * Everything that a sink is given between two commits takes effect together or not at all. Any call may fail with
 * -ENOTCONN and MSG_DESTINATION_UNREACHABLE, which means that waiting may help: the caller frees the sink and opens it
 * again later. After any other error except a conflict, the caller rolls back. */

#include <stddef.h>

#include "base/strv.h"
#include "change/change.h"
#include "change/key_range.h"
#include "change/range_hash.h"
#include "change/raw_rows.h"
#include "change/schema_object.h"
#include "change/sequence.h"
#include "config/config.h"
#include "sink/progress.h"

typedef struct SinkOps SinkOps;

/* A sink whose destination cannot store a position keeps it in the server's folder, in a file that has this prefix and
 * the destination's name. */
#define SINK_POSITION_PREFIX "kafka-position."

/* What a sink can do. A receiver sends these numbers to the sender. */
typedef enum SinkFeatures {
        /* The destination has tables, and the driver has join(), `ddl`, `scan` and `mirror`. Without this it is a
         * change log, to which changes are only appended. */
        SINK_TABLES = 1 << 0,
        SINK_SAVEPOINTS = 1 << 1, /* the driver has `savepoints` */
        SINK_SEQUENCES = 1 << 2,  /* the driver has `sequences` */
        SINK_ORIGIN = 1 << 3,     /* the destination could also be a source, and the driver has `origin` */
        SINK_SETS = 1 << 4,       /* write() takes sets of rows */
        /* Readers may see a change as soon as it is written, and a rollback does not remove it. */
        SINK_AT_LEAST_ONCE = 1 << 5,
        /* The connections that share a claim can write at the same time. Without this they take turns. */
        SINK_PARALLEL = 1 << 6,
        SINK_ONE_SERVER = 1 << 7, /* no two senders may have the same path() */
        /* Answers are slow to arrive, so commit() does not wait for them. The driver has durable(). */
        SINK_PIPELINED = 1 << 8,
        SINK_INHERITANCE = 1 << 9,   /* a table can inherit from others, which then show its rows too */
        SINK_IGNORES_CASE = 1 << 10, /* two names are the same if they differ only in the case of ASCII letters */
        /* ALTER_RETYPE_COLUMN converts the values that are there. Without this, a column that has values gets a type
         * that holds both the old and the new ones. */
        SINK_CASTS = 1 << 11,
        /* MirrorOps takes all of a PostgreSQL source's objects, and not only plain indexes. */
        SINK_ALL_OBJECTS = 1 << 12,
        /* The destination has the source's user types and generated columns, and the driver takes ALTER_TYPE. */
        SINK_USER_TYPES = 1 << 12,
} SinkFeatures;

/* The sink borrows everything that this points to. */
typedef struct SinkSpec {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination;
        const char *database; /* the name of the source database */
        PositionFormat format_position;
        bool read_only;         /* the sink must not create, claim or write anything */
        uint64_t patience_usec; /* if not 0, how long open() waits for a destination that does not answer */
        /* The destination is known to have had all changes up to this position, and the ring no longer has them.
         * So a sink that finds an earlier position must not discard what follows it. May be 0. */
        Position floor;
} SinkSpec;

/* The first member of each driver's own struct. */
typedef struct Sink {
        const SinkOps *ops;
        SinkSpec spec;
        ShortText hash_kind;  /* set by open() if the destination can compute sums of rows; see HashRanges */
        uint64_t database_id; /* set by open() if an extractor could read the destination; see change/origin.h */
        sd_id128_t claim_id;  /* set by a claim, for join() on other connections */
        char **warnings;      /* see sink_warn(); the caller takes them */
} Sink;

typedef enum ProgressMode {
        PROGRESS_READ,
        PROGRESS_READ_POSITION, /* the sink may leave out the tables' checkpoints */
        /* First takes a snapshot of the destination, which all later reads see until the sink is freed. Only for a
         * read_only sink with SINK_TABLES. */
        PROGRESS_SNAPSHOT,
        /* First fences off every connection that has claimed or joined before, and waits for the outcome of their
         * commits. */
        PROGRESS_CLAIM,
        /* The same, when all tables are about to be copied again. A destination that has lost part of its data is then
         * accepted as it is. */
        PROGRESS_CLAIM_AFRESH,
        N_PROGRESS_MODES,
} ProgressMode;

static inline bool progress_mode_claims(ProgressMode mode) {
        return mode == PROGRESS_CLAIM || mode == PROGRESS_CLAIM_AFRESH;
}

/* The definition that a table should have at the destination. */
typedef struct SinkTableSpec {
        const Table *table;
        const char *origin; /* if not NULL, this server's rows are those that have its name in this column */
} SinkTableSpec;

/* The first member of each driver's own struct for an open table. It borrows what the spec points to. */
typedef struct SinkTable {
        SinkTableSpec spec;
        bool exact;       /* the table has no other columns, so a delete and an insert can replace an update */
        bool ordered;     /* a trigger or a consumer sees each change, so changes must not be merged or reordered */
        bool was_created; /* the open_table() that gave this has created the table */
        /* A unique or exclusion constraint beside hde's key can make rows of different ranges collide. */
        bool has_other_unique;
        bool has_derived; /* the table has generated columns at the source, and generates them all too */
        /* If not NULL, write() also inserts rows in this format, which have the source's types. */
        const char *raw_format;
} SinkTable;

typedef enum OpenTableMode {
        OPEN_EXISTING,
        OPEN_OR_CREATE,
        /* Like OPEN_EXISTING, but a sink with SINK_PIPELINED does not wait for the answer. It assumes that the table is
         * exact and not ordered. If the table cannot be opened, or a wrong assumption could alter the result, a later
         * call fails, and so does every call after it until the rollback. */
        OPEN_AHEAD,
} OpenTableMode;

/* What one write() applies. Exactly one member is set, and `set` only for a sink with SINK_SETS. */
typedef struct SinkRows {
        const Change *change;
        const RowSet *set;
        const RawRows *raw;
} SinkRows;

/* One step of altering a table after its definition has changed at the source. No step destroys a value. It is not an
 * error if the step has already been taken at the destination, by hand or for another server. */
typedef enum AlterationKind {
        /* Creates `type`, or alters it from old_form if that is not NULL. Refuses another type of its name. This step
         * does destroy the values of a composite's dropped field, so it refuses to drop one if `name` is set, which is
         * the label of an archive that has the type. For a row type it changes nothing, and returns whether the
         * destination has a table that gives it. */
        ALTER_TYPE,
        ALTER_SET_TYPE_ASIDE, /* renames old_form to `name`, unless it already is exactly `type`, which may be NULL */
        ALTER_DROP_TYPE,      /* old_form, unless something depends on it */
        ALTER_RENAME_TABLE,   /* from old_schema and old_name */
        ALTER_RENAME_COLUMN,  /* from old_name to name */
        ALTER_ADD_COLUMN,    /* `column` or `derived`; this server's rows get column->fill, and later rows no default */
        ALTER_RETYPE_COLUMN, /* `column`, which had old_type; a column that can hold the new values may stay as it is */
        ALTER_RELAX_COLUMN,  /* column `name`, if it exists, becomes nullable and is no longer generated */
        ALTER_KEY,           /* if the destination's key is old_key, replace it with the table's key, or drop it */
        ALTER_ANALYZE,       /* update the table's statistics, if the user has the right to */
        /* Meets the fates of the table's `partitions`. This is the one step that removes rows. A partition whose label
         * is in `objects` is a table of its own at the source, and is detached. Returns PartitionsOutcome. */
        ALTER_PARTITIONS,
        /* For SINK_INHERITANCE. The parent is old_schema and old_name. These return 1, or 0 if the destination
         * refuses. For ALTER_INHERIT, `objects` has the dropped columns that the parent keeps. If the child has any of
         * them with another type, the step gives those and returns 0. */
        ALTER_INHERIT,
        ALTER_DISINHERIT,
        /* The source has dropped column `name`. It is relaxed, and loses its default and its constraints. */
        ALTER_RETIRE_COLUMN,
        /* The next three are for apply/former_names.h. Gives a key for each of the destination's own objects that
         * depend on the table, or on its column `name`. That has just been renamed from old_name. */
        ALTER_LIST_DEPENDENTS,
        /* The table has taken the name of the one that is now old_schema.old_name, and gets its `objects`. Gives the
         * keys of those that it got. */
        ALTER_HAND_OVER_TABLE,
        ALTER_HAND_OVER_COLUMN, /* the same for column `name`, from column old_name */
        /* For a mirror, which loses what the source has dropped. These return 1, or 0 and the reason in ret_objects if
         * the destination refuses. */
        ALTER_DROP_TABLE,
        ALTER_DROP_COLUMN, /* `name` */
} AlterationKind;

/* The key of a generated column is this, followed by its name. Other keys are for people to read. */
#define SINK_GENERATED_COLUMN_KEY "column "

typedef enum PartitionsOutcome {
        PARTITIONS_ALTERED = 1 << 0,  /* the destination's own partitions have changed */
        PARTITIONS_IN_DOUBT = 1 << 1, /* it could not remove exactly the rows that it was asked to */
} PartitionsOutcome;

/* Whether old_schema and old_name are those of a table. */
static inline bool alteration_names_table(AlterationKind kind) {
        return kind == ALTER_RENAME_TABLE || kind == ALTER_INHERIT || kind == ALTER_DISINHERIT ||
               kind == ALTER_HAND_OVER_TABLE;
}

typedef struct Alteration {
        AlterationKind kind;
        /* The table after all steps. The destination already has its name, except during ALTER_RENAME_TABLE. */
        const SinkTableSpec *spec;
        const char *old_schema, *old_name, *name;
        const Column *column;
        const DerivedColumn *derived;
        const char *old_type;
        char *const *old_key;
        char *const *objects;
        bool old_is_live;    /* the source still has what old_name stands for */
        char ***ret_objects; /* a list to add to */
        const UserType *type, *old_form;
} Alteration;

/* For SINK_TABLES. */
typedef struct DdlOps {
        /* The table must not be open. The steps for types return 1 if they have changed anything. Labels that they
         * have added can be used only after a commit. */
        int (*alter)(Sink *s, const Alteration *alteration, Error *error);
        /* Removes this server's rows, whatever columns the table has. A missing table is not an error. With
         * KEEP_READERS it takes longer, but never locks readers out. */
        int (*clear)(Sink *s, const SinkTableSpec *spec, bool keep_readers, Error *error);
        /* Checks a definition that another machine has sent. Whatever could do more than describe a table is refused
         * or removed. NULL if the driver never uses a part of a definition as SQL. */
        int (*validate)(Sink *s, Table *table, Error *error);
} DdlOps;

/* For SINK_TABLES: reading rows back, to compare them with the source. Without PROGRESS_SNAPSHOT, a sink also sees its
 * own uncommitted rows. While a scan is unfinished, and after any of these functions has failed, the only other calls
 * allowed are rollback(), close_table() and free().
 *
 * RANGE is NULL for all rows. If the destination's column cannot be ordered exactly as key_range.h asks, the call fails
 * with -EOPNOTSUPP. That failure alone leaves the sink as it was. */
typedef struct ScanOps {
        /* Returns 1 if this server has a row in RANGE, else 0. */
        int (*has_rows)(Sink *s, SinkTable *t, const KeyRange *range, Error *error);
        /* Starts reading this server's rows, in any order. ONLY is NULL for all of RANGE. Fills in RET_EQUIVALENCE
         * for each of the table's columns. Returns -EAGAIN if the snapshot can no longer show the table. */
        int (*begin)(Sink *s, SinkTable *t, const KeyRange *range, const HashRanges *only, Equivalence *ret_equivalence,
                     Error *error);
        /* Returns 0 after the last row. A row has all columns of the table, including the origin, each in the format
         * of its ValueKind. A value that cannot have come from the source is given as invalid UTF-8. The row is valid
         * until the next call. */
        int (*next)(Sink *s, const Value **ret, Error *error);
        /* Only for a sink with a hash_kind. sum_begin() asks the destination to hash the rows that a scan would give,
         * without the origin, and does not wait. sum_end() must come next, and fills in one sum for each range. */
        int (*sum_begin)(Sink *s, SinkTable *t, const KeyRange *range, const HashRanges *ranges, Error *error);
        int (*sum_end)(Sink *s, RangeSum *ret, size_t n_ranges, Error *error);
} ScanOps;

typedef enum ObjectAction {
        OBJECT_CREATE,
        OBJECT_REPLACE, /* what depends on `old` is kept, and so are its grants */
        OBJECT_RENAME,
        OBJECT_DROP,    /* `old`, and nothing that depends on it */
        OBJECT_ADVANCE, /* runs the object's `advance` */
        N_OBJECT_ACTIONS,
} ObjectAction;

static inline bool object_action_needs_object(ObjectAction action) {
        return action != OBJECT_DROP;
}

static inline bool object_action_needs_old(ObjectAction action) {
        return action != OBJECT_CREATE && action != OBJECT_ADVANCE;
}

/* For SINK_TABLES: the objects of a destination with schema = "mirror". These need no claim, and no transaction may be
 * open. Each commits its own work. */
typedef struct MirrorOps {
        /* Lists the objects in SCHEMAS, and all that hde has made. REFUSAL is the message with which this driver has
         * refused a row, or NULL. Gives -EAGAIN if DDL has got in the way. */
        int (*list)(Sink *s, char *const *schemas, const char *refusal, SchemaObjects *ret, Error *error);
        /* OBJECT is the source's, and OLD the destination's; an action that needs only one has NULL for the other.
         * Records that hde has made the object. Gives -EBUSY if a lock was not to be had at once, -ENOTUNIQ if the rows
         * do not allow the object, and -EIO or -EACCES if the destination refuses. The sink stays usable after those.
         */
        int (*apply)(Sink *s, ObjectAction action, const SchemaObject *object, const SchemaObject *old, Error *error);
        /* The last two are only for SINK_ALL_OBJECTS. This one records that exactly these are hde's, each with its key,
         * address, made_from and made_as. */
        int (*own)(Sink *s, const SchemaObjects *objects, Error *error);
        /* Gives, for each of the REQUIREMENTS of objects, the statement with which an administrator meets it, or "" if
         * it is met. */
        int (*remedy)(Sink *s, char *const *requirements, char ***ret, Error *error);
} MirrorOps;

/* For SINK_SAVEPOINTS. */
typedef struct SavepointOps {
        /* Replaces the previous savepoint. May buffer. */
        int (*set)(Sink *s, Error *error);
        /* Undoes what was written since the savepoint. The transaction and its open tables are usable afterwards, even
         * if a write had failed. */
        int (*rollback_to)(Sink *s, Error *error);
} SavepointOps;

/* The sequence that fills a column of the table schema.name. If column is NULL, the sequence schema.name. */
typedef struct SequencePlace {
        const char *schema, *name, *column;
} SequencePlace;

typedef struct SinkSequence {
        char *label; /* for messages; the caller frees it */
        Sequence sequence;
        bool has_rows;
        /* The highest number within the sequence's bounds in any column that it fills; the lowest if it counts down. */
        int64_t furthest_row;
} SinkSequence;

typedef enum SequenceFinding {
        SEQUENCE_MISSING,
        SEQUENCE_FOUND,
        SEQUENCE_NEEDLESS, /* the destination computes the column's next number from the rows */
} SequenceFinding;

/* For SINK_SEQUENCES. These need no claim and no commit, and leave the sink usable after any error but -ENOTCONN. */
typedef struct SequenceOps {
        /* Returns a SequenceFinding, and sets RET only for SEQUENCE_FOUND. */
        int (*find)(Sink *s, const SequencePlace *place, SinkSequence *ret, Error *error);
        int (*set)(Sink *s, const SequencePlace *place, int64_t value, bool used, Error *error);
} SequenceOps;

/* For SINK_ORIGIN. */
typedef struct OriginOps {
        /* Gives a text that identifies this running database. Returns 1 if the database keeps its log for some reader,
         * else 0. */
        int (*instance)(Sink *s, ShortText *ret, Error *error);
        /* Only for a sink with a database_id. Everything that is written from now on has this origin, also after a
         * commit or a rollback. An extractor that reads the destination finds the origin in the log. */
        int (*set)(Sink *s, const char *origin, Error *error);
} OriginOps;

struct SinkOps {
        const char *scheme;
        SinkFeatures features; /* behind a receiver, they are known only once the sink is open */

        /* Checks the url and any settings that only this driver has, without I/O. Each problem is a MSG_CONFIG that
         * begins with its location. */
        void (*check_config)(const DestinationConfig *destination, ErrorList *problems);
        /* The local file that the units must be able to write to. NULL if the driver writes no file. */
        char *(*path)(const SinkSpec *spec);

        int (*open)(const SinkSpec *spec, Sink **ret, Error *error);
        /* Rolls back. All tables must be closed first. */
        Sink *(*free)(Sink *s);

        /* Checks that hde could store its position at the destination. */
        int (*check)(Sink *s, Error *error);
        /* Reads the stored progress. */
        int (*progress)(Sink *s, ProgressMode mode, Progress *ret, Error *error);
        /* Only for SINK_TABLES. Shares the claim that another connection of the same sender has made, without fencing
         * that one off. Fails with MSG_DESTINATION_FENCED if there has been a later claim.
         *
         * From now on, commit() stores rows and progress->tables.entries, and ignores the rest of the progress. The
         * claiming connection must already have committed the init_id and the format that those checkpoints belong
         * to, and no two connections may store the checkpoint of the same table at once. */
        int (*join)(Sink *s, sd_id128_t claim_id, Error *error);

        /* Changes nothing, and fails where open_table() would. Returns 1 if the table holds rows (with an origin: rows
         * of this server), and 0 if it is empty or missing. A change log returns 1 if it holds changes that the
         * initialisation INIT_ID did not write.
         *
         * It also refuses a table whose values would mean something else there, as with another type of the same name.
         * After PROGRESS_SNAPSHOT it refuses any difference in a user type, even one that does no harm. */
        int (*inspect)(Sink *s, const SinkTableSpec *spec, sd_id128_t init_id, Error *error);
        /* Destroys nothing. Refuses a table that cannot take the rows, with MSG_DESTINATION_TABLE or _PRIVILEGE. After
         * a rollback, an open table can only be closed. */
        int (*open_table)(Sink *s, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error);
        SinkTable *(*close_table)(Sink *s, SinkTable *t);

        /* Applies a change or a set of rows. It may buffer them, so that a later call reports their error. To learn
         * the outcome of one write(), call flush() straight after it.
         *
         * A truncate removes this server's rows. An update leaves the columns of absent values as they are. In a table
         * without a key, `before` selects one of the rows that equal it.
         *
         * A conflict is -ENOENT (no row to update or delete) or -EEXIST (the key of an OP_INSERT is taken). It leaves
         * the transaction usable, without that change. A value that would be rounded, cut or refused gives
         * MSG_DESTINATION_REJECTED, naming the table and the column; the caller adds the key.
         *
         * A set fails if its outcome might differ from that of writing each of its rows. The error need not say which
         * row it was: the caller rolls back and writes them one by one. */
        int (*write)(Sink *s, SinkTable *t, SinkRows rows, Error *error);
        int (*flush)(Sink *s, Error *error);
        /* Commits the rows together with PROGRESS, whose `tables` has only what changes. If another sender has claimed
         * or changed the position since this sink's claim, nothing is applied, and the error is
         * MSG_DESTINATION_FENCED. The commit is durable on return, unless the sink has SINK_PIPELINED. */
        int (*commit)(Sink *s, const Progress *progress, Error *error);
        /* Only for SINK_PIPELINED. Returns 1 once for each commit that has become durable, in their order, or 0 at
         * UNTIL_USEC or once WAKE_FD, which may be -1, is readable. Any later call may report that a commit has failed,
         * and nothing after that commit takes effect until the rollback. This function reports the failure only after
         * all the commits before it. */
        int (*durable)(Sink *s, int wake_fd, uint64_t until_usec, Error *error);
        void (*rollback)(Sink *s);

        /* Use a group only if `features` says so. `ddl` must stay the first of them. */
        const DdlOps *ddl;
        const ScanOps *scan;
        const MirrorOps *mirror;
        const SavepointOps *savepoints;
        const SequenceOps *sequences;
        const OriginOps *origin;
};

_Static_assert(offsetof(SinkOps, ddl) - offsetof(SinkOps, check_config) <= 16 * sizeof(void (*)(void)),
               "SinkOps may have at most 16 functions. Merge two, or put the new one in an optional group.");

/* The driver for a url, or NULL with ERROR naming the drivers that exist. */
const SinkOps *sink_find(const Endpoint *endpoint, Error *error);

static inline bool sink_has(const Sink *s, SinkFeatures feature) {
        return s->ops->features & feature;
}

static inline int sink_write_change(Sink *s, SinkTable *t, const Change *change, Error *error) {
        return s->ops->write(s, t, (SinkRows){.change = change}, error);
}

static inline int sink_write_set(Sink *s, SinkTable *t, const RowSet *set, Error *error) {
        return s->ops->write(s, t, (SinkRows){.set = set}, error);
}

/* Commits, and returns when that is durable. No earlier commit may be pending. */
int sink_commit_and_wait(Sink *s, const Progress *progress, Error *error);

/* For DdlOps.alter: tells the operator what a step has done to an object that only the destination has. The text
 * continues "At destination NAME, ", and is logged once the transaction is committed. */
void sink_warn(Sink *s, const char *format, ...) _printf_(2, 3);

static inline Sink *sink_free(Sink *s) {
        if (s)
                s->warnings = strv_free(s->warnings);
        return s ? s->ops->free(s) : NULL;
}
DEFINE_CLEANUP(Sink *, sink_free)
