#pragma once

/* A table at a SQL destination: how its columns correspond to the source's, and the errors that all dialects share. */

#include "sink/sink.h"

typedef struct SqlTable SqlTable;
typedef struct SqlStatement SqlStatement;

/* An OPERAND is a parameter, a literal or a column that holds one value as the driver sends it. */
typedef struct SqlDialect {
        const char *insert;     /* up to the table's name */
        const char *overriding; /* between an insert's columns and its values */
        const char *update;     /* up to the table's name */
        const char *is_null;
        const char *operator_schema; /* that of the built-in operators, where users can overload them; else NULL */
        bool derives;                /* it understands the source's expressions */

        int (*compare_names)(const char *a, const char *b);
        const char *(*column_type)(const Column *column);
        /* Appends an expression for the operand that can be assigned to that column. */
        void (*put_value)(const SqlTable *t, size_t column, const char *operand, Buffer *b);
        /* The condition that the column of the row called `t` has the operand's value, which is not NULL. */
        void (*put_match)(const SqlTable *t, size_t column, const char *operand, Buffer *b);
        /* Releases a statement that leaves the cache. May be NULL. */
        void (*forget)(SqlStatement *statement);
} SqlDialect;

typedef struct SqlColumn {
        bool found;
        bool generated; /* the destination computes it, so it is never written */
        bool fixed;     /* an insert can set it, but an update cannot */
} SqlColumn;

typedef struct SqlParameter {
        size_t column;
        const Value *value;
} SqlParameter;

/* What one statement does with each column; see statement.h. */
typedef struct SqlPlan {
        uint8_t *shape;           /* equal for plans that one statement can serve */
        SqlParameter *parameters; /* those that are written, then those that find the row */
        size_t n_parameters;
        size_t n_written;
} SqlPlan;

struct SqlStatement {
        uint8_t *shape;
        union { /* the driver's; zero until it has prepared the statement */
                void *handle;
                uint64_t number;
        };
};

/* What searching for a table's rows has cost in one transaction. A driver uses this to decide when to index the
 * table. */
typedef struct SqlSearch {
        uint64_t transaction; /* the driver's number for it */
        uint64_t n_searches;
        uint64_t work;       /* in the driver's unit */
        uint64_t next_check; /* when the driver next checks the cost */
        uint64_t map;        /* the number of the driver's map of the rows, or 0 */
} SqlSearch;

#define SQL_STATEMENTS_MAX 32

/* Each driver's own struct begins with this. */
struct SqlTable {
        SinkTable base;
        const SqlDialect *dialect;
        const Table *table;
        const char *server;
        const char *destination;

        char *name;           /* quoted */
        char *target;         /* the same, as it stands after FROM */
        char *own_rows;       /* a condition that leaves out the rows which are no server's; or NULL */
        const char *locator;  /* the hidden columns that tell equal rows apart, or NULL if there can be none */
        const char *shortcut; /* if not NULL, a condition that narrows the first search for a row without a key */
        int origin;           /* the index of that column, or -1 */
        bool unique;          /* the destination itself refuses a second row with the same key */
        bool partial;         /* `table` has only some of the source's columns, and the rest are ignored */
        SqlColumn *columns;   /* one for each of the source's */
        char **others;        /* the columns that only the destination has, except generated ones */

        SqlSearch search;
        bool map_refused; /* the destination refused to create the map of rows, and is not asked again */
        SqlPlan plan;
        SqlStatement *statements;
        size_t n_statements;
        size_t n_evicted;
};

/* The driver goes on to set name, target and locator. */
void sql_table_init(SqlTable *t, const SqlDialect *dialect, const Sink *sink, const SinkTableSpec *spec);
void sql_table_done(SqlTable *t);

/* TYPE with its COLLATE clause, if COLLATION is not NULL. */
char *sql_collated_type(const char *type, const char *collation);
char *sql_quote_name(const char *name);

/* The index of the source's column that NAME stands for at the destination, or -1. */
int sql_table_find(const SqlTable *t, const char *name);
/* Whether that column, which may be -1, helps to find a row of a table that has a key. */
bool sql_table_identifies(const SqlTable *t, int column);
bool sql_table_key_is_nullable(const SqlTable *t);

/* Takes note of one column of the existing table. REQUIRED says that an insert must give it a value. *ret is as from
 * sql_table_find(). */
int sql_table_adopt(SqlTable *t, const char *name, bool generated, bool required, int *ret, Error *error);
/* Called after the last sql_table_adopt(). Refuses a table that lacks one of the source's columns. */
int sql_table_check_complete(const SqlTable *t, Error *error);

/* The columns of the key that hde gives a table: the source's key and the origin. NULL if there is no key. */
char **sql_key_names(const SinkTableSpec *spec);
void sql_put_key(char *const *names, bool primary, Buffer *b);
void sql_put_create(const SqlTable *t, bool with_key, Buffer *b);

/* These fill ERROR and return a negative errno. REASON continues the sentence "Table T at destination D ". */
int sql_refuse_table(const SqlTable *t, MessageCode code, Error *error, const char *reason, ...) _printf_(4, 5);
int sql_refuse_missing(const SqlTable *t, Error *error);
int sql_refuse_range(const SqlTable *t, const KeyRange *range, Error *error);
/* COLUMN is NULL if it is not known. The caller adds the detail. */
int sql_refuse_row(const SqlTable *t, const char *column, Error *error);
/* The detail is the value, and then WHY. */
int sql_refuse_value(const SqlTable *t, size_t column, const Value *value, const char *why, Error *error);
