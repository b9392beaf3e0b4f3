#include "admin/reattach.h"

#include "apply/rejected_rows.h"
#include "base/file.h"
#include "base/strv.h"
#include "log/message.h"
#include "ring/reader.h"
#include "ring/resize_staging.h"
#include "schema/prepare.h"
#include "send/resync_request.h"
#include "send/session/adopt_checkpoint.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "server/source_identity.h"
#include "state/master_status.h"
#include "state/request.h"
#include "state/retention.h"

void reattachment_done(Reattachment *plan) {
        free(plan->drop_slot);
        strv_free(plan->repaired);
        strv_free(plan->healing);
        strv_free(plan->gapped);
        strv_free(plan->detached);
}

static int load_master(const Config *config, const ServerConfig *server, MasterStatus *ret, Error *error) {
        int r = master_status_load(config, ret, error);

        if (r < 0 || strv_contains(ret->servers, server->name))
                return r;
        error_fill(error, -ENOENT, MSG_NOT_INITIALISED, "Server %s is not initialised on this machine.", server->name);
        error_hint(error, "Run hdectl init.");
        return -ENOENT;
}

static bool has_stopped_on(ServerStatus *status, size_t index, MessageCode code) {
        _cleanup_free_ char *line = server_status_read_error(status, index);

        return error_line_code(line) == code;
}

static bool ring_is_damaged(const ServerConfig *server, ServerStatus *status) {
        _cleanup_(layout_done) Layout built = {};
        _cleanup_(error_done) Error error = {};
        Position oldest;

        (void) layout_load(server, &built, NULL);
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(&built.server, status);
        return ring_reader_oldest(reader, &oldest, &error) == -EBADMSG;
}

/* Whether a worker has stopped with an error that asks for a reattach. Some damage is found only when a worker reads
 * the damaged part of a file. */
static bool worker_needs_reattach(ServerStatus *status, const DestinationEntry *entries, size_t n) {
        ExtractorRecord ring;

        FOREACH_ARRAY(entry, entries, n)
                if (has_stopped_on(status, entry->index, MSG_FILE_DAMAGED) ||
                    has_stopped_on(status, entry->index, MSG_SOURCE_MISMATCH))
                        return true;
        if (server_status_read_extractor(status, &ring, NULL, NULL) < 0)
                return true;
        if (ring.state != WORKER_FAILED || ring.exit_status != EXIT_DATA)
                return false;

        /* Any other mismatch is found by source_identity_check() too, unless the url has been corrected since. */
        return !has_stopped_on(status, STATUS_EXTRACTOR, MSG_SOURCE_MISMATCH) || ring.log_is_unreadable;
}

/* Whether a prepared table is no longer in the stream from the source, as when its publication was dropped. */
static bool wal_lacks_table(const Config *config, const Preparation *p) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *before = prep_load(config, &prep, NULL) >= 0 ? prep_server(prep, p->tables.name) : NULL;

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                const PrepTable *was = before ? prep_table(before, t->table->id) : NULL;

                if (was && catalogue_find(&p->catalogue, t->table->id)->published < publication_of(&was->rule))
                        return true;
        }
        return false;
}

static void sort_destinations(const Config *config, const ServerConfig *server, const DestinationEntry *entries,
                              size_t n, Reattachment *plan) {
        _cleanup_(strv_freep) char **requested = request_list(server, REQUEST_DETACH), **detached = NULL;

        /* If the status file is lost, only the requests tell which destinations were detached. */
        if (n == 0)
                detached = TAKE_PTR(requested);
        FOREACH_ARRAY(entry, entries, n) {
                const DestinationConfig *d = config_destination(config, entry->name);
                DestinationRecord record = entry->record;

                if (strv_contains(requested, entry->name))
                        (void) retention_read_detach_request(server, entry->name, &record, NULL, NULL);
                if (!record.holding && record.heals && d && drivers_destination_heals(d))
                        strv_add(&plan->healing, entry->name);
                else if (!record.holding)
                        strv_add(&detached, entry->name);
        }

        FOREACH_ARRAY(d, config->destinations, config->n_destinations) {
                if (!config_sends(config, server, d))
                        continue;
                if (strv_contains(detached, d->name) && !request_is_pending(server, d->name, REQUEST_RESYNC))
                        strv_add(&plan->detached, d->name);
                else
                        strv_add(d->copy ? &plan->repaired : &plan->gapped, d->name);
        }
}

static int examine_state(const Config *config, Source *source, Reattachment *plan, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        _cleanup_free_ DestinationEntry *entries = NULL;
        const ServerConfig *server = source->server;
        bool unfinished = provision_is_reattaching(server);
        Linkage linkage;
        size_t n = 0;
        int r;

        r = server_status_open(server, false, &status, error);
        if (r >= 0)
                r = server_status_list(status, &entries, &n, error);
        if (r >= 0)
                r = linkage_open(server, server_status_init_id(status), false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &linkage, error);
        if (r < 0 && r != -EBADMSG && r != -ENOENT)
                return r;

        sort_destinations(config, server, entries, n, plan);
        if (r < 0) {
                plan->needed = true;
                plan->other_source = !unfinished;
                return 0;
        }

        r = source->ops->continues(source, NULL, 0, error);
        if (r < 0)
                return r;

        const SourceIdentity now = source->identity;
        plan->superseded = now.source_id == linkage.source_id && now.timeline < linkage.timeline;
        plan->other_source =
                now.source_id != linkage.source_id || now.database_id != linkage.database_id || plan->superseded;
        if (source->ops->slot && (now.source_id != linkage.source_id || now.timeline != linkage.timeline) &&
            streq(linkage_slot(file), server->own_name))
                plan->drop_slot = source->ops->slot->drop_statement(server->own_name);

        r = source_identity_check(source, status, error);
        plan->needed = unfinished || r < 0 || ring_is_damaged(server, status) ||
                       !streq(linkage_slot(file), server->slot) || worker_needs_reattach(status, entries, n);
        if (!plan->needed) {
                r = source_identity_replay(source, status, error);
                plan->needed = r < 0;
        }
        return r == -ESTALE || r == -EBADMSG ? 0 : r;
}

int reattach_examine(const Config *config, const ServerConfig *server, Reattachment *ret, ErrorList *problems) {
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_(preparation_done) Preparation p = {};
        _cleanup_(error_done) Error error = {};
        int r;

        r = load_master(config, server, &master, &error);
        if (r >= 0) {
                r = prepare_compile(&p, config, server, PREPARE_CHECK, problems);
                if (r < 0)
                        return r;
        }
        if (r >= 0 && p.tables.n_tables == 0) {
                r = error_set(&error, -ENOENT, MSG_COMMAND_FAILED, "Source %s has no table to send.", server->name);
                error_hint(&error, "Check the database in the url at %s.", server->endpoint.location);
        }
        /* If another database has a slot of that name, creating ours would fail only after the ring has been removed.
         * */
        if (r >= 0)
                r = source_has_slot(p.source, &error);
        if (r >= 0)
                r = examine_state(config, p.source, ret, &error);
        if (r >= 0 && wal_lacks_table(config, &p))
                ret->needed = true;
        FOREACH_ARRAY(t, p.tables.tables, p.tables.n_tables)
                ret->insert_only = ret->insert_only || t->rule.insert_only;
        if (r < 0 && r != -ECANCELED)
                error_move(error_list_add(problems), &error);
        return r;
}

/* Compiles the tables again. The warnings are dropped, because the operator has seen them already. */
static int compile_quietly(Preparation *p, const Config *config, const ServerConfig *server, Error *error) {
        _cleanup_(error_list_done) ErrorList problems = {};
        int r = prepare_compile(p, config, server, PREPARE_PUBLISH, &problems);

        FOREACH_ARRAY(problem, problems.errors, problems.n_errors)
                if (r < 0 && message_get(problem->code)->exit_status != 0) {
                        error_move(error, problem);
                        break;
                }
        return r;
}

static int drop_if_damaged(const ServerConfig *server, const char *name, RequestKind kind, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        uint64_t stamp;

        return request_get(server, name, kind, &arguments, &stamp, NULL) == -EBADMSG
                       ? request_finish(server, name, kind, 0, error)
                       : 0;
}

/* Requests outlast the status file, and wait for as long as a destination is down. */
static int leave_requests(const ServerConfig *server, const Reattachment *plan, Error *error) {
        char *const *const lists[] = {plan->repaired, plan->gapped, plan->detached};
        int r = 0;

        FOREACH_ARRAY(list, lists, ELEMENTSOF(lists))
                STRV_FOREACH(name, *list) {
                        if (r >= 0)
                                r = request_finish(server, *name, REQUEST_SKIP, 0, error);
                        if (r >= 0)
                                r = rejected_rows_remove(server, *name, error);
                        if (r >= 0)
                                r = drop_if_damaged(server, *name, REQUEST_INHERIT, error);
                        if (r >= 0)
                                r = drop_if_damaged(server, *name, REQUEST_RESYNC, error);
                        if (r >= 0)
                                r = adopt_checkpoint_request(server, *name, plan->other_source, error);
                }
        STRV_FOREACH(name, plan->repaired)
                if (r >= 0)
                        r = resync_request_repair_known(server, *name, error);
        STRV_FOREACH(name, plan->detached)
                if (r >= 0)
                        r = request_put(server, *name, REQUEST_DETACH, NULL, error);
        return r;
}

static int keep_detached(const ServerConfig *server, char *const *names, Detachment kind, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        int r = server_status_open(server, true, &status, error);

        STRV_FOREACH(name, names) {
                _cleanup_(error_done) Error reason = {};
                DestinationEntry entry;

                if (kind == DETACH_UNTIL_BACK) {
                        error_fill(&reason, -ENOBUFS, MSG_QUEUE_DETACHED,
                                   "The ring of %s no longer keeps changes for %s.", server->name, *name);
                        error_hint(&reason, "A database is repaired without a command once it is back.");
                } else {
                        error_fill(&reason, -ERANGE, MSG_NEEDS_RESYNC,
                                   "Destination %s of %s needs a resync: the ring no longer keeps its changes.", *name,
                                   server->name);
                        error_hint(&reason, "Run: hdectl resync %s:%s", server->name, *name);
                }
                if (r >= 0)
                        r = server_status_find(status, *name, &entry, error);
                if (r > 0)
                        r = retention_detach(server, status, &entry, kind, &reason, error);
        }
        return r;
}

static int replace_slot_and_ring(const Config *config, Preparation *p, const Reattachment *plan, uint64_t master_usec,
                                 Error *error) {
        const ServerConfig *server = p->source->server;
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        r = leave_requests(server, plan, error);
        if (r >= 0)
                r = source_drop_slot(p->source, error);
        if (r >= 0)
                r = prepare_publish(p, NULL, error);
        if (r >= 0)
                r = resize_staging_abandon(server, error);
        if (r >= 0)
                r = ring_remove(server, error);
        if (r >= 0)
                r = provision_create(config, p->source, error);
        if (r >= 0)
                r = keep_detached(server, plan->detached, DETACH_UNTIL_RESYNC, error);
        if (r >= 0)
                r = keep_detached(server, plan->healing, DETACH_UNTIL_BACK, error);
        if (r >= 0)
                r = prepare_load(config, &prep, error);
        if (r >= 0)
                r = prepare_finish(p, prep, true, master_usec, error);
        return r < 0 ? r : prep_save(config, prep, error);
}

int reattach(const Config *config, const ServerConfig *server, const Reattachment *plan, Error *error) {
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_(server_status_freep) ServerStatus *old = NULL;
        _cleanup_(preparation_done) Preparation p = {};
        int r;

        r = load_master(config, server, &master, error);
        if (r >= 0 && server_status_open(server, true, &old, NULL) >= 0)
                r = server_status_lock_all(old, error);
        if (r >= 0)
                r = compile_quietly(&p, config, server, error);
        if (r >= 0)
                r = provision_mark_reattaching(server, true, error);
        if (r < 0)
                return r;

        r = replace_slot_and_ring(config, &p, plan, master.time_usec, error);
        if (r >= 0)
                r = provision_mark_reattaching(server, false, error);
        if (r < 0 && r != -ECANCELED)
                error_hint(error, "%s%sThe workers of %s do not start until this is finished with: hdectl reattach %s",
                           error->hint ?: "", error->hint ? " " : "", server->name, server->name);
        return r;
}
