#include <regex.h>
#include <syslog.h>

#include "base/strv.h"
#include "fixture.h"
#include "log/message.h"

static void test_codes_are_well_formed_and_explained(void **state) {
        regex_t form;

        assert_int_equal(regcomp(&form, "^(HDE|KFRB)[0-9]{5}-[IWE]$", REG_EXTENDED | REG_NOSUB), 0);
        for (MessageCode code = MSG_NONE + 1; code < N_MESSAGES; code++) {
                const Message *m = message_get(code);

                if (regexec(&form, m->code, 0, NULL, 0) != 0 || isempty(m->subject) || isempty(m->explanation) ||
                    strchr(m->subject, '\n') || strchr(m->explanation, '\n'))
                        fail_msg("%s is malformed", m->code);
        }
        regfree(&form);
}

static void test_numbers_and_ids_are_unique(void **state) {
        for (MessageCode a = MSG_NONE + 1; a < N_MESSAGES; a++)
                for (MessageCode b = a + 1; b < N_MESSAGES; b++) {
                        const char *first = message_get(a)->code, *second = message_get(b)->code;

                        if (strncmp(first, second, strlen(first) - 1) == 0 ||
                            sd_id128_equal(message_id(a), message_id(b)))
                                fail_msg("%s and %s collide", first, second);
                }
}

static void test_errors_and_only_errors_have_an_exit_status(void **state) {
        for (MessageCode code = MSG_NONE + 1; code < N_MESSAGES; code++)
                if ((message_priority(code) == LOG_ERR) != (message_get(code)->exit_status != 0))
                        fail_msg("%s has the exit status %d", message_get(code)->code, message_get(code)->exit_status);
}

static void test_last_letter_gives_the_priority(void **state) {
        assert_int_equal(message_priority(MSG_PREP_OLD), LOG_ERR);
        assert_int_equal(message_priority(MSG_QUEUE_FULL), LOG_WARNING);
        assert_int_equal(message_priority(MSG_QUEUE_RESUMED), LOG_INFO);
}

static void test_id_stays_the_same_across_releases(void **state) {
        assert_string_equal(SD_ID128_TO_STRING(message_id(MSG_QUEUE_FULL)), "490a5593e802ef1b59c73912ca7dd2a6");
}

static void test_line_is_printable_and_can_leave_out_the_detail(void **state) {
        const Error error = {
                .code = MSG_CONFLICT, .message = "In a\nb.", .detail = "Key \x1b[2J\xff.", .hint = "Mend it."};
        _cleanup_free_ char *with = error_to_line(&error, true), *without = error_to_line(&error, false);

        assert_string_equal(with, "HDE03008-E In a\\nb. Key \\x1b[2J\\xff. Mend it.");
        assert_string_equal(without, "HDE03008-E In a\\nb. Mend it.");
}

static void test_line_is_read_back_under_its_code(void **state) {
        _cleanup_(error_done) Error error = {};

        error_from_line("HDE03008-E In a. Mend it.", &error);
        assert_int_equal(error.code, MSG_CONFLICT);
        assert_string_equal(error.message, "In a. Mend it.");

        error_from_line("HDE99999-E From a newer release.", &error);
        assert_int_equal(error.code, MSG_COMMAND_FAILED);
        assert_string_equal(error.message, "HDE99999-E From a newer release.");
}

static void test_error_that_nobody_filled_in_is_still_a_failure(void **state) {
        _cleanup_free_ char *line = error_to_line(&(Error){}, true);

        assert_string_equal(line, "HDE00011-E Command not carried out");
        assert_int_equal(message_get(MSG_NONE)->exit_status, EXIT_FAILURE);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_codes_are_well_formed_and_explained),
                cmocka_unit_test(test_numbers_and_ids_are_unique),
                cmocka_unit_test(test_errors_and_only_errors_have_an_exit_status),
                cmocka_unit_test(test_last_letter_gives_the_priority),
                cmocka_unit_test(test_id_stays_the_same_across_releases),
                cmocka_unit_test(test_line_is_printable_and_can_leave_out_the_detail),
                cmocka_unit_test(test_line_is_read_back_under_its_code),
                cmocka_unit_test(test_error_that_nobody_filled_in_is_still_a_failure),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
