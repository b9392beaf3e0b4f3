/* The log's state belongs to a process, so each test logs from a child and reads what that has left. */

#define SD_JOURNAL_SUPPRESS_LOCATION

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "fixture.h"
#include "log/file_pair.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace_file.h"

#define HOUR_USEC (3600 * USEC_PER_SEC)

/* Runs BODY in FOLDER, with standard error in the file "stderr", and returns its exit status. */
static int run_child(const char *folder, int (*body)(void)) {
        int status;
        pid_t pid;

        (void) fflush(NULL);
        pid = fork();
        assert_true(pid >= 0);
        if (pid == 0) {
                if (chdir(folder) < 0 || dup2(open("stderr", O_WRONLY | O_CREAT, 0600), STDERR_FILENO) < 0)
                        abort();
                exit(body());
        }
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_true(WIFEXITED(status));
        return WEXITSTATUS(status);
}

static char *contents(const char *folder, const char *name) {
        _cleanup_free_ char *path = path_resolve(folder, name);
        Buffer b = {};

        assert_int_equal(file_read_all(path, MIB, &b), 0);
        return buffer_take_string(&b);
}

static void open_files(const char *folder, uint64_t interval_usec) {
        log_open_files(&(LogFiles){folder, "node", "send shop:replica", MIB, MIB, interval_usec});
}

static void spend(Stage stage, uint64_t usec) {
        (void) trace_stage(stage);
        (void) usleep(usec);
}

static int log_one_of_each(void) {
        Error errors[] = {
                {.code = MSG_QUEUE_FULL, .message = "Full."},
                {.code = MSG_CONFLICT, .message = "No row.", .detail = "Key (a\nb).", .hint = "Mend it."},
                {.code = MSG_CONFIG, .message = "Wrong."},
        };

        (void) setenv("JOURNAL_STREAM", "1:1", true); /* inherited, and not this stream */
        open_files("log", HOUR_USEC);
        errno = ENOENT;
        log_message(MSG_STARTED, "Notice: %m.");
        return log_error_list(&(ErrorList){errors, ELEMENTSOF(errors)});
}

static void test_each_message_is_one_line_and_the_first_error_gives_the_status(void **state) {
        _cleanup_free_ char *text = NULL;

        assert_int_equal(run_child(*state, log_one_of_each), EXIT_DATA);
        text = contents(*state, "stderr");
        assert_string_equal(text, "HDE00012-I Notice: No such file or directory.\nHDE01001-W Full.\n"
                                  "HDE03008-E No row. Key (a\\nb). Mend it.\nHDE00002-E Wrong.\n");
}

static void test_error_file_gets_warnings_and_errors_with_process_and_detail(void **state) {
        _cleanup_free_ char *text = NULL;

        (void) run_child(*state, log_one_of_each);
        text = contents(*state, "log/node.err1");
        assert_contains(text, " send shop:replica[");
        assert_contains(text, "]: HDE01001-W Full.\n");
        assert_contains(text, "]: HDE03008-E No row. Key (a\\nb). Mend it.\n");
        assert_null(strstr(text, "HDE00012-I"));
}

/* Takes the place of libsystemd's, so that the machine's journal gets nothing. */
int sd_journal_sendv(const struct iovec *fields, int n_fields) {
        _cleanup_(buffer_done) Buffer b = {};

        FOREACH_ARRAY(field, fields, n_fields)
                buffer_printf(&b, "%.*s\n", (int) field->iov_len, (const char *) field->iov_base);
        return file_replace("journal", b.data, b.size, 0600, NULL);
}

static int log_under_systemd(void) {
        _cleanup_free_ char *stream = NULL;
        struct stat st;

        if (fstat(STDERR_FILENO, &st) < 0)
                abort();
        stream = xasprintf("%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        (void) setenv("JOURNAL_STREAM", stream, true);
        log_set_context("node", "shop", "replica");
        return log_error(&(Error){MSG_CONFLICT, "No row.", "Key 1.", "Mend it.", "a\nb"});
}

static void test_journal_gets_the_fields_and_standard_error_nothing(void **state) {
        _cleanup_free_ char *entry = NULL, *text = NULL, *expected = NULL;

        assert_int_equal(run_child(*state, log_under_systemd), EXIT_DATA);
        entry = contents(*state, "journal");
        text = contents(*state, "stderr");
        expected = xasprintf("MESSAGE=HDE03008-E No row. Key 1. Mend it.\nPRIORITY=3\nMESSAGE_ID=%s\n"
                             "SYSLOG_IDENTIFIER=hde\nHDE_CODE=HDE03008-E\nHDE_NODE=node\nHDE_SERVER=shop\n"
                             "HDE_DESTINATION=replica\nHDE_TABLE=a\\nb\n",
                             SD_ID128_TO_STRING(message_id(MSG_CONFLICT)));
        assert_string_equal(entry, expected);
        assert_string_equal(text, "");
}

static int log_without_a_folder(void) {
        open_files("stderr/log", HOUR_USEC);
        trace_event("start", "Begun.");
        log_message(MSG_QUEUE_FULL, "Full.");
        return 0;
}

static void test_files_that_cannot_be_written_draw_one_warning(void **state) {
        _cleanup_free_ char *text = NULL;

        assert_int_equal(run_child(*state, log_without_a_folder), 0);
        text = contents(*state, "stderr");
        assert_contains(text, "HDE00014-W Cannot write stderr/log/node.err1");
        assert_string_equal(strchr(text, '\n'), "\nHDE01001-W Full.\n");
}

static int idle_for_many_periods(void) {
        open_files("log", USEC_PER_MSEC);
        for (int i = 0; i < 5; i++)
                spend(STAGE_IDLE, 2 * USEC_PER_MSEC);
        return 0;
}

static void test_idle_process_leaves_four_empty_files(void **state) {
        static const char *const names[] = {"log/node.err1", "log/node.err2", "log/node.trc1", "log/node.trc2"};

        assert_int_equal(run_child(*state, idle_for_many_periods), 0);
        FOREACH_ARRAY(name, names, ELEMENTSOF(names)) {
                _cleanup_free_ char *text = contents(*state, *name);

                assert_string_equal(text, "");
        }
}

static int work_briefly(void) {
        trace_event("start", "Not written: there are no files yet.");
        open_files(".", HOUR_USEC);
        trace_event("start", "At\t%d.", 7);
        spend(STAGE_DESTINATION, 5 * USEC_PER_MSEC);
        trace_count(3, 100);
        trace_count(4, 200);
        return trace_stage(STAGE_IDLE) == STAGE_DESTINATION ? 0 : 1;
}

static void test_trace_has_events_and_the_last_period_of_a_short_run(void **state) {
        _cleanup_(trace_done) Trace t = {};

        assert_int_equal(run_child(*state, work_briefly), 0);
        assert_int_equal(trace_read(&t, *state, "node", NULL), 1);
        assert_int_equal(t.n_records, 2);
        assert_string_equal(t.records[0].process, "send shop:replica");
        assert_string_equal(t.records[0].text, "At\\x097.");
        assert_true(t.records[1].is_period);
        assert_int_equal(t.records[1].period.n_changes, 7);
        assert_int_equal(t.records[1].period.bytes, 300);
        assert_true(t.records[1].period.stage_usec[STAGE_DESTINATION] >= 5 * USEC_PER_MSEC);
        assert_int_equal(t.records[1].period.stage_usec[STAGE_SOURCE], 0);
}

static int stall_for_many_periods(void) {
        (void) trace_stage(STAGE_FULL);
        open_files(".", USEC_PER_MSEC);
        for (int i = 0; i < 5; i++)
                spend(STAGE_FULL, 2 * USEC_PER_MSEC);
        trace_event("stop", "Asked to.");
        return 0;
}

static void test_stalled_process_reports_each_period_although_nothing_moves(void **state) {
        _cleanup_(trace_done) Trace t = {};

        assert_int_equal(run_child(*state, stall_for_many_periods), 0);
        assert_int_equal(trace_read(&t, *state, "node", NULL), 1);
        assert_true(t.n_records >= 6);
        FOREACH_ARRAY(record, t.records, t.n_records - 1)
                assert_string_equal(trace_period_slow_part(&record->period), "destination");
        assert_string_equal(t.records[t.n_records - 1].event, "stop");
}

static void add_event(const char *folder, const char *name, uint64_t time_usec, const char *text) {
        _cleanup_free_ char *stem = trace_file_stem(folder, name);
        _cleanup_free_ char *line = trace_record_format(
                &(TraceRecord){.time_usec = time_usec, .process = "p", .event = "swap", .text = text});

        assert_int_equal(file_pair_add(&(FilePair){stem, MIB}, line), 0);
}

static void test_reader_merges_by_time_and_passes_over_torn_lines(void **state) {
        _cleanup_free_ char *stem = trace_file_stem(*state, "node");
        _cleanup_(trace_done) Trace t = {};

        add_event(*state, "node", 3 * HOUR_USEC + 9, "c");
        assert_int_equal(
                file_pair_add(&(FilePair){stem, MIB}, "2026-02-03T04:05:06.000001Z\tp\t1\trates\tchanges=1 by"), 0);
        assert_int_equal(file_pair_add(&(FilePair){stem, MIB}, "2026-02"), 0);
        add_event(*state, "node", HOUR_USEC, "a");
        add_event(*state, "master", 2 * HOUR_USEC, "b");

        assert_int_equal(trace_read(&t, *state, "node", NULL), 1);
        assert_int_equal(trace_read(&t, *state, "master", NULL), 1);
        assert_int_equal(trace_read(&t, *state, "west", NULL), 0);
        assert_int_equal(t.n_records, 3);
        assert_string_equal(t.records[0].text, "a");
        assert_string_equal(t.records[1].node, "master");
        assert_int_equal(t.records[2].time_usec, 3 * HOUR_USEC + 9);
}

static void test_slow_part_is_the_longest_stage_unless_the_process_keeps_up(void **state) {
        TracePeriod p = {.stage_usec = {[STAGE_IDLE] = 600000, [STAGE_SOURCE] = 300000, [STAGE_DISK] = 100000}};

        assert_null(trace_period_slow_part(&p));
        p.stage_usec[STAGE_IDLE] = 100000;
        assert_string_equal(trace_period_slow_part(&p), "source");
        assert_float_equal(trace_period_percent(&p, STAGE_SOURCE), 60, 0.001);
        assert_int_equal(trace_period_rate(&p, 21), 42);
        p.stage_usec[STAGE_DISK] = 400000;
        assert_string_equal(trace_period_slow_part(&p), "disk");
        assert_null(trace_period_slow_part(&(TracePeriod){}));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_each_message_is_one_line_and_the_first_error_gives_the_status),
                folder_test(test_error_file_gets_warnings_and_errors_with_process_and_detail),
                folder_test(test_journal_gets_the_fields_and_standard_error_nothing),
                folder_test(test_files_that_cannot_be_written_draw_one_warning),
                folder_test(test_idle_process_leaves_four_empty_files),
                folder_test(test_trace_has_events_and_the_last_period_of_a_short_run),
                folder_test(test_stalled_process_reports_each_period_although_nothing_moves),
                folder_test(test_reader_merges_by_time_and_passes_over_torn_lines),
                folder_test(test_slow_part_is_the_longest_stage_unless_the_process_keeps_up),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
