#pragma once

#include "send/copy/copier.h"

/* Holds SNAPSHOT until the stream has reached it. Takes ownership of SOURCE. */
void snapshot_wait_begin(Copier *copier, Source *source, Position snapshot);
/* Called after each batch in SNAPSHOT_WAIT_STREAMING. May wait a moment for the extractor. */
int snapshot_wait_advance(Copier *copier, bool ring_has_more);
/* A batch has failed with ERROR. Returns true, having logged that, if the copy is to go ahead instead. */
bool snapshot_wait_pass_failure(Copier *copier, Error *error);
void snapshot_wait_done(SnapshotWait *w);
/* Gives the snapshot up if the session has lost its connection or loaded another prep file since it was taken. */
void snapshot_wait_drop_if_void(Copier *copier);
