#include "fixture.h"

#include <poll.h>

#include "base/file.h"
#include "state/wakeup.h"

/* More than the 128 inotify instances that a user has by default. */
#define N_LISTENERS 300

static bool is_woken(const Wakeup *listener) {
        uint64_t until_usec = USEC_INFINITY;
        struct pollfd p = {wakeup_fd(listener, &until_usec), POLLIN};

        assert_true(p.fd >= 0);
        return poll(&p, 1, 0) > 0;
}

static void take_wakeup(Wakeup *listener) {
        assert_true(is_woken(listener));
        assert_int_equal(wakeup_wait(listener, USEC_INFINITY), 0);
        assert_false(is_woken(listener));
}

static void test_one_signal_wakes_every_listener_once(void **state) {
        _cleanup_free_ char *path = path_resolve(*state, "wakeup");
        Wakeup *listeners[N_LISTENERS];

        for (size_t i = 0; i < N_LISTENERS; i++) {
                listeners[i] = wakeup_open_listener(path);
                assert_false(is_woken(listeners[i]));
        }

        _cleanup_(wakeup_freep) Wakeup *waker = wakeup_open_waker(path);
        for (unsigned round = 0; round < 3; round++) {
                wakeup_signal(waker);
                for (size_t i = 0; i < N_LISTENERS; i++)
                        take_wakeup(listeners[i]);
        }
        for (size_t i = 0; i < N_LISTENERS; i++)
                wakeup_free(listeners[i]);
}

static void test_no_signal_is_lost_however_many_there_were(void **state) {
        _cleanup_free_ char *path = path_resolve(*state, "wakeup");
        _cleanup_(wakeup_freep) Wakeup *listener = wakeup_open_listener(path);

        /* First short-lived wakers, and then one, each write more than a FIFO holds. */
        for (unsigned life = 0; life <= 40; life++) {
                _cleanup_(wakeup_freep) Wakeup *waker = wakeup_open_waker(path);

                for (unsigned i = 0; i < (life < 40 ? 2000 : 70000); i++) {
                        wakeup_signal(waker);
                        take_wakeup(listener);
                }
        }

        /* The waker's end wakes the listener once, and not for ever. */
        take_wakeup(listener);
}

static void test_listener_polls_if_there_is_no_fifo(void **state) {
        _cleanup_free_ char *path = path_resolve(*state, "wakeup");
        _cleanup_(buffer_done) Buffer contents = {};
        uint64_t until_usec = USEC_INFINITY;

        assert_int_equal(file_replace(path, "kept", 4, 0644, NULL), 0);
        _cleanup_(wakeup_freep) Wakeup *waker = wakeup_open_waker(path), *listener = wakeup_open_listener(path);

        wakeup_signal(waker);
        assert_int_equal(wakeup_fd(listener, &until_usec), -1);
        assert_true(until_usec < now_usec() + USEC_PER_SEC);
        assert_int_equal(wakeup_wait(listener, USEC_INFINITY), 0);
        assert_int_equal(file_read_all(path, KIB, &contents), 0);
        assert_string_equal(buffer_string(&contents), "kept");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_one_signal_wakes_every_listener_once),
                folder_test(test_no_signal_is_lost_however_many_there_were),
                folder_test(test_listener_polls_if_there_is_no_fifo),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
