#include "commands/ui/progress.h"

#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "status/report.h"

struct CopyProgress {
        StatusReader *reader;
        const ServerConfig *server;
        const Target *target;
        Position from, to; /* the range of positions that the bar stands for */
        bool to_is_fresh;  /* `to` comes from a running extractor */
};

/* The totals of the destinations that the bar covers. */
typedef struct ProgressTotals {
        const DestinationReport *last, *unhealthy, *copying;
        size_t n_copying;
        CopyReport copy;
} ProgressTotals;

static ProgressTotals total_progress(const CopyProgress *progress, const ServerReport *report) {
        ProgressTotals sum = {};

        FOREACH_ARRAY(d, report->destinations, report->n_destinations) {
                if (d->orphaned || !target_covers_destination(progress->target, d->name))
                        continue;
                if (!sum.last || d->worker.position < sum.last->worker.position)
                        sum.last = d;
                if (!worker_state_is_healthy(d->worker.state) || d->detached)
                        sum.unhealthy = d;
                else if (d->copy.n_tables > 0) {
                        sum.copying = d;
                        sum.n_copying++;
                        sum.copy.n_tables_done += d->copy.n_tables_done;
                        sum.copy.n_tables += d->copy.n_tables;
                        sum.copy.n_rows_done += d->copy.n_rows_done;
                        sum.copy.n_rows += d->copy.n_rows;
                        sum.copy.rows_per_second += d->copy.rows_per_second;
                        sum.copy.left_usec = MAX(sum.copy.left_usec, d->copy.left_usec);
                }
        }
        return sum;
}

static void show_copy(const char *server, const ProgressTotals *sum) {
        const CopyReport *copy = &sum->copy;
        _cleanup_free_ char *label = sum->n_copying == 1 ? xasprintf("%s:%s", server, sum->copying->name)
                                                         : xasprintf("%s, %zu copies", server, sum->n_copying);
        _cleanup_free_ char *left =
                copy->left_usec != LAG_UNKNOWN ? xasprintf(", %s left", FORMAT_DURATION(copy->left_usec)) : NULL;
        _cleanup_free_ char *rate = copy->rows_per_second > 0 ? xasprintf(", %.0f/s", copy->rows_per_second) : NULL;
        /* A source without statistics, or with old ones, has estimated fewer rows than there are. */
        bool by_rows = copy->n_rows > copy->n_rows_done;

        progress_show(label, by_rows ? copy->n_rows_done : copy->n_tables_done, by_rows ? copy->n_rows : copy->n_tables,
                      "%" PRIu64 " rows, table %" PRIu64 "/%" PRIu64 "%s%s", copy->n_rows_done, copy->n_tables_done + 1,
                      copy->n_tables, left ?: "", rate ?: "");
}

static void show_backlog(CopyProgress *progress, const ServerReport *report, const ProgressTotals *sum) {
        const DestinationReport *d = sum->unhealthy ?: sum->last;
        _cleanup_free_ char *label = xasprintf("%s:%s", progress->server->name, d->name);
        Position at = sum->last->worker.position;
        uint64_t done, total;

        if (progress->from == 0)
                progress->from = at;
        if (!progress->to_is_fresh)
                progress->to = report->worker.position + report->source_lag_bytes;
        progress->to_is_fresh = progress->to_is_fresh || report->worker.state == WORKER_RUNNING;

        /* The bar is never drawn full, because the command is still waiting. */
        total = LESS_BY(progress->to, progress->from) + 1;
        done = MIN(LESS_BY(at, progress->from), total - 1);

        if (sum->unhealthy)
                progress_show(label, done, total, "the sender is %s%s", destination_state_name(d),
                              d->detached ? " (detached)" : "");
        else if (!worker_state_is_healthy(report->worker.state) && d->backlog_bytes == 0)
                progress_show(label, done, total, "the extractor is %s", worker_state_name(report->worker.state));
        else
                progress_show(label, done, total, "%s to send, %s of WAL to read", FORMAT_BYTES(d->backlog_bytes),
                              FORMAT_BYTES(report->source_lag_bytes));
}

static void show_progress(void *userdata) {
        _cleanup_(server_report_done) ServerReport report = {};
        CopyProgress *progress = userdata;
        ProgressTotals sum;

        status_read(progress->reader, progress->server, &report);
        sum = total_progress(progress, &report);
        if (sum.copying)
                show_copy(progress->server->name, &sum);
        else if (sum.last)
                show_backlog(progress, &report, &sum);
}

CopyProgress *copy_progress_new(const Config *config, const ServerConfig *server, const Target *target) {
        CopyProgress *progress;

        if (!terminal_is_decorated(stderr))
                return NULL;

        progress = xnew0(CopyProgress, 1);
        *progress = (CopyProgress){status_reader_new(config), server, target};
        wait_set_chore(show_progress, progress);
        return progress;
}

CopyProgress *copy_progress_free(CopyProgress *progress) {
        if (!progress)
                return NULL;
        wait_set_chore(NULL, NULL);
        progress_clear();
        status_reader_free(progress->reader);
        return mfree(progress);
}
