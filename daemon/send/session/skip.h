#pragma once

/* The sender's side of hdectl skip. */

#include "send/session/session.h"

int skip_take_request(Session *s, Error *error);
/* Called once the destination's position is known. Finishes or undoes a skip that was interrupted. */
int skip_recover(Session *s, Error *error);
/* Like mapping_apply(), but returns 0 for a change that the operator has agreed to skip. While errors are being
 * isolated, a failure to map the change is given to the isolator. */
int skip_map_change(Session *s, TableWriter *writer, const Change *change, Change *ret, Error *error);
/* For a row that a comparison has found missing. Returns 1 if the operator has agreed to skip it. */
int skip_missing_row(Session *s, const Change *change, Error *error);
/* Whether a change was skipped since the last commit. If so, the next commit must come at the end of the current
 * transaction or table. */
bool skip_is_open(const Session *s);
/* Whether the operator has agreed to skip rows of the copy of this table. */
bool skip_is_agreed(const Session *s, uint64_t table_id);
int skip_before_commit(Session *s, Error *error);
int skip_after_commit(Session *s, Error *error);
/* Called instead of skip_after_commit() if the commit has certainly failed. Removes the file of skipped rows. */
int skip_withdraw(Session *s, Error *error);
void skip_rollback(Session *s);
/* Removes the record of rejected rows, and with it the operator's agreement to skip them. */
int skip_forget(Session *s, Error *error);
/* Called when the sender is about to stop with ERROR. If hdectl skip can help, saves the rejected rows for that
 * command and adds the command to the hint. */
void skip_offer(Session *s, IsolationResult *result, Error *error);
/* Called when a repair of TABLE has failed on a row. Unless it is an archive, rows can be skipped only in a copy, so
 * the hint suggests a resync. */
void skip_offer_resync(const Session *s, const Table *table, Error *error);
void skip_done(Session *s);
