#pragma once

/* What the files of the PostgreSQL sink share. */

#include "db/postgresql/money.h"
#include "db/postgresql/scan.h"
#include "sink/postgresql/binary.h"
#include "sink/sql/position.h"
#include "sink/sql/statement.h"

/* When a column's values are tried against its type before they are written. */
typedef enum PgCheck {
        CHECK_NEVER,
        CHECK_ROWS,   /* the server refuses what does not fit, and the check only serves to name the column */
        CHECK_ALWAYS, /* the server might round or cut in silence */
} PgCheck;

/* The destination's side of one of the source's columns. */
typedef struct PgColumn {
        char *type;          /* as declared. An explicit cast to it may cut, so it never makes a value that is stored */
        char *base;          /* without domains and modifiers */
        char *equality;      /* the operator, or NULL if there is none */
        char *closed_schema; /* its type's, if the user may not use that */
        bool domain;
        bool container; /* its equality fails if that of its elements or fields is missing */
        bool number;
        bool retyped;            /* its type is not the source's */
        Equivalence equivalence; /* what a value keeps of the source's, if it is stored faithfully */
        PgEncoder encode;        /* or NULL */
        PgCheck check;
        uint64_t check_statement;
} PgColumn;

typedef struct PgTable {
        SqlTable sql;
        PgColumn *columns;
        size_t n_columns;
        char *oid;
        PgMoney *money; /* NULL unless amounts go into a column of type money */
        bool can_truncate;
        bool copies_text; /* a column or a value had no binary form */

        uint64_t signature; /* of the names and types that its columns had when it was loaded */
        uint64_t guard_statement;
        uint64_t guarded_in; /* the last transaction that has made sure of them */
} PgTable;

typedef enum PgExpect {
        EXPECT_SUCCESS,
        EXPECT_ROW,       /* one row; else it is a conflict */
        EXPECT_COUNT,     /* n_rows; else the set has failed */
        EXPECT_FAITHFUL,  /* no row; one holds a value of `column` that would be altered */
        EXPECT_SIGNATURE, /* columns that have `signature` */
        EXPECT_POSITION,  /* a division by zero means that the sender is fenced off */
} PgExpect;

/* A statement that was sent and whose outcome has not been read. */
typedef struct PgPending {
        PgExpect expect;
        const PgTable *table; /* NULL if there is none, or it has been freed since */
        SqlVerb verb;
        size_t column;
        uint64_t n_rows;
        uint64_t signature;
} PgPending;

/* Each is a text or a text[] in binary form, which needs neither escaping nor a NUL at its end. */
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
        bool replica;   /* triggers, rules and foreign keys keep quiet */
        bool utf8;
        SqlClaim claim;
        bool may_delete_checkpoints;

        uint64_t n_transactions;
        bool in_transaction;
        bool frozen;
        bool failed;      /* only a rollback helps */
        bool lost;        /* only a new connection helps */
        uint64_t n_marks; /* in this transaction; the last one is still open */

        char *origin;            /* see OriginOps.set */
        uint64_t origin_sent_in; /* the value of n_transactions when it was last written to the WAL */
        uint64_t origin_statement;

        char **owed_keys; /* statements; see pg_table_owe_key() */

        PgPending *pending;
        size_t n_pending;
        size_t unflushed_bytes;
        PgPending copy; /* what the open COPY has been given */
        bool copying;
        uint64_t copied_bytes;

        /* Prepared statements are numbered from 1. Those up to n_forgotten are gone from the server. */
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

/* pipeline.c. Whatever sends a statement begins a transaction if there is none. */
void pg_parameters_reset(PgParameters *p, size_t capacity);
void pg_parameters_add(PgParameters *p, Oid type, const char *data, size_t size);
void pg_parameters_done(PgParameters *p);
/* Empties the buffer for a statement's text, and gives it. */
Buffer *pg_sink_sql(PgSink *s);
/* Whether pg_sink_send() can do without the text of the statement that has this number. */
bool pg_sink_is_prepared(const PgSink *s, uint64_t number);
/* Sends s->sql with s->parameters. With NUMBER it is prepared, unless it is already, and *number kept up to date. */
int pg_sink_send(PgSink *s, uint64_t *number, PgPending pending, Error *error);
int pg_sink_send_command(PgSink *s, const char *sql, const PgTable *table, Error *error);
/* Reads and judges all that is outstanding. After that, the connection takes pg_query(). */
int pg_sink_settle(PgSink *s, Error *error);
/* The same, with a transaction open afterwards. */
int pg_sink_begin(PgSink *s, Error *error);
/* Opens the COPY in s->sql. Any other call ends it. */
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
/* Refuses a schema in which the user cannot create WHAT, and a missing one that the user cannot create. Else returns
 * whether it exists. */
int pg_schema_check(PgSink *s, const char *schema, const char *what, Error *error);
/* Makes it if it is missing, in the transaction. */
int pg_schema_create(PgSink *s, const char *schema, const char *what, Error *error);
/* Runs a CREATE in the transaction. Returns 1, or 0 if someone else has just made the same. */
int pg_create(PgSink *s, const char *sql, const char *what, Error *error);
/* A table is created without its key, since building that after the rows are in takes a fraction of the time. It is
 * owed until the commit, or until anything but a set of inserts comes. */
int pg_table_owe_key(PgSink *s, PgTable *t, Error *error);
int pg_sink_add_keys(PgSink *s, Error *error);
/* Returns 1, or 0 if someone else has just made the table. With READ_ONLY, only fails as it would without. */
int pg_table_create(PgSink *s, const PgTable *t, bool read_only, Error *error);
/* Makes those of TABLE's types that are missing. Returns whether there were any. */
int pg_types_create(PgSink *s, const PgTable *t, const Table *table, bool read_only, Error *error);
/* Refuses a name that PostgreSQL would cut. */
int pg_name_check(const PgSink *s, const PgTable *t, const char *name, Error *error);

/* sink/postgresql/ddl/alter.c */
int pg_sink_alter(Sink *sink, const Alteration *alteration, Error *error);
int pg_sink_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error);
/* Runs statements that need an owner, and gives them in the hint if they fail. The transaction stays usable. */
int pg_alter_run(PgSink *s, const PgTable *t, Error *error, const char *format, ...) _printf_(4, 5);

/* sink/postgresql/ddl/alter_column.c. T is the existing table, with at most the alteration's column and the origin. */
int pg_column_rename(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_column_add(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_column_retype(PgSink *s, PgTable *t, const Alteration *a, Error *error);
int pg_column_relax(PgSink *s, PgTable *t, const Alteration *a, Error *error);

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
/* Comes before each write, and sends something only before a transaction's first to that table. */
int pg_guard_send(PgSink *s, PgTable *t, Error *error);
/* Gives -ENOTCONN if RESULT, failed or not, shows that the table was altered; else 0. */
int pg_guard_judge(const PgSink *s, const PgPending *p, const PGresult *result, Error *error);

/* columns.c */
int pg_columns_load(PgSink *s, PgTable *t, Error *error);
void pg_column_done(PgColumn *c);
/* Whether every value of one type is one of the other, by their names. */
bool pg_type_holds_all_of(const char *to, const char *from);
bool pg_type_takes_any_text(const char *type);

/* dialect.c */
extern const SqlDialect pg_dialect;
/* A query that gives one of the values in the text[] $1, if the column would alter any. */
void pg_column_put_check(const PgTable *t, size_t column, Buffer *b);

/* rows.c */
/* Sends the table's plan for one row. */
int pg_row_send(PgSink *s, PgTable *t, PgPending pending, Error *error);
int pg_sink_write(Sink *sink, SinkTable *table, const Change *change, Error *error);

/* money.c: pg_sink_write() and pg_sink_write_set() for rows that may have amounts. */
int pg_sink_write_amounts(Sink *sink, SinkTable *table, const Change *change, Error *error);
int pg_sink_write_set_amounts(Sink *sink, SinkTable *table, const RowSet *rows, Error *error);
/* The fill of T's first column, or NULL, as a column of TYPE takes it. */
int pg_column_fill(PgSink *s, const PgTable *t, const char *type, char **ret, Error *error);
/* Refuses a generated column that would compute other amounts here than at the source. Unless it is about to be
 * created, it is refused only if the table has it with the source's constants. */
int pg_derived_check_currency(PgSink *s, const PgTable *t, const DerivedColumn *column, bool creating, Error *error);

/* arrays.c */
/* Makes s->parameters one text[] for each of the COLUMNS, from all rows of the set. */
void pg_arrays_pack(PgSink *s, const RowSet *rows, const SqlParameter *columns, size_t n_columns);
/* Sends the check of one column, for all rows of the set or for one value. */
int pg_check_set(PgSink *s, PgTable *t, const RowSet *rows, const SqlParameter *column, Error *error);
int pg_check_value(PgSink *s, PgTable *t, const SqlParameter *parameter, Error *error);

/* copy.c */
bool pg_copy_is_open(const PgSink *s, const PgTable *t);
/* Inserts the rows by the table's plan, and leaves the COPY open. ROW has room for one. */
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
