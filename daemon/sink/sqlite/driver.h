#pragma once

/* What the files of the SQLite sink share. */

#include <sqlite3.h>

#include "sink/sql/position.h"
#include "sink/sql/statement.h"

#define SQLITE_POSITION_TABLE "hde_position"
#define SQLITE_OBJECTS_TABLE "hde_objects"
/* A name that a table has for a moment while it is altered. */
#define SQLITE_SPARE_TABLE "hde_being_altered"

/* The declared type of a column whose decimals are numbers where they fit one, and else text. SQLite alters no value
 * in a column whose type has the word BLOB in it. */
#define SQLITE_DECIMAL_TYPE "DECIMAL_BLOB"

DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)

/* What SQLite turns a value into when it stores it in a column. */
typedef enum Affinity {
        AFFINITY_NONE,
        AFFINITY_TEXT,
        AFFINITY_NUMERIC, /* INTEGER stores alike */
        AFFINITY_REAL,
        AFFINITY_DECIMAL, /* SQLite sees no affinity; the declared type is SQLITE_DECIMAL_TYPE */
} Affinity;

typedef struct SqliteTable {
        SqlTable sql;
        char *name; /* not quoted */
        Affinity *affinities;
        int rowid; /* the index of the source's column that is the INTEGER PRIMARY KEY, or -1 */
        bool strict;
        int schema_version; /* the file's, when the table was loaded */
} SqliteTable;

/* A name in the file, and the source's table that has taken it. */
typedef struct SqliteName {
        char *name;
        char *label;
} SqliteName;

typedef struct SqliteScan SqliteScan;

typedef struct SqliteSink {
        Sink base;
        char *path;
        sqlite3 *db; /* NULL if there is no file and the sink is read_only */
        SqlClaim claim;
        uint64_t busy_until_usec;

        int schema_version; /* the file's, when the transaction began or a table was last loaded */
        uint64_t n_transactions;
        bool in_transaction;
        bool has_search_indexes;  /* the transaction may have created some */
        bool has_unchecked_views; /* see sqlite_run_unchecked() */
        bool failed;              /* the transaction has failed, and can only be rolled back */
        bool marked;              /* the transaction has a savepoint */

        SqliteName *names;
        size_t n_names;
        sqlite3_stmt *advance;
        sqlite3_stmt *echo;
        SqliteScan *scan;
        Buffer scratch;
} SqliteSink;

extern const SinkOps sqlite_sink;

/* file.c */
int sqlite_open(SqliteSink *s, Error *error);
void sqlite_close(SqliteSink *s);
/* Gives -ENOTCONN if the path no longer names the file that is open. */
int sqlite_check_in_place(const SqliteSink *s, Error *error);
/* Empties the write-ahead log if it has grown large and nobody needs it. */
void sqlite_shrink_wal(SqliteSink *s);
int sqlite_sink_check(Sink *sink, Error *error);

/* error.c */
/* Fills ERROR from the last call that failed. DOING is as in "Cannot DOING at destination edge". Returns -ENOTCONN for
 * all that waiting may cure, and -EINVAL where SQLite has turned down the statement or its values. */
int sqlite_error(SqliteSink *s, const char *doing, Error *error);
int sqlite_unreachable(const SqliteSink *s, const char *doing, const char *reason, const char *hint, Error *error);
/* Checks that the database and its WAL file could be written, or created. */
int sqlite_check_writable(const SqliteSink *s, Error *error);

/* database.c */
/* Binds the PARAMETERS, which it borrows, to $1 and on. */
int sqlite_bind_texts(SqliteSink *s, sqlite3_stmt *statement, const char *const *parameters, size_t n_parameters,
                      const char *doing, Error *error);
int sqlite_prepare(SqliteSink *s, const char *sql, const char *doing, sqlite3_stmt **ret, Error *error);
/* Prepares SQL and binds the NULL-terminated PARAMETERS. */
int sqlite_query(SqliteSink *s, const char *sql, const char *const *parameters, const char *doing, sqlite3_stmt **ret,
                 Error *error);
/* 1 for a row, 0 at the end. */
int sqlite_step(SqliteSink *s, sqlite3_stmt *statement, const char *doing, Error *error);
int sqlite_run(SqliteSink *s, const char *sql, const char *doing, Error *error);
int sqlite_read_schema_version(SqliteSink *s, Error *error);
/* Does nothing if a transaction is open. */
int sqlite_begin(SqliteSink *s, Error *error);
int sqlite_commit(SqliteSink *s, Error *error);
void sqlite_sink_rollback(Sink *sink);
int sqlite_savepoint_set(Sink *sink, Error *error);
int sqlite_savepoint_rollback_to(Sink *sink, Error *error);

static inline const char *sqlite_text(sqlite3_stmt *statement, int column) {
        return (const char *) sqlite3_column_text(statement, column);
}

/* position.c */
int sqlite_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error);
int sqlite_sink_join(Sink *sink, sd_id128_t claim_id, Error *error);
int sqlite_sink_commit(Sink *sink, const Progress *progress, Error *error);

/* alter.c */
int sqlite_sink_alter(Sink *sink, const Alteration *alteration, Error *error);
int sqlite_sink_clear(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error);

/* partitions.c */
int sqlite_partitions_alter(SqliteSink *s, const SinkTableSpec *spec, Error *error);
/* See sqlite_definition_constraints(). */
int sqlite_read_constraints(SqliteSink *s, const SqliteTable *t, char ***ret, Error *error);

/* hand_over.c */
/* Runs an ALTER TABLE that may break views until a later step mends them. The commit fails if none has. */
int sqlite_run_unchecked(SqliteSink *s, const char *sql, const char *doing, Error *error);
int sqlite_check_views(SqliteSink *s, Error *error);
int sqlite_list_dependents(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error);
int sqlite_hand_over_table(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error);
int sqlite_hand_over_column(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error);
/* For a column that the source has dropped: its indexes stop being unique, and the operator hears what uses it. */
int sqlite_retire_dependents(SqliteSink *s, const SqliteTable *t, const char *column, Error *error);

/* rebuild.c */
/* The statement that made the table. */
int sqlite_definition_read(SqliteSink *s, const SqliteTable *t, char **ret, Error *error);
/* Recreates the table from BODY, which follows the name in CREATE TABLE, with its rows, indexes and triggers. The
 * column TO_TEXT, if not NULL, keeps every digit of its numbers on becoming TEXT. */
int sqlite_rebuild(SqliteSink *s, const SqliteTable *t, const char *body, const char *to_text, Error *error);

/* sequences.c */
int sqlite_sink_find_sequence(Sink *sink, const SequencePlace *place, SinkSequence *ret, Error *error);
int sqlite_sink_set_sequence(Sink *sink, const SequencePlace *place, int64_t value, bool used, Error *error);

/* table.c */
/* What the table schema.name is called in the file, not quoted. */
char *sqlite_table_name(const char *schema, const char *name);
SqliteTable *sqlite_table_new(const SqliteSink *s, const SinkTableSpec *spec);
SqliteTable *sqlite_table_free(SqliteTable *t);
DEFINE_CLEANUP(SqliteTable *, sqlite_table_free)
/* Refuses names that SQLite cannot give the table or its columns, and reserves the table's name. */
int sqlite_table_take_names(SqliteSink *s, const SqliteTable *t, Error *error);
void sqlite_table_release_name(SqliteSink *s, const SqliteTable *t);
/* Returns whether the table exists. */
int sqlite_table_find(SqliteSink *s, const SqliteTable *t, Error *error);
int sqlite_table_load_columns(SqliteSink *s, SqliteTable *t, Error *error);
/* Loads T again if the file's schema has changed, since a column may now convert values that it used to keep. */
int sqlite_table_refresh(SqliteSink *s, SqliteTable *t, Error *error);
int sqlite_sink_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error);
int sqlite_sink_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error);
SinkTable *sqlite_sink_close_table(Sink *sink, SinkTable *table);

/* search_index.c */
/* Takes note of what a statement that has just run has cost. */
void sqlite_search_count(const SqliteSink *s, SqliteTable *t, sqlite3_stmt *statement);
int sqlite_search_index_if_it_pays(SqliteSink *s, SqliteTable *t, Error *error);
/* Comes before a commit, and before a table is altered. */
int sqlite_search_drop_indexes(SqliteSink *s, Error *error);

/* dialect.c */
extern const SqlDialect sqlite_dialect;

/* decimal.c */
typedef struct StoredDecimal {
        int type; /* SQLITE_INTEGER, SQLITE_FLOAT, or SQLITE_TEXT if no number would do */
        int64_t integer;
        double real;
} StoredDecimal;

/* Whether COLUMN is a decimal that is stored as a number where it can be. */
static inline bool decimal_is_numeric(const Column *column, Affinity affinity) {
        return column->kind == KIND_DECIMAL && affinity != AFFINITY_TEXT && affinity != AFFINITY_NONE;
}

/* Whether every finite value of the source's TYPE is stored as a number. */
bool decimal_type_fits_a_number(TypeDetails type);
StoredDecimal decimal_to_stored(const Value *value, Affinity affinity);
/* Prints the decimal that a stored double stands for. */
void decimal_put_real(double real, Buffer *b);

/* values.c */
Affinity affinity_of(const char *declared_type, bool strict);
/* Binds one value, or the parameters of the table's plan. Both refuse a value that its column would alter. */
int sqlite_bind_value(SqliteSink *s, const SqliteTable *t, sqlite3_stmt *statement, int index, const SqlParameter *p,
                      Error *error);
int sqlite_bind_plan(SqliteSink *s, const SqliteTable *t, sqlite3_stmt *statement, Error *error);

/* scan.c */
int sqlite_scan_take_snapshot(SqliteSink *s, Error *error);
int sqlite_sink_has_rows(Sink *sink, SinkTable *table, const KeyRange *range, Error *error);
int sqlite_sink_scan(Sink *sink, SinkTable *table, const KeyRange *range, const HashRanges *only,
                     Equivalence *ret_equivalence, Error *error);
int sqlite_sink_scan_next(Sink *sink, const Value **ret, Error *error);
SqliteScan *sqlite_scan_free(SqliteScan *scan);

/* rows.c */
int sqlite_sink_write(Sink *sink, SinkTable *table, SinkRows rows, Error *error);

/* mirror.c */
/* Returns whether hde has made that index for a mirror. */
int sqlite_is_mirrored(SqliteSink *s, const char *index, Error *error);
int sqlite_mirror_list(Sink *sink, char *const *schemas, const char *refusal, SchemaObjects *ret, Error *error);
int sqlite_mirror_apply(Sink *sink, ObjectAction action, const SchemaObject *object, const SchemaObject *old,
                        Error *error);
/* ALTER_DROP_TABLE and ALTER_DROP_COLUMN. */
int sqlite_drop_leftover(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error);
