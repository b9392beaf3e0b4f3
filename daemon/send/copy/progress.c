#include "send/copy/progress.h"

#include "base/terminal.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"

/* A warning is logged when a copy has restarted this many times in a row. */
#define GIVE_WAY_QUIETLY 3

void copy_progress_count(Session *s, size_t n_tables, uint64_t n_rows) {
        DestinationRecord *record = &s->record;
        uint64_t n_rows_done = 0;
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (ranged_table_prepared(s, entry) && !entry->ranges->is_complete) {
                        n_tables++;
                        n_rows += LESS_BY(entry->ranges->n_estimated, entry->ranges->n_rows_done);
                        n_rows_done += entry->ranges->n_rows_done;
                }
        if (n_tables == 0)
                return;

        /* A copy that resumes keeps its counts. */
        if (record->copy_tables - record->copy_tables_done != n_tables) {
                record->copy_tables = n_tables;
                record->copy_rows_done = n_rows_done;
                record->copy_tables_done = record->copy_elapsed_usec = 0;
        }
        record->copy_rows = record->copy_rows_done + n_rows;
        record->state = WORKER_COPYING;
        record->catching_up = true;
        record->prep_usec = 0;
}

/* A table without statistics has too low an estimate, and once the count passes the estimate, no total is shown. */
void copy_progress_show(const Session *s) {
        const DestinationRecord *record = &s->record;

        notify_status("copying: table %" PRIu64 " of %" PRIu64 ", %" PRIu64 " rows so far",
                      record->copy_tables_done + 1, record->copy_tables, record->copy_rows_done);
        progress_show(s->destination->name, record->copy_rows_done,
                      record->copy_rows > record->copy_rows_done ? record->copy_rows : 0,
                      "%" PRIu64 " rows copied, table %" PRIu64 " of %" PRIu64, record->copy_rows_done,
                      record->copy_tables_done + 1, record->copy_tables);
}

void copy_progress_report_end(const Session *s, bool repairs) {
        const DestinationRecord *record = &s->record;

        if (record->copy_tables_done < record->copy_tables)
                return;
        if (repairs)
                log_message(MSG_REPAIRED, "The repair of %" PRIu64 " table%s of %s at %s is complete.",
                            record->copy_tables, plural(record->copy_tables), s->server->name, s->destination->name);
        else
                log_message(MSG_COPY_FINISHED, "Copied %" PRIu64 " table%s of %s to %s, having read %" PRIu64 " row%s.",
                            record->copy_tables, plural(record->copy_tables), s->server->name, s->destination->name,
                            record->copy_rows_done, plural(record->copy_rows_done));
}

uint64_t copy_progress_note_restart(Copier *copier, const char *table) {
        uint64_t pause_usec = (200 * USEC_PER_MSEC) << MIN(copier->n_gave_way, 16U);
        _cleanup_(error_done) Error warning = {};
        Session *s = copier->session;

        trace_event("copy", "restarted after a change of %s at the source", table);
        if (++copier->n_gave_way == GIVE_WAY_QUIETLY) {
                error_fill(&warning, -EAGAIN, MSG_COPY_GIVES_WAY, "The copy of %s of %s to %s keeps restarting.", table,
                           s->server->name, s->destination->name);
                error_hint(&warning, "Hold off DDL, TRUNCATE and exclusive locks on that table until it is copied.");
                error_table(&warning, table);
                log_error(&warning);
                server_status_write_error(s->status, s->index, &warning);
                copier->shows_obstacle = true;
        }
        return MIN(pause_usec, s->config->retry_interval_usec);
}

void copy_progress_note_commit(Copier *copier) {
        if (copier->shows_obstacle)
                session_clear_error(copier->session);
        copier->shows_obstacle = false;
        copier->n_gave_way = 0;
}
