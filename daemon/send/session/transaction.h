#pragma once

/* The transaction at the destination: committing it, rolling it back, and giving up the connection.
 *
 * Every commit joins a queue, and reaches the destination's record only once the destination has reported it durable.
 * A local destination does that at once. A remote one may be sent further batches meanwhile, but only after a commit
 * that stores nothing but rows and a position. Any other commit is waited for, because checkpoints, parked rows and
 * skipped rows all have files or messages here that depend on its outcome. */

#include "send/session/session.h"

/* Whether there is anything to commit. */
bool session_has_work(const Session *s);

/* Commits what has been written, with POSITION and the checkpoints if those have changed. With MAY_OVERLAP the commit
 * may still be pending on return; the caller must then end with session_drain_commits(). */
int session_commit_begin(Session *s, Position position, bool may_overlap, Error *error);
/* Commits at the record's position. The commit is durable on return. */
int session_commit(Session *s, Error *error);
/* Advances the record to PROGRESS once all commits so far are durable. Transactions without changes for this
 * destination need no commit of their own, so the position moves past them in this way too. */
void session_advance(Session *s, StreamProgress progress);

/* Waits for the oldest pending commit, and publishes all that are durable by then. The wait also ends at UNTIL_USEC,
 * and once WAKE_FD, which may be -1, is readable. */
int session_collect_commits(Session *s, int wake_fd, uint64_t until_usec, Error *error);
/* Waits for all pending commits. Returns R, unless one of them has failed, which is the earlier failure. */
int session_drain_commits(Session *s, int r, Error *error);

/* Goes back to what is stored at the destination. No commit may be pending. */
void session_rollback(Session *s);
void session_disconnect(Session *s);
