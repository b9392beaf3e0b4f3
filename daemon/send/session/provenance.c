#include "send/session/provenance.h"

#include "base/wait.h"
#include "server/drivers.h"

/* An extractor that was started together with the sender reads the lost end of the ring again within this time. */
#define RING_WAIT_USEC (2 * USEC_PER_SEC)

int provenance_stamp(Session *s, Progress *progress, Error *error) {
        DestinationRecord published;
        int r;

        /* The ring keeps a transaction for a later check only until the record's position has passed it. */
        progress->stamp = progress->position > s->record.position ? ring_reader_stamp(s->reader, progress->position)
                                                                  : STAMP_NO_TRANSACTION;
        if (progress->stamp != STAMP_NO_TRANSACTION || progress->position <= s->record.announced)
                return 0;

        /* Update only this field of the published record. The rest of s->record may not be true until the commit
         * succeeds. */
        r = server_status_read_destination(s->status, s->index, &published, error);
        if (r < 0)
                return r;
        published.announced = progress->position;
        r = server_status_write_destination(s->status, s->index, &published, DURABLE, error);
        if (r >= 0)
                s->record.announced = progress->position;
        return r;
}

static int refuse_other_history(const Session *s, Position position, Error *error) {
        const char *name = s->server->name;

        error_fill(error, -ESTALE, MSG_SOURCE_MISMATCH,
                   "Destination %s has rows of %s from position %s that this ring never had: the state folder was "
                   "restored to an earlier state, and probably the source with it.",
                   s->destination->name, name, drivers_position_format(s->server)(position).s);
        error_hint(error, "To make the destinations equal to the source as it is now, run: hdectl reattach %s", name);
        return -ESTALE;
}

/* Waits for the ring to reach POSITION. Returns 0 once it has, or if the source's log ends before POSITION, which
 * shows that the position is from another history. */
static int await_ring(Session *s, Position position, ExtractorRecord *ring, Error *error) {
        uint64_t until_usec = now_usec() + RING_WAIT_USEC;
        _cleanup_(source_freep) Source *source = NULL;
        SourceLog log = {};
        int r;

        r = source_open(s->server, &source, error);
        if (r >= 0)
                r = source->ops->head(source, /* settled= */ false, position, &log, error);
        if (r < 0 || log.head < position)
                return r;

        while (r >= 0 && ring->position < position && now_usec() < until_usec) {
                r = server_status_wait(s->status, until_usec);
                if (r >= 0)
                        r = server_status_read_extractor(s->status, ring, NULL, error);
        }
        if (r < 0 || ring->position >= position)
                return r;

        /* The ring could never get there if this destination kept it full. It needs nothing before POSITION. */
        if (s->record.position < ring->awaited)
                s->record.position = ring->position;

        error_fill(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE,
                   "Destination %s of %s is at position %s, which the ring has not reached again.",
                   s->destination->name, s->server->name, drivers_position_format(s->server)(position).s);
        error_hint(error, "Check that the extractor of %s is running.", s->server->name);
        return -ENOTCONN;
}

/* Returns 1 if the ring has the transaction that PROGRESS was stored with, else 0. */
static int ring_has_transaction(Session *s, const Progress *progress, Error *error) {
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(s->server, s->status);
        ExtractorRecord ring;
        Event event;
        int r;

        r = server_status_read_extractor(s->status, &ring, NULL, error);
        if (r >= 0 && ring.position < progress->position)
                r = await_ring(s, progress->position, &ring, error);
        if (r < 0 || ring.position < progress->position)
                return MIN(r, 0);

        /* A reader must start between two transactions, or it would miss the first pieces of a large one. */
        r = ring_reader_seek(reader, s->record.position < progress->position ? s->record.position : s->record.stored,
                             s->record.address, error);
        if (r == -ERANGE && error->code == MSG_QUEUE_OVERTAKEN)
                return 0;

        for (uint64_t n_events = 1; r >= 0; n_events++) {
                r = n_events % 1024 == 0 ? wait_check() : 0;
                if (r >= 0)
                        r = ring_reader_next(reader, &event, error);
                if (r <= 0)
                        break;
                if (event.position >= progress->position)
                        return transaction_stamp(event.change.transaction, event.position) == progress->stamp;
        }
        return r;
}

static Position find_latest_snapshot(const TableCheckpoint *entry) {
        Position latest = MAX(entry->copied, entry->repaired);

        return entry->state == TABLE_COPYING ? MAX(latest, copy_ranges_newest(entry->ranges)) : latest;
}

int provenance_check(Session *s, const Progress *progress, Error *error) {
        const DestinationRecord *record = &s->record;
        Position known = MAX(record->start, record->announced);
        Position known_copy = MAX(record->start, MAX(record->snapshot, s->tables->position));
        size_t i = 0;
        int r;

        /* Nothing is stored, or it was stored by a release that kept no stamps. */
        if (progress->stamp == 0)
                return 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (find_latest_snapshot(entry) > MAX(known_copy, record->stored))
                        return refuse_other_history(s, find_latest_snapshot(entry), error);

        if (progress->position <= MAX(known, record->stored))
                return 0;
        r = progress->stamp == STAMP_NO_TRANSACTION ? 0 : ring_has_transaction(s, progress, error);
        return r == 0 ? refuse_other_history(s, progress->position, error) : MIN(r, 0);
}
