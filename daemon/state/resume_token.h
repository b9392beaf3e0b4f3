#pragma once

/* STATEDIR/SERVER/resume holds the token with which the source resumes at the ring's synced end. The extractor's record
 * is too small for a token, so it has only the token's checksum. The file is written first, and keeps the earlier token
 * too, so that the record always finds its own. */

#include "change/position.h"
#include "state/server_status.h"

/* Gives the token of the extractor's synced record. */
int resume_token_load(const ServerConfig *server, ServerStatus *status, ResumeToken *ret, Error *error);
/* Durably adds TOKEN to the file. *SUM is the checksum in the synced record, or 0, and becomes that of TOKEN. Writes
 * nothing if the two are equal. */
int resume_token_save(const ServerConfig *server, sd_id128_t init_id, const ResumeToken *token, uint64_t *sum,
                      Error *error);
