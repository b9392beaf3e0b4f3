#include "commands/ui/status_watch.h"

#include "base/terminal.h"
#include "base/wait.h"
#include "commands/ui/screen.h"
#include "status/rates.h"
#include "status/ring_diagram.h"
#include "status/table.h"

static char *page_of(const StatusWatch *w, json_object *status, bool on_screen) {
        uint64_t usec = (uint64_t) (json_object_get_double(json_member(status, "time")) * USEC_PER_SEC);
        bool healthy = status_json_is_healthy(status);
        unsigned n_columns, n_rows;
        Buffer b = {};
        size_t size;

        buffer_printf(&b, "%.19s  %s%s%s", FORMAT_TIME(usec),
                      terminal_colour(stdout, healthy ? COLOUR_GOOD : COLOUR_BAD),
                      healthy ? "in order" : "needs attention", terminal_colour(stdout, COLOUR_NONE));
        if (on_screen)
                buffer_printf(&b, "  %severy %s; q quits%s", terminal_colour(stdout, COLOUR_DIM),
                              FORMAT_DURATION(w->interval_usec), terminal_colour(stdout, COLOUR_NONE));
        buffer_puts(&b, "\n\n");

        terminal_size(stdout, &n_columns, &n_rows);
        size = b.size;
        ring_diagram_put(&b, status, n_columns);
        if (b.size > size)
                buffer_putc(&b, '\n');
        status_table_put(&b, status, true);
        return buffer_take_string(&b);
}

/* show_on_screen() and show_in_stream() return whether to continue. */
static bool show_on_screen(const StatusWatch *w, json_object *status, uint64_t until_usec) {
        ScreenEvent event;

        do {
                _cleanup_free_ char *page = page_of(w, status, true);

                screen_draw(page, "Name a SERVER or SERVER:DEST to see less.");
                event = screen_wait(until_usec);
        } while (event == SCREEN_REDRAW);
        return event != SCREEN_QUIT;
}

static bool show_in_stream(const StatusWatch *w, json_object *status, uint64_t until_usec) {
        _cleanup_free_ char *page = w->json ? NULL : page_of(w, status, false);

        (void) puts(page ?: status_json_text(status, false));
        /* With no events requested, the wait ends early only if the reader has closed the pipe. SIGHUP also ends the
         * watch. */
        return fflush(stdout) == 0 && wait_fd(fileno(stdout), 0, until_usec) == 0 && !wait_take_reload();
}

void status_watch(const StatusWatch *w, json_object *first) {
        bool on_screen = !w->json && terminal_is_capable(stdout), go_on = true;
        _cleanup_(rates_done) Rates rates = {};

        if (on_screen)
                screen_open();

        while (go_on) {
                _cleanup_json_ json_object *status =
                        rates.n_samples > 0 ? w->take(w->userdata) : json_object_get(first);

                rates_add(&rates, status);
                go_on = (on_screen ? show_on_screen : show_in_stream)(w, status, now_usec() + w->interval_usec);
        }
        screen_close();
}
