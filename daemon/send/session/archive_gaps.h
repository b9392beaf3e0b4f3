#pragma once

/* An insertonly table is never copied again unasked, since it has rows that the source lacks. But if it may only have
 * missed rows, as when a partition was attached or may have been unlogged, it needs no operator. It goes on getting its
 * inserts, and a repair adds the missing rows once the stream has passed the gap. An earlier repair could be undone by
 * a TRUNCATE in the ring. */

#include "send/session/session.h"

/* Whether T has a gap at the destination that such a repair closes. */
bool archive_gap_can_be_filled(const Session *s, const PrepTable *t, const TableCheckpoint *entry);
/* Whether, moreover, the stream has got far enough for that repair. */
bool archive_gap_is_due(const Session *s, const PrepTable *t, const TableCheckpoint *entry);
/* Marks the tables whose repair is due, for snapshot_copy(). */
void archive_gaps_mark(Session *s);
/* Whether a table waits for the stream to reach the snapshot of such a repair. */
bool archive_gaps_await_stream(const Session *s);
