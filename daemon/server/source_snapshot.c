#include "server/source_snapshot.h"

#include "server/source_identity.h"

static int take_snapshot_after(const DestinationRecord *record, Source *source, const ServerStatus *status,
                               Position after, Position *ret, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        Linkage l = {};
        int r;

        r = linkage_open(source->server, server_status_init_id(status), false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &l, error);
        if (r < 0)
                return r;

        SourceIdentity identity = source_identity_of(&l);
        Position last = record->snapshot_timeline == l.timeline ? record->snapshot : 0;
        return source->ops->snapshot(source, &identity, MAX(after, last), ret, error);
}

int source_snapshot_take_for(DestinationRecord *record, Source *source, const ServerStatus *status, Position after,
                             Position *ret, Error *error) {
        HistoryMark *marks = record->snapshot_marks, mark;
        int r;

        r = take_snapshot_after(record, source, status, after, ret, error);
        if (r >= 0)
                r = source->ops->mark(source, &mark, error);
        if (r < 0)
                return r;

        record->snapshot = *ret;
        record->snapshot_timeline = source->timeline;
        if (marks[0].position <= after)
                marks[0] = marks[1];
        marks[1] = mark;
        return 0;
}

int source_snapshot_take(Source *source, const ServerStatus *status, Position after, Position *ret, Error *error) {
        return take_snapshot_after(&(DestinationRecord){}, source, status, after, ret, error);
}
