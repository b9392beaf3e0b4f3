#include "send/session/connect.h"

#include "apply/checkpoints_format_1.h"
#include "log/log.h"
#include "log/trace.h"
#include "mirror/mirror.h"
#include "send/session/adopt_checkpoint.h"
#include "send/session/provenance.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "server/drivers.h"

#define PROBE_INTERVAL_USEC (2 * USEC_PER_SEC)
/* A probe of a change log reads its whole checkpoint file, so the interval grows with the number of tables. */
#define PROBE_USEC_PER_TABLE (10 * USEC_PER_MSEC)
#define FIRST_TRY_USEC (2 * USEC_PER_SEC)

/* Resumes from the position that the destination has stored. The record may be ahead of that only by transactions
 * that had no changes for this destination. */
static int take_position(Session *s, const Progress *progress, Error *error) {
        PositionFormat format = drivers_position_format(s->server);
        DestinationRecord *record = &s->record;

        if (progress->position == record->stored) {
                record->position = MAX(record->position, progress->position);
                return 0;
        }

        if (progress->position < record->stored && progress->position > 0)
                log_message(MSG_DESTINATION_REWOUND, "Destination %s of %s has gone back from position %s to %s.",
                            s->destination->name, s->server->name, format(record->stored).s,
                            format(progress->position).s);

        /* A destination without a position gets a first copy, so it needs no earlier changes from the ring. */
        if (progress->position > 0 || !s->destination->copy)
                record->position = progress->position > 0 ? progress->position : record->start;
        record->stored = progress->position;
        s->reader_positioned = false;
        return session_publish(s, DURABLE, error);
}

/* Finds SinkSpec.floor. Reading the ring here also checks that the queue files belong to the status file, before the
 * destination is touched. */
static int find_floor(Session *s, Position *ret, Error *error) {
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(s->server, s->status);
        Position oldest = 0;
        int r = ring_reader_oldest(reader, &oldest, error);

        *ret = MIN(oldest, s->record.stored);
        return r == -ERANGE ? 0 : r;
}

static bool is_foreign(const Session *s, const Progress *progress) {
        return !sd_id128_equal(progress->init_id, server_status_init_id(s->status));
}

/* Refuses a destination that has had changes from this ring, and now stores a position from another ring. That
 * position may be higher than this ring's, so it cannot be used. */
static int refuse_foreign(Session *s, Error *error) {
        s->record.holding = false;
        return session_needs_resync(
                s, NULL,
                "it has gone back to before this ring began, or another installation with the same hdeid has taken it over",
                error);
}

/* Loads the checkpoints in PROGRESS. If they are of no use, it empties PROGRESS, and the next commit removes them. */
static int take_checkpoints(Session *s, Progress *progress, bool afresh, Error *error) {
        bool foreign = is_foreign(s, progress);
        int r;

        stored_checkpoints_done(&s->stored_checkpoints);
        s->stored_checkpoints = TAKE_STRUCT(progress->tables);

        r = foreign ? 0 : checkpoints_load(&s->checkpoints, &s->stored_checkpoints);
        if (r < 0 && !afresh)
                return session_needs_resync(s, NULL,
                                            r == -EPROTONOSUPPORT
                                                    ? "the replication state there was stored by a newer release of hde"
                                                    : "the replication state that hde stores there is damaged",
                                            error);
        if (r >= 0 && !foreign) {
                /* Sound checkpoints are dirty only if they have format 1. */
                if (s->checkpoints.dirty)
                        checkpoints_mark_format_1_gaps(&s->checkpoints, s->tables);
                return 0;
        }

        progress_done(progress);
        s->stored_checkpoints.format = mfree(s->stored_checkpoints.format);
        return checkpoints_load(&s->checkpoints, &s->stored_checkpoints);
}

static int claim_destination(Session *s, bool afresh, Error *error) {
        _cleanup_(stored_checkpoints_done) StoredCheckpoints foreign = {};
        _cleanup_(progress_done) Progress progress = {};
        int r;

        trace_stage(STAGE_DESTINATION);
        s->heard_usec = now_usec();
        s->n_connections++;
        session_clear_bindings(s);
        string_replace(&s->database, xstrdup(s->tables->database));

        /* Many destinations may stop answering at once. Give the first try a short timeout, so that each blocks a
         * pooled sender only briefly before it is scheduled as a retry. */
        uint64_t patience_usec = s->pooled && s->record.state == WORKER_WAITING ? FIRST_TRY_USEC : 0;
        SinkSpec spec = {s->config, s->server, s->destination, s->database, .patience_usec = patience_usec};
        r = find_floor(s, &spec.floor, error);
        if (r >= 0)
                r = drivers_open_sink(spec, &s->applier.sink, error);
        if (r >= 0)
                r = loop_guard_open(&s->applier, server_status_init_id(s->status), error);
        if (r >= 0)
                r = s->applier.sink->ops->progress(s->applier.sink, afresh ? PROGRESS_CLAIM_AFRESH : PROGRESS_CLAIM,
                                                   &progress, error);
        if (r < 0)
                return r;

        /* The destination's consumers have rows that a first copy would not remove, and hde may be unable to see
         * those rows. */
        if (sink_has(s->applier.sink, SINK_AT_LEAST_ONCE) && sd_id128_is_null(progress.init_id) &&
            s->record.stored > 0 && s->destination->copy && !afresh)
                return session_needs_resync(s, NULL, "the file with its position is gone", error);

        if (is_foreign(s, &progress))
                stored_checkpoints_apply(&foreign, &progress.tables);
        if (foreign.format && s->record.stored > 0 && !afresh)
                return refuse_foreign(s, error);

        r = take_checkpoints(s, &progress, afresh, error);
        if (r >= 0 && !afresh)
                r = provenance_check(s, &progress, error);
        if (r >= 0)
                r = take_position(s, &progress, error);
        if (r >= 0)
                r = skip_recover(s, error);
        return r < 0 ? r : adopt_checkpoint(s, foreign.format ? &foreign : NULL, error);
}

/* If a destination was restored to before an hdectl retry, it again lacks rows that are no longer listed as parked.
 * Marks those tables for a repair, or warns if hde may not repair them. */
static int repair_unlisted_rows(Session *s, Error *error) {
        const ParkedRows *parked = parking_rows(s->applier.parking);
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                const PrepTable *t = prep_table(s->tables, entry->id);

                if (!t || entry->n_parked == 0 || !table_state_gets_changes(entry->state) ||
                    entry->n_parked <= parked_rows_count(parked, entry->id))
                        continue;

                bool is_log = !sink_has(s->applier.sink, SINK_TABLES), repairs = is_log || s->destination->copy;
                _cleanup_free_ char *word = text_shell_words((char *[]){t->table->label, NULL});
                Error *warning = error_list_add(&s->notices);

                error_fill(warning, 0, MSG_PARKED,
                           "Table %s at %s lacks rows that were parked and are no longer listed, as after a restore.%s",
                           t->table->label, s->destination->name, repairs ? " The sender repairs it." : "");
                if (!repairs)
                        error_hint(warning, "To make it equal to the source's, run: hdectl verify --repair %s:%s%s",
                                   s->server->name, s->destination->name, word);
                error_table(warning, t->table->label);

                entry = checkpoints_change(&s->checkpoints, entry->id);
                if (repairs)
                        entry->state = is_log ? TABLE_TO_RECOPY : table_state_for_repair(t, entry);
        }
        return s->notices.n_errors > 0 ? session_commit(s, error) : 0;
}

int session_connect(Session *s, bool afresh, Error *error) {
        int r = claim_destination(s, afresh, error);

        if (r >= 0 && s->destination->mirror && !sink_has(s->applier.sink, SINK_TABLES))
                r = mirror_refuse_change_log(s->destination, error);
        if (r >= 0)
                r = parking_open(s->applier.sink, server_status_init_id(s->status), &s->checkpoints, s->record.stored,
                                 &s->applier.parking, error);
        if (r >= 0)
                r = repair_unlisted_rows(s, error);
        /* Checkpoints in an older format are converted by an ordinary commit. A resync is about to make its own. */
        if (r >= 0 && s->checkpoints.dirty && s->stored_checkpoints.format && !afresh)
                r = session_commit(s, error);
        if (r < 0)
                return r;

        s->record.n_withdrawn = checkpoints_count(&s->checkpoints, TABLE_WITHDRAWN);
        session_count_parked(s, /* always_show= */ true);
        return 0;
}

/* An idle sender would otherwise never notice that the destination is down, or was restored from a backup. */
int session_probe(Session *s, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        uint64_t silent_usec = now_usec() - s->heard_usec;
        if (silent_usec < PROBE_INTERVAL_USEC || (!sink_has(s->applier.sink, SINK_TABLES) &&
                                                  silent_usec < PROBE_USEC_PER_TABLE * s->stored_checkpoints.n_entries))
                return 0;
        s->heard_usec = now_usec();

        r = s->applier.sink->ops->progress(s->applier.sink, PROGRESS_READ_POSITION, &progress, error);
        if (r >= 0 && progress.tables.format && s->record.stored > 0 && is_foreign(s, &progress))
                return refuse_foreign(s, error);
        if (r >= 0 && progress.position < s->record.stored)
                session_disconnect(s);
        return r;
}
