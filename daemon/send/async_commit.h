#pragma once

/* Batches that are committed at a far destination without waiting for its answer. They exist only within one call of
 * batch_apply(). Until one has landed, the destination's record knows nothing of it, so it frees no part of the ring
 * and does not show as delivered. */

#include "base/error.h"
#include "change/position.h"

#define PENDING_COMMITS_MAX 4

typedef struct Sender Sender;

/* What the record gets when it lands. */
typedef struct PendingCommit {
        Position stored, position;
        uint64_t address, n_changes;
} PendingCommit;

typedef struct PendingCommits {
        PendingCommit under_way[PENDING_COMMITS_MAX]; /* the oldest first */
        size_t n_under_way;
} PendingCommits;

/* Whether the batch that has just been filled may go like that: it changes nothing but rows and the position. */
bool async_commit_is_possible(const Sender *d);
/* Sends that batch, whose last transaction is at POSITION. */
int async_commit_send(Sender *d, Position position, Error *error);
/* Returns 1 once there is room and work for another batch, and 0 if there is to be none in this call. MORE tells
 * whether the last one ended before the ring did. */
int async_commit_await_next(Sender *d, bool more, uint64_t until_usec, Error *error);
/* Waits for all that are under way. Returns R, unless one of them has failed, which came first. */
int async_commit_finish(Sender *d, int r, Error *error);
