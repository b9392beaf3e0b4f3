#include "server/source_snapshot.h"

#include "state/linkage.h"
#include "state/resume_token.h"

static int take_snapshot_after(const DestinationRecord *record, Source *source, ServerStatus *status, Position after,
                               Position *ret, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        _cleanup_(buffer_done) ResumeToken token = {};
        Linkage l = {};
        int r;

        r = linkage_open(source->server, server_status_init_id(status), false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &l, error);
        if (r >= 0)
                r = resume_token_load(source->server, status, &token, error);
        if (r < 0)
                return r;

        Position last = record->snapshot_timeline == l.timeline ? record->snapshot : 0;
        return source->ops->snapshot->take(source, &token, MAX(after, last), ret, error);
}

int source_snapshot_take_for(DestinationRecord *record, Source *source, ServerStatus *status, Position after,
                             Position *ret, Error *error) {
        HistoryMark *marks = record->snapshot_marks, mark;
        int r;

        r = take_snapshot_after(record, source, status, after, ret, error);
        if (r >= 0)
                r = source->ops->snapshot->mark(source, &mark, error);
        if (r < 0)
                return r;

        record->snapshot = *ret;
        record->snapshot_timeline = source->identity.timeline;
        if (marks[0].position <= after)
                marks[0] = marks[1];
        marks[1] = mark;
        return 0;
}

int source_snapshot_take(Source *source, ServerStatus *status, Position after, Position *ret, Error *error) {
        return take_snapshot_after(&(DestinationRecord){}, source, status, after, ret, error);
}
