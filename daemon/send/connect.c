/* Connects to a destination, and finds out from what it has stored where it goes on from. */

#include "log/log.h"
#include "log/trace.h"
#include "send/adopt_checkpoint.h"
#include "send/internal.h"
#include "send/provenance.h"
#include "server/drivers.h"

/* A probe reads the ledger too, so a large one makes them rarer. */
#define PROBE_INTERVAL_USEC (2 * USEC_PER_SEC)
#define PROBE_USEC_PER_BYTE 50
#define FIRST_TRY_USEC (2 * USEC_PER_SEC)

/* The destination's position is the truth. The record may be ahead of it only over changes that were not for it. */
static int take_position(Sender *d, const Progress *progress, Error *error) {
        PositionFormat format = drivers_position_format(d->server);
        DestinationRecord *record = &d->record;

        if (progress->position == record->stored) {
                record->position = MAX(record->position, progress->position);
                return 0;
        }

        if (progress->position < record->stored && progress->position > 0)
                log_message(MSG_DESTINATION_REWOUND, "Destination %s of %s has gone back from position %s to %s.",
                            d->destination->name, d->server->name, format(record->stored).s,
                            format(progress->position).s);

        /* One that has nothing is copied, and needs nothing from before that. */
        if (progress->position > 0 || !d->destination->copy)
                record->position = progress->position > 0 ? progress->position : record->start;
        record->stored = progress->position;
        d->reader_positioned = false;
        return sender_publish(d, DURABLE, error);
}

/* See SinkSpec. This is also where a status file meets its queue files, before the destination is touched. */
static int find_floor(Sender *d, Position *ret, Error *error) {
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(d->server, d->status);
        Position oldest = 0;
        int r = ring_reader_oldest(reader, &oldest, error);

        *ret = MIN(oldest, d->record.stored);
        return r == -ERANGE ? 0 : r;
}

static bool is_foreign(const Sender *d, const Progress *progress) {
        return !sd_id128_equal(progress->init_id, server_status_init_id(d->status));
}

/* The destination has had changes from this ring, and now has the position of another, which may well be higher. */
static int refuse_foreign(Sender *d, Error *error) {
        d->record.holding = false;
        return sender_needs_resync(
                d, NULL,
                "it has gone back to before this ring began, or another installation with the same hdeid has taken it over",
                error);
}

int connect_destination(Sender *d, bool afresh, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        trace_stage(STAGE_DESTINATION);
        d->heard_usec = now_usec();
        bindings_clear(d);
        string_replace(&d->database, xstrdup(d->tables->database));

        /* Many destinations may fall silent at once. Each holds up the pool only briefly, and is then among the
         * retries. */
        uint64_t patience_usec = d->options.pooled && d->record.state == WORKER_WAITING ? FIRST_TRY_USEC : 0;
        SinkSpec spec = {d->config, d->server, d->destination, d->database, .patience_usec = patience_usec};
        r = find_floor(d, &spec.floor, error);
        if (r >= 0)
                r = drivers_open_sink(spec, &d->applier.sink, error);
        if (r >= 0)
                r = d->applier.sink->ops->claim(d->applier.sink, afresh, &progress, error);
        if (r < 0)
                return r;

        /* Its readers have rows that a first copy would not void, and hde may be unable to see those. */
        if (d->applier.sink->ops->at_least_once && sd_id128_is_null(progress.init_id) && d->record.stored > 0 &&
            d->destination->copy && !afresh)
                return sender_needs_resync(d, NULL, "the file with its position is gone", error);

        bool foreign = is_foreign(d, &progress);
        _cleanup_free_ char *foreign_checkpoints = foreign ? TAKE_PTR(progress.tables) : NULL;
        if (foreign_checkpoints && d->record.stored > 0 && !afresh)
                return refuse_foreign(d, error);
        if (foreign)
                progress_done(&progress);
        if (checkpoints_parse(&d->checkpoints, progress.tables) < 0) {
                if (!afresh)
                        return sender_needs_resync(d, NULL, "what it stores of its tables is damaged", error);
                progress_done(&progress);
        }

        /* What another initialisation has stored must be replaced, even if there is no table to put in its place. */
        d->checkpoints.dirty = foreign;
        string_replace(&d->stored_checkpoints, xstrdup(progress.tables));
        r = afresh ? 0 : provenance_check(d, &progress, error);
        if (r >= 0)
                r = take_position(d, &progress, error);
        if (r >= 0)
                r = skip_recover(d, error);
        return r < 0 ? r : adopt_checkpoint(d, foreign_checkpoints, error);
}

/* With nothing to send, nothing would show that the destination is down, or was restored from a backup. */
int connect_probe(Sender *d, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        uint64_t silent_usec = now_usec() - d->heard_usec;
        if (silent_usec < PROBE_INTERVAL_USEC ||
            (d->stored_checkpoints && silent_usec < PROBE_USEC_PER_BYTE * strlen(d->stored_checkpoints)))
                return 0;
        d->heard_usec = now_usec();

        r = d->applier.sink->ops->progress(d->applier.sink, &progress, error);
        if (r >= 0 && progress.tables && d->record.stored > 0 && is_foreign(d, &progress))
                return refuse_foreign(d, error);
        if (r >= 0 && progress.position < d->record.stored)
                sender_disconnect(d);
        return r;
}
