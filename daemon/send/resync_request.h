#pragma once

/* A REQUEST_RESYNC tells a sender which tables to copy again, and which to repair. A repair compares a table with a
 * snapshot, writes only the differences, and then streams from that snapshot on. */

#include "send/session/session.h"

/* Whether T is an archive if DESTINATION is a database: a table that is meant to have rows which the source lacks. */
bool resync_request_is_archive(const DestinationConfig *destination, const PrepTable *t);

/* Asks for the tables with these LABELS, or with none for all, to be made equal to the source's. An archive keeps the
 * rows that the source lacks, unless its label is among ERASED. */
int resync_request_copy(const ServerConfig *server, const char *destination, char *const *labels, char *const *erased,
                        Error *error);
/* Asks for the tables with these LABELS to be repaired. With no labels, all tables are, and the sender resumes from
 * the ring's present end, whatever position it or the destination has stored.
 *
 * A destination that cannot be compared is copied again instead. An insertonly table gets only its missing rows.
 * With copy = false, a table keeps the rows that the source lacks. */
int resync_request_repair(const ServerConfig *server, const char *destination, char *const *labels, Error *error);
/* Asks for a repair of all tables that hde has written at the destination. Any other table gets a first copy, which
 * refuses to replace rows. */
int resync_request_repair_known(const ServerConfig *server, const char *destination, Error *error);
/* Asks for the parked rows to be brought up to date from the source. */
int resync_request_retry(const ServerConfig *server, const char *destination, Error *error);
/* Asks for the withdrawn tables with these checkpoint ids to be emptied. N_IDS must be at least 1. */
int resync_request_purge(const ServerConfig *server, const char *destination, const uint64_t *ids, size_t n_ids,
                         Error *error);

/* Whether a request with these ARGUMENTS covers all tables. */
bool resync_request_is_of_all(char *const *arguments);

/* For the sender: carries out a request to detach, or one of those above. If a full ring has detached the destination,
 * tries to reach it, and only then has it hold the ring again and marks its tables for a repair. Fails with
 * MSG_NEEDS_RESYNC if the destination is detached until the operator acts. */
int resync_request_take(Session *s, Error *error);
/* Whether a sender may have failed with ERROR only because it was detached in the middle of a step. The failure is then
 * not to be recorded, and a new sender takes the request to detach. */
bool resync_request_explains(const ServerConfig *server, const char *destination, const Error *error);

/* Has a mirror's objects made equal to the source's again. */
int resync_request_mirror(const ServerConfig *server, const char *destination, bool drops_leftovers, Error *error);
