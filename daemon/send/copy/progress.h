#pragma once

/* What the journal, the status and a terminal show of a copy. */

#include "send/copy/copier.h"

/* Sets the totals in the record, for N_TABLES that are planned with N_ROWS rows, and for those that are in ranges
 * already. */
void copy_progress_count(Session *s, size_t n_tables, uint64_t n_rows);
void copy_progress_show(const Session *s);
/* Logs the end of the copy, if no table is left. REPAIRS says that it was a repair. */
void copy_progress_report_end(const Session *s, bool repairs);

/* Called when the copy of TABLE has had to give way to DDL. Returns how long to pause. */
uint64_t copy_progress_note_restart(Copier *copier, const char *table);
/* Called when rows have been committed. Takes any obstacle out of the status. */
void copy_progress_note_commit(Copier *copier);
