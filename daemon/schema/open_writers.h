#pragma once

/* A transaction that is open while a table is being published has changes that the log never shows. So a table's
 * replication begins only after those transactions, whoever has published it. */

#include "config/prep.h"
#include "source/source.h"

/* Waits for the writers of those of TABLES that are published anew since OLD, which may be NULL. CATALOGUE is what
 * TABLES were compiled from. Fails with -EBUSY after a minute, or after a moment if the source is impatient. */
int open_writers_wait(Source *source, const Catalogue *catalogue, const PrepServer *tables, const PrepServer *old,
                      Error *error);
