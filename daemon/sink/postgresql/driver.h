#pragma once

/* Declarations that the files of the PostgreSQL sink share. */

#include "db/postgresql/money.h"
#include "db/postgresql/scan.h"
#include "db/postgresql/search_path.h"
#include "sink/postgresql/binary.h"
#include "sink/sql/position.h"
#include "sink/sql/statement.h"

/* When to check, before a write, that the column's type would store a value unchanged. */
typedef enum PgCheck {
        CHECK_NEVER,
        CHECK_ROWS,   /* the server refuses a bad value itself; single rows are checked to name the column */
        CHECK_ALWAYS, /* the server might silently round or cut a value */
} PgCheck;

/* The destination's column for one of the source's columns. */
typedef struct PgColumn {
        /* As declared; an explicit cast to it may cut a value, so stored values are never cast to it. */
        char *type;
        char *base;          /* without domains and modifiers */
        char *equality;      /* the operator, or NULL if there is none */
        char *closed_schema; /* the schema of the type, if the user lacks USAGE on it */
        bool domain;
        bool container; /* an array or composite, whose = fails if an element's type has none */
        bool number;
        bool retyped;            /* the type differs from the source's */
        Equivalence equivalence; /* in what sense a correctly stored value equals the source's */
        PgEncoder encode;        /* NULL if hde cannot write the type's binary format */
        PgCheck check;
        uint64_t check_statement;
} PgColumn;

typedef struct PgTable {
        SqlTable sql;
        PgColumn *columns;
        size_t n_columns;
        char *oid;
        const char *user_path; /* the connection's */
        PgMoney *money;        /* NULL unless amounts go into a column of type money */
        bool can_truncate;
        bool copies_text; /* COPY uses text, because a column or a value had no binary format */

        uint64_t signature; /* a hash of the columns' names and types when the table was loaded */
        uint64_t guard_statement;
        uint64_t guarded_in; /* the last transaction that has checked the signature */
} PgTable;

typedef enum PgExpect {
        EXPECT_SUCCESS,
        EXPECT_ROW,       /* one row; none is a conflict */
        EXPECT_COUNT,     /* exactly n_rows, or the set has failed */
        EXPECT_FAITHFUL,  /* no row; a row holds a value that `column` would alter */
        EXPECT_SIGNATURE, /* columns that have `signature` */
        EXPECT_POSITION,  /* a division by zero means that the sender is fenced off */
} PgExpect;

/* A statement that has been sent, and whose result has not been read yet. */
typedef struct PgPending {
        PgExpect expect;
        const PgTable *table; /* NULL if there is none, or it has been freed since */
        SqlVerb verb;
        size_t column;
        uint64_t n_rows;
        uint64_t signature;
} PgPending;

/* The parameters of a statement. Values are sent as text or text[] in binary format, which needs no escaping and no
 * final NUL. */
typedef struct PgParameters {
        const char **values;
        int *sizes;
        int *formats;
        Oid *types;
        size_t n;
        size_t capacity;
} PgParameters;

typedef struct PgSink {
        Sink base;
        PgConnection *connection;
        char *user;     /* quoted, for hints */
        char *database; /* likewise */
        bool replica;   /* session_replication_role is replica, so triggers, rules and foreign keys do not fire */
        bool utf8;
        SqlClaim claim;
        bool may_delete_checkpoints;

        uint64_t n_transactions;
        bool in_transaction;
        bool has_snapshot;
        bool has_user_path;    /* the open pipeline has set it; see db/postgresql/search_path.h */
        bool failed;           /* the transaction has failed, and must be rolled back */
        bool lost;             /* the connection is unusable */
        uint64_t n_savepoints; /* savepoints in this transaction; only the last one is not released */

        char *origin;            /* see OriginOps.set */
        uint64_t origin_sent_in; /* the value of n_transactions when it was last written to the WAL */
        uint64_t origin_statement;

        char **deferred_keys; /* statements that add keys; see pg_table_defer_key() */
        char **before_commit; /* statements for pg_dependents_finish() */
        uint64_t altered_in;  /* the value of n_transactions at the last alteration */

        bool has_object_list; /* the table hde.objects is known to exist */

        PgPending *pending;
        size_t n_pending;
        size_t unflushed_bytes;
        PgPending copy; /* the expected result of the open COPY */
        bool copying;
        uint64_t copied_bytes;

        /* Prepared statements are numbered from 1. Those up to n_forgotten have been deallocated. */
        uint64_t n_prepared;
        uint64_t n_forgotten;
        uint64_t advance_statement, checkpoint_statement;

        PgScan scan;
        const PgTable *scanned;
        PgParameters parameters;
        Buffer sql;
        Buffer data;
} PgSink;

extern const SinkOps postgresql_sink;

/* pipeline.c. Every function that sends a statement begins a transaction if none is open. A command or a
 * statement on a table, and any after it in the pipeline, runs with the user path. Once the sink is settled, the path
 * is empty. */
void pg_parameters_reset(PgParameters *p, size_t capacity);
void pg_parameters_add(PgParameters *p, Oid type, const char *data, size_t size);
void pg_parameters_done(PgParameters *p);
/* Empties s->sql, the buffer for a statement's text, and returns it. */
Buffer *pg_sink_sql(PgSink *s);
/* Whether the statement with this number is prepared, so that pg_sink_send() does not need its text. */
bool pg_sink_is_prepared(const PgSink *s, uint64_t number);
/* Sends s->sql with s->parameters. If NUMBER is not NULL, the statement is prepared once, and *number identifies it. */
int pg_sink_send(PgSink *s, uint64_t *number, PgPending pending, Error *error);
int pg_sink_send_command(PgSink *s, const char *sql, const PgTable *table, Error *error);
/* Sends COMMIT, with the user path for the triggers that are deferred. pg_sink_settle() must follow. */
int pg_sink_send_commit(PgSink *s, Error *error);
/* Reads and checks the results of all statements that were sent. pg_query() may be used only after this. */
int pg_sink_settle(PgSink *s, Error *error);
/* Like pg_sink_settle(), but also begins a transaction if none is open. */
int pg_sink_begin(PgSink *s, Error *error);
/* Starts the COPY statement in s->sql. Any call other than pg_sink_copy_put() ends the COPY. */
int pg_sink_copy_begin(PgSink *s, const PgTable *t, Error *error);
/* Sends and empties s->data. */
int pg_sink_copy_put(PgSink *s, Error *error);
void pg_sink_forget_table(PgSink *s, const PgTable *t);
void pg_sink_rollback(Sink *sink);
int pg_savepoint_set(Sink *sink, Error *error);
int pg_savepoint_rollback_to(Sink *sink, Error *error);

/* origin.c */
/* Sets the sink's database_id. Only for a server with wal_level = logical. */
int pg_origin_set_up(PgSink *s, Error *error);
int pg_sink_set_origin(Sink *sink, const char *origin, Error *error);
/* Called before anything that changes rows. Sends the origin unless the open transaction already has it. */
int pg_origin_send(PgSink *s, Error *error);

/* position.c */
int pg_sink_check(Sink *sink, Error *error);
int pg_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error);
int pg_sink_join(Sink *sink, sd_id128_t claim_id, Error *error);
int pg_sink_commit(Sink *sink, const Progress *progress, Error *error);

/* sink/postgresql/ddl/create.c */
/* Returns whether the schema exists. Fails if the user may not create WHAT in it, or may not create the missing
 * schema. */
int pg_schema_check(PgSink *s, const char *schema, const char *what, Error *error);
/* Creates the schema in the open transaction, if it is missing. */
int pg_schema_create(PgSink *s, const char *schema, const char *what, Error *error);
/* Runs a CREATE in the transaction. Returns 1, or 0 if another session has just created the same object. */
int pg_create(PgSink *s, const char *sql, const char *what, Error *error);
/* A table is created without its key, because building the index after loading the rows is much faster.
 * pg_table_defer_key() notes the key, and pg_sink_add_keys() adds it before the commit, or before any write other than
 * a set of inserts. */
int pg_table_defer_key(PgSink *s, PgTable *t, Error *error);
int pg_sink_add_keys(PgSink *s, Error *error);
/* Returns 1, or 0 if another session has just created the table. With READ_ONLY, creates nothing, and only checks that
 * the table could be created. */
int pg_table_create(PgSink *s, const PgTable *t, bool read_only, Error *error);
/* The same with its key, and with the clause PARTITION_BY. */
int pg_table_create_partitioned(PgSink *s, const PgTable *t, const char *partition_by, Error *error);
/* Refuses a name that PostgreSQL would cut. */
int pg_name_check(const PgSink *s, const PgTable *t, const char *name, Error *error);

/* sink/postgresql/ddl/alter.c */
int pg_sink_alter(Sink *sink, const Alteration *alteration, Error *error);
int pg_sink_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error);
/* Runs statements that only the table's owner may run. If they fail, the hint quotes them, and the transaction stays
 * usable. */
int pg_alter_run(PgSink *s, const PgTable *t, Error *error, const char *format, ...) _printf_(4, 5);

/* sink/postgresql/ddl/alter_column.c. T is the existing table, with at most the alteration's column and the origin. */
int pg_column_rename(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_column_add(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_column_retype(PgSink *s, PgTable *t, const Alteration *a, Error *error);
/* Runs CHANGE, which begins "ALTER COLUMN", with whatever depends on COLUMN out of the way. */
int pg_column_change_type(PgSink *s, const PgTable *t, const char *column, const char *change, Error *error);
int pg_column_relax(PgSink *s, PgTable *t, const Alteration *a, Error *error);

/* sink/postgresql/ddl/inheritance.c */
int pg_inheritance_alter(PgSink *s, const PgTable *t, const Alteration *a, Error *error);

/* sink/postgresql/ddl/partitions.c */
int pg_partitions_alter(PgSink *s, const Alteration *a, Error *error);
/* Called instead of creating T, if that was a partition which hde has detached and emptied. It gets its name, and keeps
 * its indexes and grants. Returns 0 if there is none, or if the source has altered it since; it is then dropped. */
int pg_partition_take_back(PgSink *s, const PgTable *t, Error *error);

/* sink/postgresql/ddl/retire_column.c and hand_over.c. T is as above. */
int pg_column_retire(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_list_dependents(PgSink *s, const PgTable *t, const Alteration *a, Error *error);
int pg_hand_over_table(PgSink *s, const PgTable *t, const Alteration *a, Error *error);
int pg_hand_over_column(PgSink *s, const PgTable *t, const Alteration *a, Error *error);

/* table.c */
PgTable *pg_table_new(const PgSink *s, const SinkTableSpec *spec);
PgTable *pg_table_free(PgTable *t);
DEFINE_CLEANUP(PgTable *, pg_table_free)
/* Returns whether the table exists. */
int pg_table_load(PgSink *s, PgTable *t, Error *error);
int pg_sink_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error);
int pg_sink_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error);
SinkTable *pg_sink_close_table(Sink *sink, SinkTable *table);

/* schema_guard.c */
int pg_guard_load(PgSink *s, PgTable *t, Error *error);
/* Called before each write. Sends the check only before a transaction's first write to the table. */
int pg_guard_send(PgSink *s, PgTable *t, Error *error);
/* Returns -ENOTCONN if RESULT, which may be an error, shows that the table was altered; else 0. */
int pg_guard_check(const PgSink *s, const PgPending *p, const PGresult *result, Error *error);

/* columns.c */
int pg_columns_load(PgSink *s, PgTable *t, Error *error);
void pg_column_done(PgColumn *c);
/* Whether the type named TO can hold every value of the type named FROM. */
bool pg_type_holds_all_of(const char *to, const char *from);
bool pg_type_takes_any_text(const char *type);

/* dialect.c */
extern const SqlDialect pg_dialect;
/* Writes a query that returns one of the values in the text[] $1 that the column would alter, if there is any. */
void pg_column_put_check(const PgTable *t, size_t column, Buffer *b);

/* rows.c */
/* Sends the statement that t->sql.plan describes, for one row. */
int pg_row_send(PgSink *s, PgTable *t, PgPending pending, Error *error);
int pg_sink_write(Sink *sink, SinkTable *table, const Change *change, Error *error);

/* money.c. These convert amounts of money, and then call pg_sink_write() or pg_sink_write_set(). */
int pg_sink_write_amounts(Sink *sink, SinkTable *table, const Change *change, Error *error);
int pg_sink_write_set_amounts(Sink *sink, SinkTable *table, const RowSet *rows, Error *error);
/* Gives the fill value of T's first column in the format that TYPE accepts, or NULL if it has none. */
int pg_column_fill(PgSink *s, const PgTable *t, const char *type, char **ret, Error *error);
/* Refuses a generated column that would compute other amounts here than at the source. Unless it is about to be
 * created, it is refused only if the table has it with the source's constants. */
int pg_derived_check_currency(PgSink *s, const PgTable *t, const DerivedColumn *column, bool creating, Error *error);

/* arrays.c */
/* Sets s->parameters to one text[] for each of the COLUMNS, with the values of all rows of the set. */
void pg_arrays_pack(PgSink *s, const RowSet *rows, const SqlParameter *columns, size_t n_columns);
/* Sends the check of one column, for all rows of the set or for one value. */
int pg_check_set(PgSink *s, PgTable *t, const RowSet *rows, const SqlParameter *column, Error *error);
int pg_check_value(PgSink *s, PgTable *t, const SqlParameter *parameter, Error *error);

/* copy.c */
bool pg_copy_is_open(const PgSink *s, const PgTable *t);
/* Whether each column of T stores the source's binary values as they are. */
bool pg_copy_takes_raw(const PgSink *s, const PgTable *t);
int pg_copy_send_raw(PgSink *s, PgTable *t, const RawRows *rows, Error *error);
/* Inserts the columns that t->sql.plan writes, and leaves the COPY open. ROW is scratch space for one row. */
int pg_copy_send(PgSink *s, PgTable *t, const RowSet *rows, Value *row, Error *error);

/* sink/postgresql/ddl/sequences.c */
int pg_sink_find_sequence(Sink *sink, const SequencePlace *place, SinkSequence *ret, Error *error);
int pg_sink_set_sequence(Sink *sink, const SequencePlace *place, int64_t value, bool used, Error *error);

/* scan.c */
int pg_scan_take_snapshot(PgSink *s, Error *error);
int pg_sink_has_rows(Sink *sink, SinkTable *table, const KeyRange *range, Error *error);
int pg_sink_scan(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *only,
                 Equivalence *ret_equivalence, Error *error);
int pg_sink_scan_next(Sink *sink, const Value **ret, Error *error);
int pg_sink_sum_begin(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *ranges, Error *error);
int pg_sink_sum_end(Sink *sink, RangeSum *ret, size_t n_ranges, Error *error);

/* bulk_write.c */
int pg_sink_write_set(Sink *sink, SinkTable *table, const RowSet *rows, Error *error);

#define PG_TYPE_INFERRED 0
#define PG_TYPE_BYTEA 17
#define PG_TYPE_TEXT 25
#define PG_TYPE_TEXT_ARRAY 1009

/* sink/postgresql/ddl/validate.c */
int pg_sink_validate(Sink *sink, Table *table, Error *error);

/* sink/postgresql/ddl/mirror.c */
/* SQL for what precedes an address in hde.objects. An address is made of OIDs, so it must not match once the database
 * has been restored from a dump. */
#define PG_OBJECT_ADDRESS_PREFIX "'hde.objects'::regclass::oid || ' '"
/* Returns whether that table exists. */
int pg_mirror_has_list(PgSink *s, Error *error);
int pg_mirror_list(Sink *sink, char *const *schemas, const char *refusal, SchemaObjects *ret, Error *error);
int pg_mirror_apply(Sink *sink, ObjectAction action, const SchemaObject *object, const SchemaObject *old, Error *error);
int pg_mirror_own(Sink *sink, const SchemaObjects *objects, Error *error);
int pg_mirror_remedy(Sink *sink, char *const *requirements, char ***ret, Error *error);
/* ALTER_DROP_TABLE and ALTER_DROP_COLUMN. */
int pg_drop_leftover(PgSink *s, const PgTable *t, const Alteration *a, Error *error);
