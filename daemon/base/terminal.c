#include "base/terminal.h"

#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/strv.h"
#include "base/text.h"

#define REDRAW_USEC (100 * USEC_PER_MSEC)
#define BAR_COLUMNS_MAX 30U
/* Room for the ^C that the terminal echoes, which would otherwise wrap the line. */
#define MARGIN_COLUMNS 3U

static struct {
        bool shown;
        uint64_t due_usec;
} progress;

bool terminal_is_capable(FILE *stream) {
        const char *term = getenv("TERM");

        return !isempty(term) && !streq(term, "dumb") && isatty(fileno(stream));
}

bool terminal_is_decorated(FILE *stream) {
        return isempty(getenv("NO_COLOR")) && terminal_is_capable(stream);
}

void terminal_size(FILE *stream, unsigned *ret_columns, unsigned *ret_rows) {
        struct winsize size = {};

        (void) ioctl(fileno(stream), TIOCGWINSZ, &size);
        *ret_columns = size.ws_col > 0 ? size.ws_col : 80;
        *ret_rows = size.ws_row > 0 ? size.ws_row : 24;
}

bool terminal_is_utf8(void) {
        return streq(nl_langinfo(CODESET), "UTF-8");
}

const char *terminal_colour(FILE *stream, Colour colour) {
        static const char *const sequences[] = {
                [COLOUR_NONE] = "\033[0m",   [COLOUR_GOOD] = "\033[32m", [COLOUR_WARNING] = "\033[33m",
                [COLOUR_BAD] = "\033[1;31m", [COLOUR_DIM] = "\033[2m",
        };

        return terminal_is_decorated(stream) ? sequences[colour] : "";
}

void terminal_printf(FILE *stream, Colour colour, const char *format, ...) {
        _cleanup_free_ char *text = NULL;
        size_t size;
        va_list ap;

        va_start(ap, format);
        text = xvasprintf(format, ap);
        va_end(ap);

        size = strlen(text);
        size -= size > 0 && text[size - 1] == '\n';
        progress_clear();
        (void) fprintf(stream, "%s%.*s%s%s", terminal_colour(stream, colour), (int) size, text,
                       terminal_colour(stream, COLOUR_NONE), text + size);
}

unsigned terminal_put_clipped(Buffer *b, const char *line, size_t size, unsigned n_columns) {
        unsigned n_used = 0;
        bool cut = false;

        for (size_t i = 0, n; i < size; i += n) {
                const char *end = line[i] == '\033' ? memchr(line + i, 'm', size - i) : NULL;
                int width = 1;
                wchar_t c;

                if (end) {
                        n = (size_t) (end + 1 - (line + i));
                        buffer_put(b, line + i, n);
                        continue;
                }

                /* A character whose width the locale does not know is assumed to take two columns. */
                n = MAX(utf8_character_size(line + i, size - i), 1U);
                if (n > 1 && (mbrtowc(&c, line + i, n, &(mbstate_t){}) != n || (width = wcwidth(c)) < 0))
                        width = 2;

                cut = cut || n_used + (unsigned) width > n_columns;
                if (!cut) {
                        buffer_put(b, line + i, n);
                        n_used += (unsigned) width;
                }
        }
        return n_used;
}

static void put_bar(Buffer *b, double part, unsigned n_columns) {
        unsigned n_filled = (unsigned) (part * n_columns);
        bool utf8 = terminal_is_utf8();

        buffer_printf(b, " [%s", terminal_colour(stderr, COLOUR_GOOD));
        for (unsigned i = 0; i < n_columns; i++)
                buffer_puts(b, i < n_filled ? (utf8 ? "█" : "#") : (utf8 ? "░" : "-"));
        buffer_printf(b, "%s] %3u%%", terminal_colour(stderr, COLOUR_NONE), (unsigned) (part * 100));
}

/* A job in the background must not draw over the shell's prompt. */
static bool in_background(void) {
        pid_t group = tcgetpgrp(STDERR_FILENO);

        return group > 0 && group != getpgrp();
}

void progress_show(const char *label, uint64_t done, uint64_t total, const char *detail_format, ...) {
        _cleanup_(buffer_done) Buffer line = {}, out = {};
        _cleanup_free_ char *detail = NULL;
        unsigned n_columns, n_rows;
        va_list ap;

        if (now_usec() < progress.due_usec)
                return;
        progress.due_usec = now_usec() + REDRAW_USEC;
        if (!terminal_is_decorated(stderr) || in_background())
                return;

        va_start(ap, detail_format);
        detail = xvasprintf(detail_format, ap);
        va_end(ap);

        terminal_size(stderr, &n_columns, &n_rows);
        text_put_printable(&line, label, strlen(label));
        if (total > 0)
                put_bar(&line, (double) MIN(done, total) / (double) total, MIN(n_columns / 6, BAR_COLUMNS_MAX));
        buffer_puts(&line, "  ");
        text_put_printable(&line, detail, strlen(detail));
        terminal_put_clipped(&out, line.data, line.size, LESS_BY(n_columns, MARGIN_COLUMNS));

        (void) fflush(stdout);
        (void) fprintf(stderr, "\r%s\033[K", buffer_string(&out));
        progress.shown = true;
}

void progress_clear(void) {
        if (progress.shown)
                (void) fputs("\r\033[K", stderr);
        progress.shown = false;
        progress.due_usec = 0;
}
