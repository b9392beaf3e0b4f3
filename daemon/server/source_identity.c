#include "server/source_identity.h"

#include "base/wait.h"
#include "log/message.h"
#include "server/history_replay.h"
#include "state/resume_token.h"
#include "state/retention.h"

static int check_continues(Source *source, ServerStatus *status, Position after, Error *error) {
        _cleanup_(buffer_done) ResumeToken token = {};
        int r = resume_token_load(source->server, status, &token, error);

        return r < 0 ? r : source->ops->continues(source, &token, after, error);
}

int source_identity_check_destinations(Source *source, ServerStatus *status, const Linkage *linkage, Error *error) {
        _cleanup_(retention_done) Retention holds = {};
        ExtractorRecord ring;
        Position reach;
        int r;

        if (linkage->restored)
                return source_mismatch(source->server,
                                       "it has been restored from before the last position that hde has read", error);

        r = retention_read(&holds, source->server, status, error);
        if (r >= 0)
                r = server_status_read_extractor(status, &ring, NULL, error);
        if (r < 0)
                return r;

        /* A destination with a snapshot from a later timeline is left out. Its sender has made this check itself. */
        reach = ring.unsynced.position;
        FOREACH_ARRAY(entry, holds.entries, holds.n_entries)
                if (entry->record.snapshot_timeline <= linkage->timeline) {
                        reach = MAX(reach, entry->record.position);
                        reach = MAX(reach, entry->record.snapshot);
                        reach = MAX(reach, entry->record.snapshot_marks[1].position);
                }
        return reach > ring.position ? check_continues(source, status, reach, error) : 0;
}

static int read_state(const Source *source, ServerStatus *status, ExtractorRecord *ret_ring, Linkage *ret_linkage,
                      Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        int r;

        r = server_status_read_extractor(status, ret_ring, NULL, error);
        if (r >= 0)
                r = linkage_open(source->server, server_status_init_id(status), false, &file, error);
        return r < 0 ? r : linkage_read(file, ret_linkage, error);
}

int source_identity_replay(Source *source, ServerStatus *status, Error *error) {
        _cleanup_(history_replay_done) HistoryReplay replay = {};
        _cleanup_(prep_server_done) PrepServer tables = {};
        uint64_t keepalive_usec = 0;
        _cleanup_(buffer_done) ResumeToken token = {};
        ExtractorRecord ring;
        int r;

        if (server_status_is_locked(status, STATUS_EXTRACTOR))
                return 0;
        r = server_status_read_extractor(status, &ring, NULL, error);
        if (r >= 0)
                r = resume_token_load(source->server, status, &token, error);
        if (r < 0)
                return r;

        bool has_tables = prep_copy_load(source->server, server_status_init_id(status), &tables);

        r = history_replay_start(&replay, source, status, &ring, /* proven= */ false, &token, error);
        while (r >= 0 && replay.n_expected > 0) {
                SourceEvent next;

                r = source->ops->next(source, keepalive_usec, &next, error);
                if (r > 0)
                        r = history_replay_check(&replay, source, has_tables ? &tables : NULL, &next.event, error);
                if (r >= 0 && now_usec() >= keepalive_usec) {
                        keepalive_usec = now_usec() + USEC_PER_SEC;
                        r = source_release(source, 0, error);
                }
                if (r >= 0)
                        r = wait_check();
        }
        source->ops->stop(source);

        /* Any other failure says nothing about the history, and must not stand in the way of a reattach. */
        if (r < 0 && r != -ESTALE && r != -ECANCELED)
                error_done(error);
        return r == -ESTALE || r == -ECANCELED ? r : 0;
}

int source_identity_check(Source *source, ServerStatus *status, Error *error) {
        ExtractorRecord before, after;
        Linkage linkage;
        int r;

        r = read_state(source, status, &before, &linkage, error);
        if (r < 0)
                return r;

        r = check_continues(source, status, before.position, error);
        if (r >= 0)
                r = source_identity_check_destinations(source, status, &linkage, error);
        if (r >= 0 && before.state == WORKER_FAILED && before.exit_status == EXIT_DATA)
                r = source_identity_replay(source, status, error);

        /* If the extractor has read on meanwhile, it has also moved the slot, which explains the mismatch. */
        if (r == -ESTALE && server_status_read_extractor(status, &after, NULL, NULL) >= 0 &&
            after.position > before.position)
                return 0;
        return r;
}
