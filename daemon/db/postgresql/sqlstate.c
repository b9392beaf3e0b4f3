/* Turns the server's errors into hde's, and decides by the SQLSTATE whether trying again can help. */

#include <ctype.h>
#include <stdio.h>

#include "base/strv.h"
#include "db/postgresql/search_path.h"

typedef enum Cause {
        CAUSE_STATEMENT, /* the statement or one of its values was refused */
        CAUSE_TRANSIENT, /* the same statement may succeed later, on a new connection */
        CAUSE_PRIVILEGE,
        CAUSE_TEMP_FILE_LIMIT,
        CAUSE_DAMAGE,
} Cause;

/* The first prefix that matches decides. Whatever is not listed is CAUSE_STATEMENT. */
static const struct {
        const char *prefix;
        Cause cause;
} causes[] = {
        {"08", CAUSE_TRANSIENT},    /* connection exception */
        {"25006", CAUSE_TRANSIENT}, /* read_only_sql_transaction, as after a failover */
        {"25P03", CAUSE_TRANSIENT}, /* idle_in_transaction_session_timeout */
        {"26000", CAUSE_TRANSIENT}, /* invalid_sql_statement_name: a pooler has swapped the session */
        {"40002", CAUSE_STATEMENT}, /* transaction_integrity_constraint_violation */
        {"40", CAUSE_TRANSIENT},    /* serialization failure, deadlock */
        {"42501", CAUSE_PRIVILEGE}, /* insufficient_privilege */
        {"42P05", CAUSE_TRANSIENT}, /* duplicate_prepared_statement: a pooler has swapped the session */
        {"53", CAUSE_TRANSIENT},    /* disk full, out of memory, no free connection or replication slot */
        {"55006", CAUSE_TRANSIENT}, /* object_in_use */
        {"55P03", CAUSE_TRANSIENT}, /* lock_not_available */
        {"57", CAUSE_TRANSIENT},    /* cancelled, shutting down, starting up */
        {"58P", CAUSE_DAMAGE},      /* a file is missing or in the way */
        {"58", CAUSE_TRANSIENT},    /* I/O error */
        {"72000", CAUSE_TRANSIENT}, /* snapshot_too_old */
        {"XX001", CAUSE_DAMAGE},    /* data_corrupted */
        {"XX002", CAUSE_DAMAGE},    /* index_corrupted */
};

/* libpq spreads its messages over indented lines, and repeats them for each address and TLS mode. */
static char *one_line(const char *text) {
        _cleanup_(strv_freep) char **lines = NULL;
        char *joined;
        size_t size;

        for (; *text; text += size) {
                while (isspace((unsigned char) *text))
                        text++;
                size = strcspn(text, "\n");

                _cleanup_free_ char *line = xasprintf("%.*s%s", (int) size, text,
                                                      size > 0 && isalnum((unsigned char) text[size - 1]) ? "." : "");
                if (size > 0 && !strv_contains(lines, line))
                        strv_add(&lines, line);
        }

        joined = strv_join(lines, " ");
        size = strlen(joined);
        if (size > 0 && (joined[size - 1] == '.' || joined[size - 1] == '?'))
                joined[size - 1] = 0;
        return joined;
}

int pg_unreachable(const PgConnection *c, const char *doing, const char *answer, Error *error) {
        _cleanup_free_ char *line = one_line(answer);

        return error_set(error, -ENOTCONN,
                         c->role == PG_DESTINATION ? MSG_DESTINATION_UNREACHABLE : MSG_SOURCE_UNREACHABLE,
                         "Cannot %s at %s: %s.", doing, c->peer, line[0] ? line : "the connection was lost");
}

bool pg_result_is(const PGresult *result, const char *sqlstate) {
        const char *found = result ? PQresultErrorField(result, PG_DIAG_SQLSTATE) : NULL;

        return found && startswith(found, sqlstate);
}

bool pg_failed_with(const PgConnection *c, const char *sqlstate) {
        return startswith(c->sqlstate, sqlstate);
}

static Cause find_cause(const PgConnection *c, const PGresult *result, const char *primary) {
        const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);

        if (streq_ptr(severity, "FATAL") || streq_ptr(severity, "PANIC"))
                return CAUSE_TRANSIENT;
        /* The same SQLSTATE reports that all replication slots are in use. A setting's name is never translated. */
        if (pg_result_is(result, "53400") && strstr(primary, "temp_file_limit"))
                return CAUSE_TEMP_FILE_LIMIT;
        /* The missing file is a WAL segment. The next connection examines the slot, and says why it was lost. */
        if (pg_result_is(result, "58P") && c->role == PG_SOURCE_REPLICATION)
                return CAUSE_TRANSIENT;

        FOREACH_ARRAY(entry, causes, ELEMENTSOF(causes))
                if (pg_result_is(result, entry->prefix))
                        return entry->cause;
        return CAUSE_STATEMENT;
}

/* Whether the server could not make a value's text, or one message of a row. It does not translate the first. */
static bool is_too_large(const PGresult *result, const char *primary) {
        return startswith(primary, "invalid memory alloc request size") ||
               streq_ptr(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION), "enlargeStringInfo");
}

static int statement_failed(const PgConnection *c, const PGresult *result, const char *primary, const char *doing,
                            Error *error) {
        bool destination = c->role == PG_DESTINATION;

        if (!destination && is_too_large(result, primary)) {
                error_fill(error, -EIO, MSG_ROW_TOO_LARGE,
                           "Cannot %s at %s: a row's text is larger than the 1 GiB that PostgreSQL can send.", doing,
                           c->peer);
                error_detail(error, "It says: %s.", primary);
                error_hint(
                        error,
                        "Shorten or delete that row, or exclude its table. A sender can then be started again. For the extractor, whose log still has the row, run: hdectl reattach --force %s",
                        strchr(c->peer, ' ') + 1);
                return -EIO;
        }

        /* Only the messages about objects and their state are sure to quote no value. */
        const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
        MessageCode code = destination ? MSG_DESTINATION_REJECTED : MSG_SOURCE_FAILED;

        if (pg_result_is(result, "42") || pg_result_is(result, "55") || pg_result_is(result, "3F")) {
                _cleanup_free_ char *advice = pg_user_path_advice(c, result);

                error_fill(error, -EIO, code, "Cannot %s at %s: %s.%s%s", doing, c->peer, primary, advice ? " " : "",
                           advice ? advice : "");
                if (detail)
                        error_detail(error, "%s", detail);
        } else {
                error_fill(error, -EIO, code, "Cannot %s at %s (SQLSTATE %s).", doing, c->peer, c->sqlstate);
                error_detail(error, "It says: %s.%s%s", primary, detail ? " " : "", detail ? detail : "");
        }
        return -EIO;
}

int pg_error(PgConnection *c, const PGresult *result, const char *doing, Error *error) {
        const char *primary = result ? PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) : NULL;
        const char *state = result ? PQresultErrorField(result, PG_DIAG_SQLSTATE) : NULL;
        bool destination = c->role == PG_DESTINATION;
        _cleanup_(buffer_done) Buffer user = {};
        int r;

        (void) snprintf(c->sqlstate, sizeof c->sqlstate, "%s", state ? state : "");
        if (!primary || !state)
                return pg_unreachable(c, doing, PQerrorMessage(c->conn), error);

        switch (find_cause(c, result, primary)) {
        case CAUSE_TRANSIENT:
                r = pg_unreachable(c, doing, primary, error);
                /* When a resource runs out, the server's hint names the setting to raise. */
                if (pg_result_is(result, "53") && PQresultErrorField(result, PG_DIAG_MESSAGE_HINT))
                        error_hint(error, "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_HINT));
                return r;
        case CAUSE_PRIVILEGE:
                error_fill(error, -EACCES, destination ? MSG_DESTINATION_PRIVILEGE : MSG_SOURCE_PRIVILEGE,
                           "Cannot %s at %s: %s.", doing, c->peer, primary);
                error_hint(error, "Grant that to user %s; hdectl check gives the statements.", PQuser(c->conn));
                return -EACCES;
        case CAUSE_TEMP_FILE_LIMIT:
                pg_put_name(&user, PQuser(c->conn));
                error_fill(error, -EINVAL, destination ? MSG_DESTINATION_LIMIT : MSG_SOURCE_SETTING,
                           "Cannot %s at %s: %s.", doing, c->peer, primary);
                error_hint(
                        error,
                        "Raise the limit there, or lift it: ALTER ROLE %s SET temp_file_limit = -1; Then start again.",
                        buffer_string(&user));
                return -EINVAL;
        case CAUSE_DAMAGE:
                error_fill(error, -EBADMSG, MSG_DATABASE_DAMAGED, "Cannot %s at %s: %s.", doing, c->peer, primary);
                error_hint(error, "Repair or install what that names, then start again. The database's log has more.");
                return -EBADMSG;
        default:
                return statement_failed(c, result, primary, doing, error);
        }
}

char *pg_refusal_reason(const PGresult *result) {
        static const struct {
                const char *sqlstate, *text;
        } constraints[] = {{"23503", "foreign key"},
                           {"23505", "unique constraint"},
                           {"23514", "check constraint"},
                           {"23P01", "exclusion constraint"}},
          others[] = {{"22001", "a value is too long for its column"},
                      {"22003", "a number is out of range for its column"},
                      {"22P05", "a character does not exist in the encoding there"},
                      {"22", "a value is not valid for its column or for an expression there"},
                      {"54000", "a value exceeds one of PostgreSQL's limits, such as the size of an index entry"}};
        const char *constraint = PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME),
                   *column = PQresultErrorField(result, PG_DIAG_COLUMN_NAME),
                   *domain = PQresultErrorField(result, PG_DIAG_DATATYPE_NAME),
                   *function = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION),
                   *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

        if (streq_ptr(function, "exec_stmt_raise") || pg_result_is(result, "P0"))
                return xasprintf("a trigger or function there raised an error (SQLSTATE %s)", sqlstate);
        if (pg_result_is(result, "23502") && (column || domain))
                return xasprintf("%s %s does not allow NULL", column ? "column" : "domain", column ?: domain);
        if (pg_result_is(result, "23514") && !constraint)
                return xstrdup("no partition takes it");

        FOREACH_ARRAY(kind, constraints, ELEMENTSOF(constraints))
                if (constraint && pg_result_is(result, kind->sqlstate))
                        return xasprintf("it violates %s \"%s\"%s%s", kind->text, constraint,
                                         domain ? " of domain " : "", domain ?: "");
        FOREACH_ARRAY(kind, others, ELEMENTSOF(others))
                if (pg_result_is(result, kind->sqlstate))
                        return xasprintf("%s (SQLSTATE %s)", kind->text, sqlstate);
        return xasprintf("the statement failed with SQLSTATE %s", sqlstate);
}
