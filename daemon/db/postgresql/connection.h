#pragma once

/* Connections to PostgreSQL that never block outside base/wait.h, and that print values the same way whatever the
 * server's settings are. */

#include <libpq-fe.h>

#include "base/buffer.h"
#include "db/postgresql/url.h"

#define PG_DIALECT "postgresql"

DEFINE_CLEANUP(PGresult *, PQclear)

typedef enum PgRole {
        PG_SOURCE,
        PG_SOURCE_REPLICATION,
        PG_DESTINATION,
} PgRole;

/* See liveness.h. */
typedef struct PgLiveness {
        uint64_t interval_usec;
        uint64_t waited_usec; /* time spent waiting since the last sign of life */
        uint64_t n_looks;
        char *mark; /* the server process's progress at the last probe, if it was waiting for hde */
} PgLiveness;

typedef struct PgConnection {
        PGconn *conn; /* in non-blocking mode */
        PgRole role;
        char *peer;            /* "source shop" or "destination replica", for messages */
        char *pid;             /* of the server's process. PQbackendPID() gives a made-up one behind a proxy */
        char *login_time;      /* by the server's clock, in seconds since 1970 */
        char *login_path;      /* the search_path that the session began with */
        char *user_path;       /* see search_path.h; NULL until it is loaded */
        char *open_schema;     /* a schema that user_path leaves out, quoted; or NULL */
        bool proxied;          /* a pooler or another proxy has answered the login itself */
        char sqlstate[6];      /* of the last failure */
        const char **prepared; /* the statements that pg_query_prepared() has prepared */
        size_t n_prepared;
        PgLiveness silence;
        bool knows_money_digits; /* see money.h */
        unsigned money_digits;
} PgConnection;

/* Connects with an empty search_path (see search_path.h), and with standard_conforming_strings on.
 * Any failed login gives -ENOTCONN. A pooler that shares sessions is refused; see pooler.h. */
int pg_connect(const Endpoint *endpoint, PgRole role, PgConnection **ret, Error *error);
/* Like pg_connect(), with a time limit for the login. 0 means the usual ten seconds. */
int pg_connect_within(const Endpoint *endpoint, PgRole role, uint64_t patience_usec, PgConnection **ret, Error *error);
/* Like pg_connect(), for one particular host of the url; see login.h. */
int pg_connect_to(const Endpoint *endpoint, PgRole role, size_t host, uint64_t patience_usec, PgConnection **ret,
                  Error *error);
PgConnection *pg_free(PgConnection *c);
DEFINE_CLEANUP(PgConnection *, pg_free)

/* Fills ERROR from a failed RESULT, or from the connection if that is NULL. DOING is as in "Cannot DOING at source
 * shop". What may hold row values goes into the detail. Returns -ENOTCONN for all that waiting may cure (down, full,
 * read-only, locked, deadlocked, cancelled), -EACCES for a missing privilege, -EINVAL for a limit that is set too low,
 * -EBADMSG for a damaged database, and -EIO for the rest. sqlstate.c has the table. */
int pg_error(PgConnection *c, const PGresult *result, const char *doing, Error *error);
/* Fills ERROR for a connection that has failed with the message ANSWER, which may have several lines. */
int pg_unreachable(const PgConnection *c, const char *doing, const char *answer, Error *error);
/* Why RESULT refused a row, as in "it violates check constraint positive". The server's own message may quote the row's
 * values, which status must not show, so this gives only names. */
char *pg_refusal_reason(const PGresult *result);
bool pg_result_is(const PGresult *result, const char *sqlstate);
/* Returns whether the last failure that was given to pg_error() had this SQLSTATE. */
bool pg_failed_with(const PgConnection *c, const char *sqlstate);

/* Sends all that libpq has buffered, and reads whatever arrives meanwhile. */
int pg_flush(PgConnection *c, Error *error);
/* Waits until more data arrives, and reads it. Returns 0 at the deadline, else 1. */
int pg_receive(PgConnection *c, uint64_t until_usec, Error *error);
/* Flushes, then waits for PQgetResult(). *ret is NULL at the end of a query, and may be a failed result. */
int pg_next_result(PgConnection *c, PGresult **ret, Error *error);

/* Runs one or more statements, and gives the result of the last query, or else of the last command. RET may be NULL.
 * Stops at the start of a COPY. */
int pg_query(PgConnection *c, const char *sql, const char *doing, PGresult **ret, Error *error);
/* Runs one statement with a NULL-terminated list of text parameters. This does not work on a replication connection. */
int pg_query_with(PgConnection *c, const char *sql, const char *const *parameters, const char *doing, PGresult **ret,
                  Error *error);

/* Like pg_query_with(), for a statement that is costly to plan and is run often. SQL must be a constant. */
int pg_query_prepared(PgConnection *c, const char *sql, const char *const *parameters, const char *doing,
                      PGresult **ret, Error *error);

/* The text of an array, for a parameter. */
char *pg_array_of(char *const *names);

static inline bool pg_get_bool(const PGresult *result, int row, int column) {
        return PQgetvalue(result, row, column)[0] == 't';
}

static inline uint64_t pg_get_u64(const PGresult *result, int row, int column) {
        return strtoull(PQgetvalue(result, row, column), NULL, 10);
}

/* Returns NULL for an SQL NULL. */
static inline char *pg_get_text(const PGresult *result, int row, int column) {
        return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

static inline void pg_put_name(Buffer *b, const char *name) {
        buffer_put_quoted(b, name, '"');
}

static inline void pg_put_table(Buffer *b, const char *schema, const char *name) {
        pg_put_name(b, schema);
        buffer_putc(b, '.');
        pg_put_name(b, name);
}

static inline void pg_put_literal(Buffer *b, const char *text) {
        buffer_put_quoted(b, text, '\'');
}
