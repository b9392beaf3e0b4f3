/* A request without arguments copies all tables. Otherwise each argument is one of:
 *
 *   LABEL          copy that table
 *   ALL            copy all tables
 *   ERASE LABEL    if that table is copied and is an archive, remove the rows that the source does not have
 *   REPAIR LABEL   repair that table
 *   REPAIR         repair all tables
 *   REPAIR_KNOWN   repair all tables that have a checkpoint
 *   RETRY          repair the parked rows
 *   MIRROR         mirror the objects again
 *   DROP_LEFTOVERS the same, and drop what the source had dropped before the destination became a mirror
 *   PURGE ID       empty the withdrawn table with that checkpoint id
 *
 * No label looks like a keyword, since a name with a space is quoted. The strings below are stored in request files. */

#include "send/resync_request.h"

#include "apply/former_names.h"
#include "apply/safety_checks.h"
#include "base/strv.h"
#include "log/log.h"
#include "send/session/connect.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "send/session/withdrawn_tables.h"
#include "server/drivers.h"
#include "state/request.h"
#include "state/retention.h"

#define ALL "all tables"
#define ERASE "erase "
#define REPAIR "mend "
#define REPAIR_KNOWN "known tables"
#define RETRY "parked rows"
#define PURGE "purge "
#define MIRROR "mirror objects"
#define DROP_LEFTOVERS "drop leftovers"

bool resync_request_is_archive(const DestinationConfig *destination, const PrepTable *t) {
        return !destination->copy || t->rule.insert_only;
}

int resync_request_copy(const ServerConfig *server, const char *destination, char *const *labels, char *const *erased,
                        Error *error) {
        _cleanup_(strv_freep) char **arguments = strv_copy(labels), **pending = NULL;
        uint64_t stamp;
        int r;

        if (!erased)
                return request_put(server, destination, REQUEST_RESYNC, arguments, error);

        /* A pending request without arguments would swallow these, so it is replaced by one that says the same. */
        r = request_get(server, destination, REQUEST_RESYNC, &pending, &stamp, error);
        if (!labels || (r > 0 && !pending))
                strv_add(&arguments, ALL);
        if (r > 0 && !pending)
                r = request_finish(server, destination, REQUEST_RESYNC, stamp, error);
        if (r < 0)
                return r;

        STRV_FOREACH(label, erased) {
                _cleanup_free_ char *argument = xasprintf(ERASE "%s", *label);

                strv_add(&arguments, argument);
        }
        return request_put(server, destination, REQUEST_RESYNC, arguments, error);
}

int resync_request_repair(const ServerConfig *server, const char *destination, char *const *labels, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;

        STRV_FOREACH(label, labels) {
                _cleanup_free_ char *argument = xasprintf(REPAIR "%s", *label);

                strv_add(&arguments, argument);
        }
        if (!arguments)
                strv_add(&arguments, REPAIR);
        return request_put(server, destination, REQUEST_RESYNC, arguments, error);
}

int resync_request_repair_known(const ServerConfig *server, const char *destination, Error *error) {
        return request_put(server, destination, REQUEST_RESYNC, (char *[]){REPAIR_KNOWN, NULL}, error);
}

int resync_request_retry(const ServerConfig *server, const char *destination, Error *error) {
        return request_put(server, destination, REQUEST_RESYNC, (char *[]){RETRY, NULL}, error);
}

int resync_request_mirror(const ServerConfig *server, const char *destination, bool drops_leftovers, Error *error) {
        return request_put(server, destination, REQUEST_RESYNC,
                           (char *[]){drops_leftovers ? DROP_LEFTOVERS : MIRROR, NULL}, error);
}

int resync_request_purge(const ServerConfig *server, const char *destination, const uint64_t *ids, size_t n_ids,
                         Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;

        assert(n_ids > 0);

        FOREACH_ARRAY(id, ids, n_ids) {
                _cleanup_free_ char *argument = xasprintf(PURGE "%" PRIu64, *id);

                strv_add(&arguments, argument);
        }
        return request_put(server, destination, REQUEST_RESYNC, arguments, error);
}

static bool copies_all(char *const *arguments) {
        return !arguments || strv_contains(arguments, ALL);
}

bool resync_request_is_of_all(char *const *arguments) {
        return copies_all(arguments) || strv_contains(arguments, REPAIR) || strv_contains(arguments, REPAIR_KNOWN);
}

static TableState state_to_repair(const Session *s, const PrepTable *t, const TableCheckpoint *entry, bool afresh) {
        if (!sink_has(s->applier.sink, SINK_TABLES) || (entry && entry->state == TABLE_TO_COPY) ||
            (entry && entry->state == TABLE_COPYING && entry->ranges->may_replace))
                return TABLE_TO_COPY;
        if (entry && (entry->state == TABLE_TO_MERGE || (entry->state == TABLE_COPYING && entry->ranges->merges)))
                return TABLE_TO_MERGE;
        if (!afresh && entry && (table_state_gets_changes(entry->state) || entry->state == TABLE_TO_CHECK))
                return table_state_for_repair(t, entry);
        return TABLE_TO_REPAIR;
}

static void warn_of_earlier_rules(Session *s, const PrepTable *t) {
        Error *warning = error_list_add(&s->notices);

        error_fill(warning, 0, MSG_ROWS_LEFT, "Table %s at %s keeps the rows and values that earlier rules have sent.",
                   t->table->label, s->destination->name);
        error_hint(warning, "If it must not have them, delete them there.");
        error_table(warning, t->table->label);
}

static TableState state_to_copy(Session *s, const PrepTable *t, const TableCheckpoint *entry, char *const *arguments) {
        _cleanup_free_ char *erase = xasprintf(ERASE "%s", t->table->label);

        if (!sink_has(s->applier.sink, SINK_TABLES) || !resync_request_is_archive(s->destination, t) ||
            strv_contains(arguments, erase))
                return TABLE_TO_COPY;

        if (entry && entry->mapping != 0 &&
            entry->mapping != mapping_hash(t->table, &t->rule, rule_send_to(&t->rule, s->destination), s->destination))
                warn_of_earlier_rules(s, t);
        return TABLE_TO_MERGE;
}

/* Whether the destination is a change log (JSON Lines, Kafka), and the ring still has every change that it lacks. */
static bool log_can_catch_up(Session *s) {
        if (sink_has(s->applier.sink, SINK_TABLES) || !s->record.holding)
                return false;

        s->reader_positioned = false;
        return ring_reader_seek(s->reader, s->record.position, s->record.address, NULL) >= 0;
}

static void mark_tables_to_retry(Session *s) {
        const ParkedRows *parked = parking_rows(s->applier.parking);

        FOREACH_ARRAY(row, parked->rows, parked->n_rows) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, row->table_id);

                if (entry && entry->state == TABLE_STREAMING && prep_table(s->tables, entry->id))
                        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_TO_RETRY;
        }
}

/* Called when the sender skips the ring, which may have the events of these drops. */
static void deactivate_dropped_tables(Session *s) {
        FOREACH_ARRAY(t, s->tables->dropped, s->tables->n_dropped) {
                TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (entry && !table_state_is_unsent(entry->state) && rule_send_to(&t->rule, s->destination))
                        schema_sync_deactivate(s, t, entry, /* early= */ false);
        }
}

/* Marks the tables that the ARGUMENTS of a REQUEST_RESYNC name, for snapshot_copy(). */
static int resync_request_mark(Session *s, char *const *arguments, bool catches_up, Error *error) {
        bool all = resync_request_is_of_all(arguments);

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, s->destination);
                _cleanup_free_ char *repair = xasprintf(REPAIR "%s", t->table->label);
                bool copy = copies_all(arguments) || strv_contains(arguments, t->table->label);
                TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);
                _cleanup_(mapping_freep) Mapping *mapping = NULL;
                bool named = copy || strv_contains(arguments, repair) || strv_contains(arguments, REPAIR);
                int r;

                /* A change log has no rows that a copy could overwrite, so it also gets the tables that have no
                 * checkpoint. */
                if (!send || !(named || (all && (entry || !sink_has(s->applier.sink, SINK_TABLES)))))
                        continue;

                r = mapping_of_prepared(t, s->server, s->destination, &mapping, error);
                if (r < 0)
                        return r;

                /* snapshot_copy() treats a table that takes another table's name as a new one. */
                if (!entry &&
                    names_find_holder(s->applier.sink, &s->checkpoints, s->tables, t->table->id, mapping->table))
                        continue;

                TableState state = copy ? state_to_copy(s, t, entry, arguments) : state_to_repair(s, t, entry, all);
                if (catches_up && entry && table_checkpoint_gets_all_changes(entry))
                        state = TABLE_TO_RECOPY;
                entry = checkpoints_change(&s->checkpoints, t->table->id);
                entry->state = state;
                if (!entry->table)
                        entry->table = table_copy(mapping->table);
        }
        return 0;
}

static int take_detach_request(Session *s, Error *error) {
        uint64_t stamp;
        int r;

        r = retention_read_detach_request(s->server, s->destination->name, &s->record, &stamp, error);
        if (r <= 0)
                return r;
        r = session_publish(s, DURABLE, error);
        return r < 0 ? r : request_finish(s->server, s->destination->name, REQUEST_DETACH, stamp, error);
}

/* Marks the tables of a destination that has come back after a detach. Nobody has asked for this repair, so it must not
 * do what is otherwise left to the operator. */
static int mark_tables_to_heal(Session *s, Error *error) {
        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, s->destination);
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);
                _cleanup_(mapping_freep) Mapping *mapping = NULL;
                int r;

                if (!send || !entry || table_state_is_unsent(entry->state))
                        continue;

                r = mapping_of_prepared(t, s->server, s->destination, &mapping, error);
                if (r >= 0)
                        r = safety_check_may_empty(s->config, s->prep, s->server, s->destination, mapping, error);
                if (r < 0)
                        return r;

                /* A table whose rules have changed meanwhile needs a resync, as it would without the detach. */
                bool same_rules = entry->mapping == mapping_hash(t->table, &t->rule, send, s->destination);
                checkpoints_change(&s->checkpoints, entry->id)->state =
                        same_rules || !table_state_gets_changes(entry->state)
                                ? state_to_repair(s, t, entry, /* afresh= */ true)
                                : TABLE_INACTIVE;
        }
        return 0;
}

/* Connects to a destination that a full ring has detached. Unlike a resync, this refuses one that another installation
 * has taken over, or whose checkpoints are damaged. */
static int connect_to_heal(Session *s, Error *error) {
        int r;

        /* A commit whose answer was lost has left a position there that the ring has overwritten since, so only a
         * position beyond the ring's end can be recognised as another history's. */
        s->record.announced = MAX(s->record.announced, s->ring.position);

        r = session_connect(s, /* afresh= */ false, error);
        /* Only a connection shows what kind of destination is behind a receiver. */
        if (r >= 0 && !sink_has(s->applier.sink, SINK_TABLES))
                r = session_needs_resync(s, NULL, "the ring has not kept its changes, and it is not a database", error);
        if (r < 0 && error->code == MSG_NEEDS_RESYNC)
                s->record.heals = false;
        return r < 0 ? r : mark_tables_to_heal(s, error);
}

bool resync_request_explains(const ServerConfig *server, const char *destination, const Error *error) {
        return (error->code == MSG_NEEDS_RESYNC || error->code == MSG_QUEUE_OVERTAKEN) &&
               request_is_pending(server, destination, REQUEST_DETACH);
}

int resync_request_take(Session *s, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        const char *name = s->destination->name;
        uint64_t stamp = 0;
        int r;

        r = take_detach_request(s, error);
        if (r >= 0)
                r = request_get(s->server, name, REQUEST_RESYNC, &arguments, &stamp, error);
        if (r < 0)
                return r;

        /* The configuration may have changed since the detach. */
        s->record.heals = s->record.heals && drivers_destination_heals(s->destination);

        bool requested = r > 0, all = requested && resync_request_is_of_all(arguments);
        bool heals = s->record.heals && !all;
        if (!s->record.holding && !all && !heals)
                return session_needs_resync(s, NULL, "the ring has not kept its changes, as after a drop or a detach",
                                            error);
        if (!requested && !heals)
                return 0;

        session_disconnect(s);
        r = heals ? connect_to_heal(s, error) : session_connect(s, all, error);
        if (r >= 0 && (all || heals))
                r = skip_forget(s, error);
        if (r < 0)
                return r;

        /* A resync of all tables takes a snapshot that is later than the ring's present end, so resume from that
         * end. The stored position may be higher, but from a history that the source has abandoned. */
        bool catches_up = log_can_catch_up(s);
        if ((all || heals) && !catches_up) {
                r = server_status_read_extractor(s->status, &s->ring, NULL, error);
                if (r < 0)
                        return r;
                s->record.position = s->ring.position;
                deactivate_dropped_tables(s);
        }

        r = requested ? resync_request_mark(s, arguments, catches_up, error) : 0;
        if (strv_contains(arguments, RETRY))
                mark_tables_to_retry(s);
        if (r >= 0)
                r = session_commit(s, error);
        if (r < 0)
                return r;

        if (heals)
                log_message(MSG_HEALING, "Destination %s of %s was detached, and is now being repaired.", name,
                            s->server->name);
        session_clear_error(s);
        s->record.holding = true;
        s->record.heals = false;
        s->record.prep_usec = s->record.mirrored_prep_usec = 0;
        s->record.drops_leftovers = s->record.drops_leftovers || strv_contains(arguments, DROP_LEFTOVERS);
        s->record.state = WORKER_COPYING;
        STRV_FOREACH(argument, arguments)
                if (r >= 0 && startswith(*argument, PURGE))
                        r = withdrawn_purge(s, strtoull(*argument + strlen(PURGE), NULL, 10), error);
        if (r >= 0)
                r = session_publish(s, DURABLE, error);
        return r < 0 || !requested ? r : request_finish(s->server, name, REQUEST_RESYNC, stamp, error);
}
