#pragma once

/* hde's event trigger at a source, and the function through which a user who does not own the tables publishes them.
 * Each server has its own. event_trigger.sql has their code. */

#include "source/source.h"

typedef struct PgSource PgSource;

/* SQL for whether the source would accept updates of the published table c. From version 18 on, it rejects them if the
 * replica identity has a generated column. */
#define PG_HAS_IDENTITY                                                                                      \
        "EXISTS (SELECT FROM (SELECT NULL::int2[] WHERE c.relreplident = 'f'"                                \
        " UNION ALL SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index"                                \
        " WHERE indrelid = c.oid AND indisvalid AND indimmediate"                                            \
        " AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) k (attnums)"  \
        " WHERE current_setting('server_version_num')::int < 180000 OR NOT EXISTS (SELECT FROM pg_attribute" \
        " WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped AND (attnum = ANY (attnums)) IS NOT FALSE))"

/* SQL for whether this user may call the function that publishes for the server whose own_name is NAME. A function of
 * that name counts only if it has the trigger's owner, since the owner of the schema may have made another. */
#define PG_MAY_DELEGATE(name)                                                                            \
        "EXISTS (SELECT FROM pg_event_trigger JOIN pg_proc f ON proname = (evtname || '-publish')::name" \
        " AND proowner = evtowner JOIN pg_namespace s ON s.oid = pronamespace WHERE evtname = " name     \
        " AND s.nspname = 'hde' AND has_schema_privilege(s.oid, 'USAGE') AND has_function_privilege(f.oid, 'EXECUTE'))"

typedef struct PgTriggerState {
        bool is_superuser;
        bool exists;
        bool is_current; /* it is enabled, and as this release would install it for this user and these settings */
        bool delegates;  /* hde alters its publications through the function */
} PgTriggerState;

int pg_trigger_read_state(PgSource *p, PgTriggerState *ret, Error *error);
/* Appends a call of the function. event_trigger.sql has the actions. TABLE is 0 for an action that takes none. */
void pg_trigger_put_call(const PgSource *p, const char *action, uint64_t table, Buffer *sql);
/* Warns if the trigger is missing, disabled or outdated. */
void pg_trigger_check(PgSource *p, const PgTriggerState *state, ErrorList *problems);

/* See PublicationOps.install_trigger and drop_trigger. */
int pg_trigger_install(Source *s, Buffer *script, Error *error);
int pg_trigger_drop(Source *s, Error *error);
