#pragma once

/* Proves that the position which a destination has stored comes from this ring's history.
 *
 * If the state folder and the source are put back from one snapshot, they agree with each other, and only the
 * destinations show what was undone: they have stored a position that the status file does not know of. That also
 * happens when a sender is killed, or the power fails, just after a commit. The two cases are told apart as follows:
 *
 * - A position at the end of a transaction is stored with that transaction's stamp. The ring must have a transaction
 *   with the same stamp there.
 * - Any other position, and every snapshot that rows are copied from, is synced to the status file before the
 *   destination gets it. The status file must know of it. */

#include "send/session/session.h"
#include "sink/sink.h"

/* Before a commit: fills in the stamp of PROGRESS, and syncs its position to the status file if that is needed. */
int provenance_stamp(Session *s, Progress *progress, Error *error);

/* Called after the destination is claimed and its checkpoints are parsed. Fails with MSG_SOURCE_MISMATCH if PROGRESS
 * is from another history, and with -ENOTCONN if the ring has not got far enough to tell. */
int provenance_check(Session *s, const Progress *progress, Error *error);
