#pragma once

/* Proves, from the events of the log, that the source still has the history that hde has read.
 *
 * A source that is put back from a snapshot of its disk keeps its identity, its timeline and hde's slot. Once it has
 * written enough, its log is also as long as before. But its slot then stands before the end of the ring, as it does
 * after an ordinary crash. So the source is asked to send that stretch again, starting with the last transaction that
 * hde has read. The history is the same only if that transaction comes with the same stamp, and no other follows it.
 * Until that is known, the slot must not be moved: a later start could no longer check the stretch.
 *
 * Destinations can also have rows from beyond the end of the ring, for which there are further marks:
 *
 * - An extractor that is killed loses the end of the ring, which was not synced but may have been sent. The mark is the
 *   position that the ring had reached, with the stamp of the last transaction up to there.
 * - A copy reads from a snapshot. The mark is a message that the sender has written to the log after taking it.
 *
 * The ring does not move past a mark that the log fails to show, so every later start fails in the same way. */

#include "config/prep.h"
#include "source/source.h"
#include "state/server_status.h"

typedef struct ExpectedMark {
        HistoryMark mark;
        bool is_message; /* else the stamp is that of the last transaction with rows */
} ExpectedMark;

typedef struct HistoryReplay {
        Position start; /* the source sends what comes after this */
        Position ring_end;
        bool replaying; /* the events are still those that the ring already has */

        ExpectedMark *expected; /* those that are not passed yet, the furthest first */
        size_t n_expected;

        uint64_t stamp; /* of the last transaction with rows so far */
        Transaction transaction;
        bool has_followed_rows; /* of a table that was replicated at that position */
        uint64_t known[2];      /* the stamps of the ring's last transaction, and of its last one that was not synced */
} HistoryReplay;

void history_replay_done(HistoryReplay *replay);

/* Calls SourceOps.start() for a ring that ends as RING says. PROVEN says that this connection to the source has
 * passed the replay before, so that only the marks beyond the ring are left to check. */
int history_replay_start(HistoryReplay *replay, Source *source, ServerStatus *status, const ExtractorRecord *ring,
                         bool proven, ResumeToken *token, Error *error);

/* Takes each event from the source. Returns 1 if it is new to the ring, and 0 if it is replayed. Fails with
 * MSG_SOURCE_MISMATCH if the history differs. TABLES is the prep file's, or NULL if that is not known. */
int history_replay_check(HistoryReplay *replay, const Source *source, const PrepServer *tables, const Event *event,
                         Error *error);
