#pragma once

/* The check at start, by the node master and by each extractor. */

#include "config/prep.h"
#include "source/source.h"

/* Loads the prep file, and refuses one that does not cover SERVER or is older than the master status file. */
int startup_check_prep(const Config *config, const ServerConfig *server, Prep **ret, Error *error);
/* Compares the source's tables with the prepared ones. Fails with KFRB00866-E, naming table and difference, unless the
 * extractor is to follow that. */
int startup_check_definitions(const Config *config, Source *source, const PrepServer *prep, Error *error);

/* The whole check for one server. Logs the warnings itself (KFRB00868-W, an edited `tables`, tables left out).
 * Blocks for as long as the source takes to answer, with the watchdog fed. Returns 1 if the server has tables to
 * send, else 0. */
int startup_check(const Config *config, const ServerConfig *server, Error *error);

/* Logs that `tables` was edited, and which tables are left out. */
void startup_check_warn(const Config *config, const ServerConfig *server, const PrepServer *prep);
/* The warning that `tables` was edited. */
void startup_check_stale(const Config *config, const ServerConfig *server, Error *ret);
/* Turns the error of a source that cannot be reached into KFRB00868-W. */
void startup_check_unchecked(const ServerConfig *server, Error *error);
