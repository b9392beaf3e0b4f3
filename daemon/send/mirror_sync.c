/* The log has no DDL, and the source's catalogue shows only the present. So objects cannot be placed exactly among the
 * rows, and need not be:
 *
 * - A run makes the destination's objects equal to the source's present ones. It begins only when the tables have their
 *   present definitions and the stream has delivered what the ring held when the run became due. So a constraint
 *   normally comes after the last row that breaks it. If it does not, it fails and is tried again.
 * - If a mirrored constraint refuses a row, it did not hold at the source at that time. It is dropped, and a later run
 *   makes it again if the source has it.
 *
 * A run is due when the extractor reports another stamp of the objects, with a new prep file or connection, and now and
 * then while rows arrive, which advances the sequences. It has a thread and a connection of its own, so that the stream
 * goes on while an index is built. It is interrupted before any table is altered or copied. */

#include "send/mirror_sync.h"

#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"
#include "base/watchdog.h"
#include "capture/schema_policy.h"
#include "log/log.h"
#include "log/trace.h"
#include "mirror/leftovers.h"
#include "mirror/mirror.h"
#include "send/session/transaction.h"
#include "server/drivers.h"

#define RETRY_USEC USEC_PER_SEC
#define AGAIN_USEC (60 * USEC_PER_SEC)
/* Runs that nothing has asked for take at most one part in this many of the time. */
#define TIME_SHARE 100
#define FAILURES_LOGGED_MAX 10

struct MirrorRun {
        SinkSpec spec;
        char *database; /* what `spec` points to */
        Sink *sink;     /* the session's, if the run has no thread */
        uint64_t stamp, prep_usec, revision, epoch, begun_usec;

        pthread_t thread;
        bool has_thread;
        atomic_bool canceled, has_ended;

        int result;
        Error error;
        MirrorReport report;
        bool is_behind; /* the source has changed a table since the prep file */
};

static MirrorRun *run_free(MirrorRun *run) {
        if (!run)
                return NULL;

        LONG_CALL();
        run->canceled = true;
        if (run->has_thread)
                (void) pthread_join(run->thread, NULL);
        mirror_report_done(&run->report);
        error_done(&run->error);
        free(run->database);
        return mfree(run);
}
DEFINE_CLEANUP(MirrorRun *, run_free)

/* The objects name the tables and columns as they are now, so those must still be as they were prepared. A new table is
 * no reason to wait: its objects are left out, and it may never be replicated. */
static int select_objects(MirrorRun *run, const Sink *sink, Selection *ret, Error *error) {
        const SinkSpec *spec = &run->spec;
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        r = prep_load(spec->config, &prep, error);
        if (r < 0)
                return r;

        const PrepServer *tables = prep_server(prep, spec->server->name);
        if (!tables || tables->time_usec != run->prep_usec || tables->revision != run->revision)
                return -EAGAIN;

        r = source_open(spec->server, &source, error);
        if (r >= 0)
                r = mirror_select(source, tables, sink, ret, error);
        if (r >= 0)
                r = schema_policy_is_behind(spec->config, source, tables, /* with_others= */ false, error);
        run->is_behind = r > 0;
        return r > 0 ? -EAGAIN : r;
}

static int sync_objects(MirrorRun *run, Error *error) {
        _cleanup_(selection_done) Selection selection = {};
        _cleanup_(sink_freep) Sink *own = NULL;
        int r;

        r = run->sink ? 0 : drivers_open_sink(run->spec, &own, error);
        if (r >= 0)
                r = select_objects(run, run->sink ?: own, &selection, error);
        return r < 0 ? r : mirror_sync(run->sink ?: own, &selection, &run->report, error);
}

static void *run_main(void *userdata) {
        MirrorRun *run = userdata;

        if (!run->sink)
                wait_set_cancel(&run->canceled);
        run->result = sync_objects(run, &run->error);
        run->has_ended = true;
        return NULL;
}

static void begin_run(MirrorSync *m, bool in_background) {
        Session *s = m->session;
        MirrorRun *run = m->run = xnew0(MirrorRun, 1);

        *run = (MirrorRun){s->applier.sink->spec,           xstrdup(s->database),
                           .stamp = s->ring.objects_stamp,  .prep_usec = s->tables->time_usec,
                           .revision = s->tables->revision, .epoch = s->epoch,
                           .begun_usec = now_usec()};
        run->spec.database = run->database;
        run->spec.destination = s->configured;
        m->n_changes = s->record.n_changes;
        m->target = 0;

        run->has_thread = in_background && thread_start(run_main, run, &run->thread) >= 0;
        if (run->has_thread)
                return;

        session_clear_bindings(s);
        run->sink = s->applier.sink;
        (void) run_main(run);
}

void mirror_sync_stop(MirrorSync *m) {
        if (m->run)
                m->session->record.mirrored_prep_usec = 0;
        m->run = run_free(m->run);
}

static bool is_due(const MirrorSync *m) {
        const Session *s = m->session;

        return s->destination->mirror && !record_is_mirrored(&s->record, &s->ring, s->tables->time_usec);
}

void mirror_sync_check(MirrorSync *m) {
        Session *s = m->session;
        DestinationRecord *record = &s->record;

        if (m->run && (m->run->epoch != s->epoch || !s->snapshot_done || !s->applier.sink))
                mirror_sync_stop(m);
        if (record->is_mirror && !s->destination->mirror) {
                record->mirrored_prep_usec = record->drops_leftovers = 0;
                record->n_failed_objects = record->n_left_out_objects = 0;
        }
        record->is_mirror = s->destination->mirror;
        if (!record->is_mirror || !s->applier.sink)
                return;

        /* With copy = false, leftovers pile up. If that setting is removed, the operator has to be asked about them. */
        if (!s->destination->copy)
                record->drops_leftovers = false;
        else if (!record->drops_leftovers) {
                _cleanup_(strv_freep) char **leftovers = leftovers_list(&s->checkpoints, s->tables, s->destination);

                record->drops_leftovers = !leftovers;
        }
        /* The destination may have been restored meanwhile. A pooled sender connects for each turn. */
        if (m->connection != s->n_connections && !s->pooled)
                record->mirrored_prep_usec = 0;
        m->connection = s->n_connections;
}

/* Returns how many were dropped. */
static int settle_leftovers(Session *s, MirrorReport *report, Error *error) {
        _cleanup_(strv_freep) char **leftovers = leftovers_list(&s->checkpoints, s->tables, s->destination);
        int n_dropped, r;

        STRV_FOREACH(name, s->record.drops_leftovers ? NULL : leftovers)
                mirror_report_add(
                        report, /* is_left_out= */ false, *name,
                        "the source dropped it before this was a mirror; hdectl reload asks whether to drop it");
        if (!leftovers || !s->record.drops_leftovers)
                return 0;

        r = loop_guard_begin_copy(&s->applier, error);
        n_dropped = r < 0 ? r : leftovers_drop(s->applier.sink, &s->checkpoints, s->tables, report, error);
        r = n_dropped < 0 ? n_dropped : session_commit(s, error);
        return r < 0 ? r : n_dropped;
}

static void log_outcome(MirrorSync *m, const MirrorReport *report) {
        _cleanup_(mirror_report_done) MirrorReport before = {};
        const Session *s = m->session;
        size_t n_logged = 0;

        if (m->n_changed > 0)
                log_message(MSG_MIRRORED, "Made, changed or dropped %zu object%s of %s at %s.", m->n_changed,
                            plural(m->n_changed), s->server->name, s->destination->name);
        m->n_changed = 0;

        mirror_report_read(s->server, s->destination->name, &before);
        FOREACH_ARRAY(finding, report->findings, MIN(report->n_findings, MIRROR_LISTED_MAX))
                if (!finding->is_left_out && !mirror_report_has(&before, finding) && n_logged++ < FAILURES_LOGGED_MAX)
                        log_message(MSG_OBJECT_FAILED, "Destination %s of %s differs in %s: %s.", s->destination->name,
                                    s->server->name, finding->object, finding->reason);
}

static int end_run(MirrorSync *m, Error *error) {
        _cleanup_(run_freep) MirrorRun *run = TAKE_PTR(m->run);
        Session *s = m->session;
        int r = run->result;

        /* The open tables may know of keys that are no longer there, or not of new ones. */
        session_clear_bindings(s);
        m->n_changed += run->report.n_changed;
        m->held_prep_usec = run->is_behind ? run->prep_usec : 0;
        m->held_stamp = run->stamp;
        /* The extractor may catch up without a new time in the prep file, as it does for a partition. */
        m->pause_usec = run->is_behind ? MIN(MAX(2 * m->pause_usec, RETRY_USEC), AGAIN_USEC) : 0;
        m->due_usec = now_usec() + MAX(m->pause_usec, RETRY_USEC);
        s->applier.own_refusals = strv_free(s->applier.own_refusals);
        if (r == -EAGAIN || r == -ECANCELED)
                return wait_check();

        /* The stream goes on even if no object can be mirrored. It notices by itself if the destination is down. */
        if (r < 0 && (run->sink || s->drain) && r == -ENOTCONN) {
                error_move(error, &run->error);
                return r;
        }
        if (r < 0)
                mirror_report_add(&run->report, /* is_left_out= */ false, "the schema",
                                  run->error.message ?: strerror(-r));

        r = r < 0 ? 0 : settle_leftovers(s, &run->report, error);
        if (r < 0)
                return r;

        /* What was dropped may have had the name of an object, or have needed one. */
        m->due_usec = 0;
        m->n_changed += (size_t) r;
        if (r > 0)
                return 1;

        log_outcome(m, &run->report);
        r = mirror_report_write(s->server, s->destination->name, &run->report, error);
        if (r < 0)
                return r;

        s->record.n_failed_objects = mirror_report_count(&run->report, /* left_out= */ false);
        s->record.n_left_out_objects = mirror_report_count(&run->report, /* left_out= */ true);
        s->record.mirrored_stamp = run->stamp;
        s->record.mirrored_prep_usec = run->prep_usec;
        m->again_usec = now_usec() +
                        MAX(run->result < 0 ? s->config->retry_interval_usec : AGAIN_USEC,
                            TIME_SHARE * (now_usec() - run->begun_usec) / (s->record.n_failed_objects > 0 ? 10 : 1));
        return 0;
}

static bool is_ready(const MirrorSync *m) {
        const Session *s = m->session;

        /* Tables of different ages could break a foreign key. But a sender that only drains the ring cannot wait for
         * the stream to pass the last snapshot. */
        return s->applier.sink && s->snapshot_done &&
               (s->record.state == WORKER_RUNNING || (s->drain && m->has_tables)) &&
               s->record.position >= MAX(m->target, s->ring.schema_position) &&
               s->ring.schema_revision >= s->tables->revision;
}

int mirror_sync_step(MirrorSync *m, bool has_tables, Error *error) {
        Session *s = m->session;

        m->has_tables = has_tables;
        if (m->run)
                return m->run->has_ended ? end_run(m, error) : 0;

        bool is_time = m->again_usec > 0 && now_usec() >= m->again_usec &&
                       (s->record.n_changes != m->n_changes || s->record.n_failed_objects > 0);
        if (!s->destination->mirror || !(is_due(m) || is_time))
                return 0;

        if (m->held_prep_usec > 0 &&
            (m->held_prep_usec != s->tables->time_usec || m->held_stamp != s->ring.objects_stamp))
                m->held_prep_usec = m->due_usec = m->pause_usec = 0;
        m->target = m->target ?: s->ring.last_commit;
        if (!is_ready(m) || now_usec() < m->due_usec)
                return 0;

        begin_run(m, !s->pooled && sink_has(s->applier.sink, SINK_PARALLEL));
        return m->run->has_ended ? end_run(m, error) : 0;
}

bool mirror_sync_is_busy(const MirrorSync *m) {
        return m->run || (m->session->tables && is_due(m) && m->held_prep_usec == 0 && is_ready(m));
}

/* Returns 1 if anything has been dropped. */
static int drop_what_refuses(MirrorSync *m, const Error *refusal, Error *error) {
        _cleanup_(selection_done) Selection selection = {};
        _cleanup_(source_freep) Source *source = NULL;
        Session *s = m->session;
        int r;

        s->record.mirrored_prep_usec = 0;
        m->target = 0;
        r = session_publish(s, DURABLE, error);
        if (r >= 0)
                r = source_open(s->server, &source, error);
        if (r >= 0)
                r = mirror_select(source, s->tables, s->applier.sink, &selection, error);
        if (r >= 0)
                r = mirror_make_way(s->applier.sink, &selection, refusal, error);
        return r == -EAGAIN ? 1 : r;
}

int mirror_sync_make_way(MirrorSync *m, int r, Error *error) {
        _cleanup_(error_done) Error other = {};
        Session *s = m->session;
        int cleared = m->run != NULL; /* it may have changed a table that was open */

        if (!s->destination->mirror || !s->applier.sink ||
            !(error_is_refusal(error) || error->code == MSG_DESTINATION_TABLE))
                return r;

        mirror_sync_stop(m);
        session_rollback(s);
        if (!cleared && error->code != MSG_CONFLICT)
                cleared = drop_what_refuses(m, error, &other);
        if (cleared == -ENOTCONN || cleared == -ECANCELED) {
                error_move(error, &other);
                return cleared;
        }

        if (cleared <= 0) {
                if (!s->destination->park_rejected || error->code != MSG_DESTINATION_REJECTED ||
                    strv_contains(s->applier.own_refusals, error->message))
                        return r;
                strv_add(&s->applier.own_refusals, error->message);
        }
        error_done(error);
        return -ERESTART;
}
