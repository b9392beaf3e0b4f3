/* A record is a line of five fields with tabs between them: the time in UTC, the process, its id, the event and a text.
 *
 *   2026-02-03T04:05:06.789012Z  capture shop  812  swap   from queue file 1 to 2
 *   2026-02-03T04:05:09.000417Z  capture shop  812  rates  changes=5000 bytes=612000 idle_usec=9100000 source_usec=...
 *
 * The text of "rates" has the totals of one period, and the time spent in each stage, in the order of Stage. */

#include "log/trace_file.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "log/file_pair.h"

#define TIME_FORMAT "%Y-%m-%dT%H:%M:%S"

const char *stage_name(Stage stage) {
        static const char *const names[N_STAGES] = {
                [STAGE_IDLE] = "idle", [STAGE_SOURCE] = "source",           [STAGE_DISK] = "disk",
                [STAGE_FULL] = "full", [STAGE_DESTINATION] = "destination",
        };

        return names[stage];
}

uint64_t trace_period_usec(const TracePeriod *p) {
        uint64_t sum = 0;

        FOREACH_ARRAY(usec, p->stage_usec, N_STAGES)
                sum += *usec;
        return sum;
}

double trace_period_percent(const TracePeriod *p, Stage stage) {
        uint64_t usec = trace_period_usec(p);

        return usec > 0 ? 100.0 * (double) p->stage_usec[stage] / (double) usec : 0;
}

uint64_t trace_period_rate(const TracePeriod *p, uint64_t count) {
        uint64_t usec = trace_period_usec(p);
        double rate = usec > 0 ? (double) count * USEC_PER_SEC / (double) usec + 0.5 : 0;

        return rate < (double) INT64_MAX ? (uint64_t) rate : INT64_MAX;
}

const char *trace_period_slow_part(const TracePeriod *p) {
        /* Time spent on a full ring counts against the destination, because a slow destination is what fills the
         * ring. */
        uint64_t destination = p->stage_usec[STAGE_DESTINATION] + p->stage_usec[STAGE_FULL];
        uint64_t source = p->stage_usec[STAGE_SOURCE], disk = p->stage_usec[STAGE_DISK];

        if (p->stage_usec[STAGE_IDLE] >= source + disk + destination)
                return NULL;
        if (destination >= MAX(source, disk))
                return stage_name(STAGE_DESTINATION);
        return stage_name(source >= disk ? STAGE_SOURCE : STAGE_DISK);
}

char *trace_file_stem(const char *folder, const char *name) {
        return xasprintf("%s/%s.trc", folder, name);
}

char *trace_record_format(const TraceRecord *record) {
        time_t seconds = (time_t) (record->time_usec / USEC_PER_SEC);
        char time[32] = "";
        Buffer b = {};
        struct tm tm;

        if (gmtime_r(&seconds, &tm))
                (void) strftime(time, sizeof time, TIME_FORMAT, &tm);
        buffer_printf(&b, "%s.%06" PRIu64 "Z\t", time, record->time_usec % USEC_PER_SEC);
        text_put_printable(&b, record->process, strlen(record->process));
        buffer_printf(&b, "\t%" PRIu64 "\t%s\t", record->pid, record->event);

        if (!record->is_period) {
                text_put_printable(&b, record->text, strlen(record->text));
                return buffer_take_string(&b);
        }

        buffer_printf(&b, "changes=%" PRIu64 " bytes=%" PRIu64, record->period.n_changes, record->period.bytes);
        for (Stage stage = 0; stage < N_STAGES; stage++)
                buffer_printf(&b, " %s_usec=%" PRIu64, stage_name(stage), record->period.stage_usec[stage]);
        return buffer_take_string(&b);
}

/* Consumes PREFIX and a number from the front of *text. On a mismatch, sets *text to NULL, so that later calls fail
 * too. */
static uint64_t take_number(const char **text, const char *prefix) {
        const char *digits = *text ? startswith(*text, prefix) : NULL;
        uint64_t number;
        char *end;

        *text = NULL;
        if (!digits || *digits < '0' || *digits > '9')
                return 0;
        number = strtoull(digits, &end, 10);
        *text = end;
        return number;
}

static bool parse_time(const char *text, uint64_t *ret_usec) {
        struct tm tm = {};

        text = strptime(text, TIME_FORMAT, &tm);
        *ret_usec = (uint64_t) timegm(&tm) * USEC_PER_SEC + take_number(&text, ".");
        return streq_ptr(text, "Z");
}

static bool parse_period(const char *text, TracePeriod *ret) {
        ret->n_changes = take_number(&text, "changes=");
        ret->bytes = take_number(&text, " bytes=");
        for (Stage stage = 0; stage < N_STAGES; stage++) {
                char prefix[32];

                (void) snprintf(prefix, sizeof prefix, " %s_usec=", stage_name(stage));
                ret->stage_usec[stage] = take_number(&text, prefix);
        }
        return text;
}

static bool trace_record_parse(char *line, TraceRecord *ret) {
        const char *time, *pid;

        if (!utf8_is_valid(line, strlen(line)))
                return false;

        time = strsep(&line, "\t");
        ret->process = strsep(&line, "\t");
        pid = strsep(&line, "\t");
        ret->event = strsep(&line, "\t");
        ret->pid = take_number(&pid, "");
        if (!line || !pid || !parse_time(time, &ret->time_usec))
                return false;

        ret->is_period = streq(ret->event, TRACE_PERIOD_EVENT);
        if (ret->is_period)
                return parse_period(line, &ret->period);
        ret->text = line;
        return true;
}

void trace_done(Trace *t) {
        FOREACH_ARRAY(text, t->texts, t->n_texts)
                free(*text);
        free(t->texts);
        free(t->records);
        *t = (Trace){};
}

static int compare_records(const void *left, const void *right) {
        const TraceRecord *a = left, *b = right;

        if (a->time_usec != b->time_usec)
                return a->time_usec < b->time_usec ? -1 : 1;
        return (a->order > b->order) - (a->order < b->order);
}

int trace_read(Trace *t, const char *folder, const char *name, Error *error) {
        _cleanup_free_ char *stem = trace_file_stem(folder, name);
        _cleanup_(buffer_done) Buffer b = {};
        char *text, *end;
        size_t size;
        int r;

        r = file_pair_read(stem, &b);
        if (r == -ENOENT)
                return 0;
        if (r < 0) {
                _cleanup_free_ char *both = xasprintf("%s1 and %s2", stem, stem);

                return file_error(error, r, "read", both);
        }

        size = b.size;
        text = buffer_take_string(&b);
        *ARRAY_ADD(t->texts, t->n_texts) = text;

        for (char *line = text; (end = memchr(line, '\n', size - (size_t) (line - text))); line = end + 1) {
                TraceRecord record = {.node = name, .order = t->n_records};

                *end = 0;
                if (trace_record_parse(line, &record))
                        *ARRAY_ADD(t->records, t->n_records) = record;
        }

        if (t->n_records > 0)
                qsort(t->records, t->n_records, sizeof *t->records, compare_records);
        return 1;
}
