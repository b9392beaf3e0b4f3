#include "server/history_replay.h"

#include "state/retention.h"

void history_replay_done(HistoryReplay *replay) {
        free(replay->expected);
        *replay = (HistoryReplay){};
}

static void expect_mark(HistoryReplay *replay, HistoryMark mark, bool is_message) {
        *ARRAY_ADD(replay->expected, replay->n_expected) = (ExpectedMark){mark, is_message};
}

static int furthest_first(const void *a, const void *b) {
        Position x = ((const ExpectedMark *) a)->mark.position, y = ((const ExpectedMark *) b)->mark.position;

        return (x < y) - (x > y);
}

int history_replay_start(HistoryReplay *replay, Source *source, ServerStatus *status, const ExtractorRecord *ring,
                         bool proven, ResumeToken *token, Error *error) {
        SourceStart start = {ring->position, proven || ring->replay_from == 0 ? ring->position : ring->replay_from,
                             .schema_revision = ring->schema_revision};
        _cleanup_(retention_done) Retention holds = {};
        int r;

        history_replay_done(replay);
        *replay = (HistoryReplay){.ring_end = ring->position, .known = {ring->stamp, ring->unsynced.stamp}};

        r = retention_read(&holds, source->server, status, error);
        if (r < 0)
                return r;
        FOREACH_ARRAY(entry, holds.entries, holds.n_entries)
                FOREACH_ARRAY(mark, entry->record.snapshot_marks, ELEMENTSOF(entry->record.snapshot_marks))
                        if (mark->position > ring->position) {
                                expect_mark(replay, *mark, /* is_message= */ true);
                                start.with_marks = true;
                        }
        if (ring->unsynced.position > ring->position)
                expect_mark(replay, ring->unsynced, /* is_message= */ false);

        r = source->ops->start(source, token, &start, error);
        if (r < 0)
                return r;

        /* Only hde moves the slot. If the slot is past the ring's last transaction, the source's history includes
         * that transaction. */
        replay->start = start.replay;
        replay->replaying = start.replay < ring->position;
        replay->stamp = replay->replaying && start.replay <= ring->replay_from ? 0 : ring->stamp;
        if (replay->replaying)
                expect_mark(replay, (HistoryMark){ring->position, ring->stamp}, /* is_message= */ false);
        if (replay->n_expected > 1)
                qsort(replay->expected, replay->n_expected, sizeof *replay->expected, furthest_first);
        return 0;
}

/* Checks the marks up to POSITION, which the log has been read to. MESSAGE is the stamp of a logical message at
 * exactly that position, or 0. */
static int pass_marks(HistoryReplay *replay, const Source *source, Position position, uint64_t message, Error *error) {
        for (; replay->n_expected > 0; replay->n_expected--) {
                const ExpectedMark *next = &replay->expected[replay->n_expected - 1];

                if (next->mark.position > position)
                        break;
                if (next->mark.stamp != (next->is_message ? message : replay->stamp)) {
                        _cleanup_free_ char *what = xasprintf(
                                "it was restored to an earlier state, and its WAL up to %s is not the WAL that hde has %s",
                                source->ops->format_position(next->mark.position).s,
                                next->is_message ? "copied rows from" : "read");

                        return source_mismatch(source->server, what, error);
                }
        }

        replay->replaying = replay->replaying && position < replay->ring_end;
        return 0;
}

static bool is_followed(const PrepServer *tables, uint64_t table_id, Position position) {
        const PrepTable *t = tables ? prep_table_or_dropped(tables, table_id) : NULL;

        return !tables || (t && position > t->since);
}

/* A source may send more the second time than the first: the publication may be another one, or the first reader may
 * have missed a new table (see misses_new_tables). No destination needs such rows, so they prove nothing. */
static void note_commit(HistoryReplay *replay, Position position) {
        uint64_t stamp = transaction_stamp(&replay->transaction, position);

        if (replay->has_followed_rows || stamp == replay->known[0] || stamp == replay->known[1])
                replay->stamp = stamp;
}

int history_replay_check(HistoryReplay *replay, const Source *source, const PrepServer *tables, const Event *event,
                         Error *error) {
        bool replayed = replay->replaying;
        int r = 0;

        if (replay->n_expected == 0)
                return 1;

        switch (event->type) {
        case EVENT_BEGIN:
                replay->transaction = *event->change.transaction;
                replay->has_followed_rows = false;
                r = pass_marks(replay, source, replay->transaction.position - 1, 0, error);
                break;
        case EVENT_CHANGE:
        case EVENT_DOUBT:
                replay->has_followed_rows |= is_followed(tables, event->change.table->id, replay->transaction.position);
                break;
        case EVENT_SCHEMA:
                replay->has_followed_rows |= event->schema.kind == SCHEMA_WITHHELD &&
                                             is_followed(tables, event->schema.table_id, replay->transaction.position);
                break;
        case EVENT_COMMIT:
                note_commit(replay, event->position);
                r = pass_marks(replay, source, event->position, 0, error);
                return r < 0 ? r : !replayed;
        case EVENT_PROGRESS:
                r = pass_marks(replay, source, event->position, event->mark, error);
                break;
        }
        return r < 0 ? r : !replay->replaying;
}
