#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "fixture.h"
#include "log/file_pair.h"

static FilePair pair_in(const char *folder, uint64_t limit_bytes) {
        static char stem[PATH_MAX];

        (void) snprintf(stem, sizeof stem, "%s/node.err", folder);
        return (FilePair){.stem = stem, .limit_bytes = limit_bytes};
}

static int open_member(const FilePair *p, int number) {
        _cleanup_free_ char *path = xasprintf("%s%d", p->stem, number);
        int fd = open(path, O_RDWR | O_CLOEXEC);

        assert_true(fd >= 0);
        return fd;
}

static struct stat stat_member(const FilePair *p, int number) {
        _cleanup_close_ int fd = open_member(p, number);
        struct stat st;

        assert_int_equal(fstat(fd, &st), 0);
        return st;
}

static char *read_pair(const FilePair *p) {
        Buffer b = {};

        assert_int_equal(file_pair_read(p->stem, &b), 0);
        return buffer_take_string(&b);
}

static int add_numbered(const FilePair *p, long writer, long number) {
        _cleanup_free_ char *line = xasprintf("%ld %05ld of a line", writer, number);

        return file_pair_add(p, line);
}

/* Checks that WRITER's lines are whole and count up to LAST without a gap, and returns how many there are. */
static long count_run(const FilePair *p, long writer, long last) {
        _cleanup_free_ char *text = read_pair(p);
        long n = 0, previous = -1;
        char *rest;

        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
                long who = strtol(line, &line, 10), number = strtol(line, &line, 10);

                assert_string_equal(line, " of a line");
                if (who != writer)
                        continue;
                if (n++ > 0)
                        assert_int_equal(number, previous + 1);
                previous = number;
        }
        assert_int_equal(previous, last);
        return n;
}

static void test_both_files_are_created_for_owner_and_group_alone(void **state) {
        FilePair p = pair_in(*state, KIB);
        Buffer b = {};

        assert_int_equal(file_pair_read(p.stem, &b), -ENOENT);
        assert_int_equal(file_pair_create(&p), 0);
        assert_int_equal(stat_member(&p, 1).st_mode & 0777, 0640);
        assert_int_equal(stat_member(&p, 2).st_mode & 0777, 0640);
}

static void test_files_take_turns_and_keep_the_newest_lines(void **state) {
        FilePair p = pair_in(*state, KIB);

        for (long i = 0; i < 400; i++) {
                assert_int_equal(add_numbered(&p, 0, i), 0);
                assert_true(count_run(&p, 0, i) >= MIN(i + 1, 55));
                assert_in_range(stat_member(&p, 1).st_size, 0, KIB);
                assert_in_range(stat_member(&p, 2).st_size, 0, KIB);
        }
}

static void test_changed_limit_keeps_the_order(void **state) {
        static const uint64_t limits[] = {KIB, 4 * KIB, 256, 2 * KIB};
        long n = 0;

        FOREACH_ARRAY(limit, limits, ELEMENTSOF(limits)) {
                FilePair p = pair_in(*state, *limit);

                for (int i = 0; i < 90; i++)
                        assert_int_equal(add_numbered(&p, 0, n++), 0);
                assert_true(count_run(&p, 0, n - 1) > 10);
        }
}

static void test_writers_at_the_same_time_lose_no_line_over_a_turn(void **state) {
        enum {
                N_WRITERS = 4,
                N_LINES = 1000
        };
        FilePair p = pair_in(*state, 50 * KIB);
        int status;

        for (long writer = 0; writer < N_WRITERS; writer++)
                if (fork() == 0) {
                        for (long i = 0; i < N_LINES; i++)
                                if (add_numbered(&p, writer, i) < 0)
                                        _exit(EXIT_FAILURE);
                        _exit(EXIT_SUCCESS);
                }
        while (wait(&status) > 0)
                assert_int_equal(status, 0);

        assert_true(stat_member(&p, 2).st_size > 0);
        for (long writer = 0; writer < N_WRITERS; writer++)
                assert_int_equal(count_run(&p, writer, N_LINES - 1), N_LINES);
}

static void test_writer_that_hangs_within_a_turn_holds_up_nobody(void **state) {
        FilePair p = pair_in(*state, KIB);
        _cleanup_free_ char *fresh = xasprintf("%s-turn-1", p.stem);
        _cleanup_close_ int held = -EBADF;

        assert_int_equal(file_pair_create(&p), 0);
        held = open_member(&p, 1);
        assert_int_equal(file_lock(held, 0), 0);
        assert_int_equal(file_replace(fresh, "# tu", 4, 0640, NULL), 0);

        for (long i = 0; i < 100; i++)
                assert_int_equal(add_numbered(&p, 0, i), 0);

        assert_int_equal(count_run(&p, 0, 99), 100);
        assert_in_range(stat_member(&p, 1).st_size, 1, KIB);
        assert_int_equal(access(fresh, F_OK), -1);
}

static void test_line_after_a_torn_one_begins_afresh(void **state) {
        FilePair p = pair_in(*state, KIB);
        _cleanup_free_ char *path = xasprintf("%s1", p.stem), *text = NULL;

        assert_int_equal(file_replace(path, "ha", 2, 0640, NULL), 0);
        assert_int_equal(file_pair_add(&p, "whole"), 0);
        text = read_pair(&p);
        assert_string_equal(text, "ha\nwhole\n");
}

static void test_huge_line_is_shortened_between_characters(void **state) {
        FilePair p = pair_in(*state, KIB);
        _cleanup_(buffer_done) Buffer line = {};
        _cleanup_free_ char *text = NULL;

        for (int i = 0; i < 1000; i++)
                buffer_puts(&line, "\u65e5");
        assert_int_equal(file_pair_add(&p, buffer_string(&line)), 0);

        text = read_pair(&p);
        assert_in_range(strlen(text), 500, 512);
        assert_true(utf8_is_valid(text, strlen(text)));
        assert_contains(text, "...\n");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_both_files_are_created_for_owner_and_group_alone),
                folder_test(test_files_take_turns_and_keep_the_newest_lines),
                folder_test(test_changed_limit_keeps_the_order),
                folder_test(test_writers_at_the_same_time_lose_no_line_over_a_turn),
                folder_test(test_writer_that_hangs_within_a_turn_holds_up_nobody),
                folder_test(test_line_after_a_torn_one_begins_afresh),
                folder_test(test_huge_line_is_shortened_between_characters),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
