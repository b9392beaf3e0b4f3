#pragma once

/* The sender's side of hdectl skip. */

#include "send/session/session.h"

int skip_take_request(Session *s, Error *error);
/* Once what the destination holds is known: finishes or takes back a skip that was cut short. */
int skip_recover(Session *s, Error *error);
/* mapping_apply(), but gives 0 for a change that is to be skipped, and lets a careful applier note a failure. */
int skip_map_change(Session *s, TableWriter *writer, const Change *change, Change *ret, Error *error);
/* Whether anything was skipped since the last commit. The next must then come at the transaction's or table's end. */
bool skip_is_open(const Session *s);
int skip_before_commit(Session *s, Error *error);
int skip_after_commit(Session *s, Error *error);
/* In its place, if the commit is sure to have failed. */
int skip_withdraw(Session *s, Error *error);
void skip_rollback(Session *s);
/* Lets a refusal lapse, with whatever was agreed to. */
int skip_forget(Session *s, Error *error);
/* The sender is about to stop with ERROR. If hdectl skip can help, leaves it the rows, and names it in the hint. */
void skip_offer(Session *s, IsolationResult *finding, Error *error);
/* The same for a repair of TABLE, whose rows can be skipped only in a copy. */
void skip_offer_resync(const Session *s, const Table *table, Error *error);
void skip_done(Session *s);
