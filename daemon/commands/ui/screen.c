#include "commands/ui/screen.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/terminal.h"

/* The alternate screen, and no cursor. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[0m\033[?25h\033[?1049l"

static struct termios saved_modes;
static volatile sig_atomic_t entered, has_keyboard, redraw;

/* screen_enter() and screen_close() are also called from signal handlers. */
static void screen_enter(void) {
        if (entered)
                return;

        /* In a background job, tcdrain() suspends the job until it is brought to the foreground. */
        (void) tcdrain(STDOUT_FILENO);
        has_keyboard = tcgetattr(STDIN_FILENO, &saved_modes) == 0;
        entered = true;
        if (has_keyboard) {
                struct termios modes = saved_modes;

                modes.c_lflag &= ~(tcflag_t) (ECHO | ICANON);
                modes.c_cc[VMIN] = 1;
                modes.c_cc[VTIME] = 0;
                (void) tcsetattr(STDIN_FILENO, TCSANOW, &modes);
        }
        (void) !write(STDOUT_FILENO, ENTER, sizeof ENTER - 1);
}

void screen_close(void) {
        if (!entered)
                return;
        (void) !write(STDOUT_FILENO, LEAVE, sizeof LEAVE - 1);
        if (has_keyboard)
                (void) tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
        entered = false;
}

static void on_signal(int number) {
        int saved = errno;

        if (number != SIGWINCH)
                screen_close();
        if (number != SIGWINCH && number != SIGTSTP)
                _exit(EXIT_SUCCESS);
        if (number == SIGTSTP) {
                (void) raise(SIGSTOP);
                screen_enter();
        }
        redraw = true;
        errno = saved;
}

void screen_open(void) {
        static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
        const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};

        FOREACH_ARRAY(number, signals, ELEMENTSOF(signals))
                (void) sigaction(*number, &action, NULL);
        screen_enter();
}

static size_t count_lines(const char *text) {
        size_t n = 0;

        for (; (text = strchr(text, '\n')); text++)
                n++;
        return n;
}

void screen_draw(const char *text, const char *hint) {
        _cleanup_(buffer_done) Buffer page = {};
        unsigned n_columns, n_rows;

        redraw = false;
        terminal_size(stdout, &n_columns, &n_rows);

        /* Each line is written over the old one, which does not flicker as clearing the screen would. */
        buffer_puts(&page, "\033[H");
        for (unsigned n_left = n_rows - 1; *text && n_left > 0;) {
                size_t size = strcspn(text, "\n");
                unsigned width = terminal_put_clipped(&page, text, size, n_left * n_columns);

                /* After a full row the cursor is still on its last character. */
                buffer_puts(&page, width > 0 && width % n_columns == 0 ? "\n" : "\033[K\n");
                n_left -= MAX((width + n_columns - 1) / n_columns, 1U);
                text += size + (text[size] != 0);
        }
        if (*text) {
                _cleanup_free_ char *more = xasprintf("... %zu more lines. %s", count_lines(text), hint);

                terminal_put_clipped(&page, more, strlen(more), n_columns - 1);
        }
        buffer_puts(&page, "\033[J");

        (void) fwrite(page.data, 1, page.size, stdout);
        (void) fflush(stdout);
}

ScreenEvent screen_wait(uint64_t until_usec) {
        for (uint64_t now; (now = now_usec()) < until_usec;) {
                /* A signal that comes just before the wait is noticed this late at most. */
                struct timespec timeout = timespec_of(MIN(until_usec - now, USEC_PER_SEC));
                struct pollfd keyboard = {.fd = has_keyboard ? STDIN_FILENO : -1, .events = POLLIN};
                char key;

                if (redraw)
                        return SCREEN_REDRAW;
                if (ppoll(&keyboard, 1, &timeout, NULL) > 0 && (read(STDIN_FILENO, &key, 1) <= 0 || key == 'q'))
                        return SCREEN_QUIT;
        }
        return ferror(stdout) ? SCREEN_QUIT : SCREEN_DEADLINE;
}
