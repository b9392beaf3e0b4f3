#include "wait/waiter.h"

#include "base/strv.h"
#include "base/wait.h"
#include "schema/startup_check.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "state/failure_marker.h"
#include "state/liveness.h"
#include "state/request.h"
#include "state/retention.h"
#include "state/stop_marker.h"

#define ASK_PATIENCE_USEC USEC_PER_SEC
#define PAUSE_USEC_MIN (5 * USEC_PER_MSEC)
#define PAUSE_USEC_MAX USEC_PER_SEC

/* The destinations that have a pending request, by its kind. Requests must be read before the records: a sender removes
 * a request only once its record shows the work that follows from it. */
typedef struct Requests {
        char **resync, **detach, **skip;
} Requests;

static void requests_done(Requests *requests) {
        strv_free(requests->resync);
        strv_free(requests->detach);
        strv_free(requests->skip);
}

static int load_prep(Waiter *w, Error *error) {
        Prep *prep = NULL;
        int r = startup_check_prep(w->config, w->server, &prep, error);

        if (r < 0)
                return r;
        prep_free(w->prep);
        w->prep = prep;
        w->tables = prep_server(prep, w->server->name);
        w->schema.due_usec = 0;
        return 0;
}

int waiter_open(Waiter *w, Error *error) {
        int r = load_prep(w, error);

        if (r < 0 || (w->tables->n_tables == 0 && !provision_exists(w->server)))
                return r;
        return server_status_open(w->server, /* writable= */ w->detect_restore, &w->status, error);
}

void waiter_done(Waiter *w) {
        schema_lag_done(&w->schema);
        server_status_free(w->status);
        prep_free(w->prep);
        strv_free(w->restored);
        free(w->asking);
        free(w->stamps);
}

bool waiter_covers(const Waiter *w, const DestinationEntry *entry) {
        const DestinationConfig *destination;

        if (w->destination)
                return streq(entry->name, w->destination->name);
        destination = config_destination(w->config, entry->name);
        return destination && config_sends(w->config, w->server, destination);
}

static bool is_mirror(const Waiter *w, const DestinationEntry *entry) {
        const DestinationConfig *destination = config_destination(w->config, entry->name);

        return destination && destination->mirror;
}

static void note_stamp(Waiter *w) {
        if (w->stamps_goal != w->goal || w->ring.objects_position < w->goal)
                w->n_stamps = 0;
        w->stamps_goal = w->goal;
        if (w->ring.objects_position >= w->goal &&
            (w->n_stamps == 0 || w->stamps[w->n_stamps - 1] != w->ring.objects_stamp))
                *ARRAY_ADD(w->stamps, w->n_stamps) = w->ring.objects_stamp;
}

static bool has_objects(const Waiter *w, const DestinationRecord *record) {
        FOREACH_ARRAY(stamp, w->stamps, w->n_stamps)
                if (record->mirrored_stamp == *stamp && record->mirrored_prep_usec == w->tables->time_usec)
                        return true;
        return record_is_mirrored(record, &w->ring, w->tables->time_usec);
}

static LagCause find_cause(const Waiter *w, const DestinationEntry *entry, const Requests *requests) {
        const DestinationRecord *record = &entry->record;

        if (strv_contains(requests->resync, entry->name))
                return LAG_REQUEST;
        if (entry->index == 0)
                return LAG_COPY;
        if (strv_contains(requests->detach, entry->name) || !record->holding) {
                DestinationRecord detached = *record;

                /* If the sender has taken the request meanwhile, the next poll finds the outcome in the record. */
                (void) retention_read_detach_request(w->server, entry->name, &detached, NULL, NULL);
                return detached.holding || detached.heals ? LAG_REQUEST : LAG_DETACHED;
        }
        if (schema_lag_of_sender(record, w->tables) || (is_mirror(w, entry) && !has_objects(w, record)))
                return LAG_COPY;
        if (w->with_schema_events && record->position < w->ring.schema_position)
                return LAG_SENDER;
        if (record->position >= w->goal)
                return LAG_NONE;

        /* A destination that has the ring's last transaction needs no commit to be as far as the ring is. */
        if (record->position < w->ring.last_commit)
                return LAG_SENDER;
        return w->ring.position >= w->goal ? LAG_NONE : LAG_EXTRACTOR;
}

static WorkerHealth extractor_health(const Waiter *w) {
        if (server_status_is_locked(w->status, STATUS_EXTRACTOR))
                return w->ring.state == WORKER_RUNNING ? HEALTH_WORKING : HEALTH_HELD_UP;
        return failure_lasts(&(DestinationRecord){.state = w->ring.state, .exit_status = w->ring.exit_status})
                       ? HEALTH_FAILED
                       : HEALTH_ABSENT;
}

/* Under sendmst, a destination has no process between its turns. */
static bool gets_turns(const Waiter *w, const char *name) {
        return w->config->send_master && liveness_send_master_lives(w->server) && !liveness_pool_is_empty(w->server) &&
               config_sends(w->config, w->server, config_destination(w->config, name)) &&
               !stop_marker_is_set(w->server, name);
}

static WorkerHealth sender_health(const Waiter *w, const DestinationEntry *entry, const Requests *requests) {
        const DestinationRecord *record = &entry->record;
        bool locked = entry->index > 0 && server_status_is_locked(w->status, entry->index);

        /* A request has the sender started again, so a failure counts only if the sender has tried since. */
        bool requested = strv_contains(requests->resync, entry->name) || strv_contains(requests->skip, entry->name);
        bool has_tried = w->knows_first_turn && record->turn_usec != w->first_turn_usec;

        if (failure_lasts(record) && !locked && (!requested || has_tried))
                return HEALTH_FAILED;
        if (!locked && !gets_turns(w, entry->name))
                return HEALTH_ABSENT;
        if (record->state == WORKER_CONNECTING || (record->state == WORKER_FAILED && !failure_lasts(record)))
                return HEALTH_HELD_UP;
        return HEALTH_WORKING;
}

/* Makes ENTRY the subject of w->lag, unless that has a more urgent one. */
static void note_lag(Waiter *w, const DestinationEntry *entry, LagCause cause, const Requests *requests) {
        Lag *lag = &w->lag;
        bool has_subject = lag->cause != LAG_NONE;
        WorkerHealth health;

        /* Finding a sender's health takes system calls, which this spares thousands of destinations. */
        if (has_subject && (lag->sender == HEALTH_FAILED || (cause != LAG_DETACHED && !failure_lasts(&entry->record))))
                return;

        health = cause == LAG_DETACHED ? HEALTH_FAILED : sender_health(w, entry, requests);
        if (has_subject && health != HEALTH_FAILED)
                return;
        lag->cause = cause;
        lag->entry = *entry;
        lag->sender = health;
}

/* An idle sender takes a moment to notice that its destination was restored from a backup. A destination that does not
 * answer is taken to be as it was last seen. */
static int is_restored(Waiter *w, const DestinationEntry *entry) {
        const DestinationConfig *destination = config_destination(w->config, entry->name);
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_(sink_freep) Sink *sink = NULL;
        bool known = strv_contains(w->restored, entry->name);
        int r;

        r = drivers_open_sink((SinkSpec){w->config, w->server, destination, w->tables->database, .read_only = true,
                                         .patience_usec = ASK_PATIENCE_USEC},
                              &sink, &error);
        if (r >= 0)
                r = sink->ops->progress(sink, PROGRESS_READ, &progress, &error);
        if (r < 0)
                return known ? 1 : wait_check();

        if (entry->record.stored == 0 || (progress.position >= entry->record.stored &&
                                          sd_id128_equal(progress.init_id, server_status_init_id(w->status))))
                return 0;
        if (!known)
                strv_add(&w->restored, entry->name);
        return 1;
}

/* Makes the send master give the destination a turn in which it is contacted, although the ring has nothing new. */
static int ask_for_turn(Waiter *w, size_t index, Error *error) {
        DestinationRecord record;
        int r;

        if (server_status_lock(w->status, index, NULL) < 0)
                return 0;

        r = server_status_read_destination(w->status, index, &record, error);
        if (r >= 0) {
                schema_lag_force_check(&record);
                if (record.state == WORKER_WAITING)
                        record.state = WORKER_STOPPED;
                r = server_status_write_destination(w->status, index, &record, UNSYNCED, error);
        }
        server_status_unlock(w->status, index);
        return r;
}

static int find_restored(Waiter *w, const DestinationEntry *entries, size_t n, const Requests *requests, Error *error) {
        /* Under sendmst there may be thousands of destinations, so only one that is named is contacted. */
        if (w->config->send_master && !w->destination)
                return 0;

        FOREACH_ARRAY(entry, entries, n) {
                int r = waiter_covers(w, entry) ? is_restored(w, entry) : 0;

                if (r < 0) {
                        string_replace(&w->asking, xstrdup(entry->name));
                        return r;
                }
                if (r > 0) {
                        note_lag(w, entry, LAG_RESTORED, requests);
                        return w->config->send_master ? ask_for_turn(w, entry->index, error) : 0;
                }
        }
        return 0;
}

static int read_entries(Waiter *w, DestinationEntry **ret, size_t *ret_n, Error *error) {
        DestinationEntry entry = {};
        int r;

        if (!w->destination)
                return server_status_list(w->status, ret, ret_n, error);

        r = w->lag.entry.index > 0
                    ? server_status_find_at(w->status, w->lag.entry.index, w->destination->name, &entry, error)
                    : server_status_find(w->status, w->destination->name, &entry, error);
        if (r < 0)
                return r;
        if (r == 0) {
                entry = (DestinationEntry){};
                memcpy(entry.name, w->destination->name, strnlen(w->destination->name, NAME_LENGTH_MAX));
        }
        if (!w->knows_first_turn)
                w->first_turn_usec = entry.record.turn_usec;
        w->knows_first_turn = true;

        *ARRAY_ADD(*ret, *ret_n) = entry;
        return 0;
}

int waiter_poll(Waiter *w, Error *error) {
        _cleanup_(requests_done)
                Requests requests = {request_list(w->server, REQUEST_RESYNC), request_list(w->server, REQUEST_DETACH),
                                     request_list(w->server, REQUEST_SKIP)};
        _cleanup_free_ DestinationEntry *entries = NULL;
        Lag *lag = &w->lag;
        size_t n = 0;
        int r;

        r = server_status_read_extractor(w->status, &w->ring, NULL, error);
        if (r >= 0)
                r = read_entries(w, &entries, &n, error);
        if (r >= 0 && prep_is_outdated(w->config, w->prep))
                r = load_prep(w, error);
        if (r >= 0)
                r = schema_lag_of_extractor(&w->schema, w->config, w->tables, w->goal, error);
        if (r < 0)
                return r;

        bool lacks_schema = r > 0 || (w->with_schema_events && schema_lag_of_ring(&w->ring, w->tables));
        *lag = (Lag){.extractor = extractor_health(w)};
        note_stamp(w);
        FOREACH_ARRAY(entry, entries, n) {
                LagCause cause = find_cause(w, entry, &requests);

                if (w->ring.objects_position < w->goal && is_mirror(w, entry) && waiter_covers(w, entry))
                        lacks_schema = true;
                if (w->destination || (cause != LAG_NONE && waiter_covers(w, entry)))
                        note_lag(w, entry, cause, &requests);
        }

        lag->needs_extractor = lacks_schema || (lag->cause != LAG_NONE && w->ring.position < w->goal);
        if (lag->cause != LAG_NONE)
                return 0;
        if (lacks_schema) {
                lag->cause = LAG_EXTRACTOR;
                return 0;
        }
        return w->detect_restore ? find_restored(w, entries, n, &requests, error) : 0;
}

int waiter_poll_before_request(Waiter *w, Error *error) {
        w->knows_first_turn = false;
        return waiter_poll(w, error);
}

int waiter_run(Waiter *w, WaitPolicy policy, void *userdata, uint64_t wake_usec, Error *error) {
        for (;;) {
                uint64_t begun_usec = now_usec(), pause_usec;
                int r = waiter_poll(w, error);

                /* With many destinations a poll takes long, so the pause is ten times that. The upper bound keeps one
                 * slow answer from costing much more. */
                pause_usec = MIN(PAUSE_USEC_MIN + 10 * (now_usec() - begun_usec), PAUSE_USEC_MAX);
                if (r >= 0)
                        r = policy(w, userdata, error);
                if (r < 0 || r == WAIT_OVER)
                        return r;

                r = r == WAIT_PAUSE ? wait_until(MIN(wake_usec, now_usec() + pause_usec)) : wait_check();
                if (r < 0)
                        return r;
        }
}
