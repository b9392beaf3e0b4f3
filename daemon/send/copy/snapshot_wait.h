#pragma once

#include "send/copy/copier.h"

/* Whether batches go on, up to w->ceiling, while the copy waits. */
static inline bool snapshot_wait_is_pending(const SnapshotWait *w) {
        return w->state == SNAPSHOT_WAIT_TAKING || w->state == SNAPSHOT_WAIT_STREAMING;
}

/* Returns 1 once copier->wait has a snapshot, which it may have had before. If the source is slow to give one and
 * STREAM_MAY_GO_ON, returns 0 instead. */
int snapshot_wait_take(Copier *copier, bool stream_may_go_on, Error *error);
/* Holds SNAPSHOT until the stream has reached it. Takes ownership of SOURCE. */
void snapshot_wait_begin(Copier *copier, Source *source, Position snapshot);
/* Called after each batch while the wait is pending. May wait a moment for the source or the extractor. */
int snapshot_wait_advance(Copier *copier, bool ring_has_more, Error *error);
/* A batch has failed with ERROR. Returns true, having logged that, if the copy is to go ahead instead. */
bool snapshot_wait_pass_failure(Copier *copier, Error *error);
void snapshot_wait_done(SnapshotWait *w);
/* Gives the snapshot up if the session has lost its connection or loaded another prep file since it was taken. */
void snapshot_wait_drop_if_void(Copier *copier);
