#include "fixture.h"

#include "base/file.h"
#include "config/endpoint.h"

static void put(const char *folder, const char *name, const char *text) {
        _cleanup_free_ char *path = path_resolve(folder, name), *parent = path_parent(path);

        assert_true(folder_create(parent, 0700, NULL) >= 0);
        assert_int_equal(file_replace(path, text, strlen(text), 0700, NULL), 0);
}

static Endpoint endpoint_in(const char *folder, const char *password_file) {
        _cleanup_free_ char *credentials = path_resolve(folder, "credentials");

        assert_int_equal(setenv("CREDENTIALS_DIRECTORY", credentials, 1), 0);
        return (Endpoint){.name = xstrdup("shop"),
                          .credential = xstrdup("hde.server.shop"),
                          .password_file = password_file ? path_resolve(folder, password_file) : NULL};
}

static void check_password(const Endpoint *e, const char *expected) {
        _cleanup_free_ char *password = NULL;

        assert_int_equal(endpoint_password(e, &password, NULL), 0);
        assert_string_equal(password ? password : "(none)", expected);
}

static void test_line_end_and_mark_are_not_part_of_a_password(void **state) {
        static const char *const files[] = {" a b ", " a b \n", " a b \r\n", "\ufeff a b \r\n\r\n"};
        _cleanup_(endpoint_done) Endpoint e = endpoint_in(*state, "shop.pw");

        FOREACH_ARRAY(file, files, ELEMENTSOF(files)) {
                put(*state, "shop.pw", *file);
                check_password(&e, " a b ");
        }
}

static void test_unusable_password_file_is_an_error_that_does_not_show_it(void **state) {
        _cleanup_(endpoint_done) Endpoint e = endpoint_in(*state, "shop.pw");
        _cleanup_(error_done) Error error = {};
        char *password = NULL;

        assert_int_equal(endpoint_password(&e, &password, &error), -ENOENT);
        assert_int_equal(error.code, MSG_PASSWORD);
        assert_contains(error.hint, "passwordfile");

        put(*state, "shop.pw", "\n");
        assert_int_equal(endpoint_password(&e, &password, &error), -EINVAL);
        assert_contains(error.message, "empty");

        put(*state, "shop.pw", "s3cret\nmore\n");
        assert_int_equal(endpoint_password(&e, &password, &error), -EINVAL);
        assert_contains(error.message, "not one line");
        assert_null(strstr(error.message, "s3cret"));
        assert_null(password);
}

static void test_credential_comes_before_the_file_of_its_name(void **state) {
        _cleanup_(endpoint_done) Endpoint with = endpoint_in(*state, "shop.pw"), without = endpoint_in(*state, NULL);

        check_password(&without, "(none)");
        put(*state, "shop.pw", "file");
        put(*state, "credentials/hde.server.shop", "own\n");
        check_password(&without, "own");
        check_password(&with, "file");
        put(*state, "credentials/shop.pw", "named");
        check_password(&with, "named");
}

static void test_credential_is_kept_from_the_first_store_that_has_it(void **state) {
        _cleanup_(endpoint_done) Endpoint e = endpoint_in(*state, NULL);

        endpoint_keep_credential_below(&e, *state);
        check_password(&e, "(none)");
        put(*state, "run/credstore/hde.server.shop", "second");
        put(*state, "etc/credstore/hde.server.shop", "first\n");
        endpoint_keep_credential_below(&e, *state);
        check_password(&e, "first");
}

static void test_encrypted_credential_goes_through_systemd_creds(void **state) {
        _cleanup_(endpoint_done) Endpoint e = endpoint_in(*state, NULL);
        _cleanup_free_ char *before = xstrdup(getenv("PATH"));

        put(*state, "etc/credstore.encrypted/hde.server.shop", "sealed\n");
        put(*state, "systemd-creds", "#!/bin/sh\nread -r text <\"$2\" && echo \"$1 $text $3\"\n");
        assert_int_equal(setenv("PATH", *state, 1), 0);
        endpoint_keep_credential_below(&e, *state);
        assert_int_equal(before ? setenv("PATH", before, 1) : unsetenv("PATH"), 0);
        check_password(&e, "decrypt sealed -");
}

static void test_path_starts_at_the_state_folder_unless_absolute(void **state) {
        static const char *const cases[][2] = {
                {"sqlite:a.db", "/state/a.db"},
                {"sqlite://a.db", "/state/a.db"},
                {"sqlite:/a/b", "/a/b"},
                {"sqlite:///a/b", "/a/b"},
                {"jsonl:{server}/a:{server}.jsonl", "/state/shop/a:shop.jsonl"},
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *path = endpoint_path(&(Endpoint){.url = (char *) cases[i][0]}, "/state", "shop");

                assert_string_equal(path, cases[i][1]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_line_end_and_mark_are_not_part_of_a_password),
                folder_test(test_unusable_password_file_is_an_error_that_does_not_show_it),
                folder_test(test_credential_comes_before_the_file_of_its_name),
                folder_test(test_credential_is_kept_from_the_first_store_that_has_it),
                folder_test(test_encrypted_credential_goes_through_systemd_creds),
                cmocka_unit_test(test_path_starts_at_the_state_folder_unless_absolute),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
