#include "send/stream/landing.h"

#include "base/wait.h"
#include "send/stream/change_writer.h"
#include "send/stream/schema_event.h"

static int write_events(Session *s, RingReader *reader, Error *error) {
        for (uint64_t n_events = 1;; n_events++) {
                Event event;
                int r = n_events % 1024 == 0 ? wait_check() : 0;

                if (r >= 0)
                        r = ring_reader_next(reader, &event, error);
                if (r == 0)
                        return ring_reader_position(reader) >= s->record.position ? 0 : -ERESTART;
                if (r < 0 || event.position > s->record.position)
                        return MIN(r, 0);

                r = event.type == EVENT_CHANGE   ? stream_write_change(s, &event.change, error)
                    : event.type == EVENT_SCHEMA ? schema_event_apply(s, &event, error)
                                                 : 0;
                if (r < 0)
                        return r;
        }
}

int landing_write_changes(Session *s, Position from, uint64_t address, Error *error) {
        _cleanup_(ring_reader_freep) RingReader *reader = NULL;
        int r;

        if (from >= MIN(s->last_ranged_change, s->record.position))
                return 0;

        /* Bindings point to the definitions of the reader that they were made for. */
        session_clear_bindings(s);
        reader = ring_reader_new(s->server, s->status);
        s->is_landing = true;
        r = ring_reader_seek(reader, from, address, error);
        if (r >= 0)
                r = write_events(s, reader, error);
        if (r >= 0)
                r = applier_settle(&s->applier, error);
        s->is_landing = false;

        if (r < 0)
                applier_rollback(&s->applier);
        session_clear_bindings(s);
        return r;
}
