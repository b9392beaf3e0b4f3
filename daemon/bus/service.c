#include "bus/service.h"

#include <signal.h>

static int on_disconnected(sd_bus_message *message, void *userdata, sd_bus_error *ret_error) {
        Service *s = userdata;

        return sd_event_exit(s->event, -ECONNRESET);
}

int service_open(Service *s, const Config *config, Error *error) {
        int r;

        r = bus_connect(config, &s->bus, error);
        if (r < 0)
                return r;

        r = sd_event_new(&s->event);
        if (r >= 0)
                r = sd_event_set_watchdog(s->event, true);
        if (r >= 0)
                r = sd_bus_attach_event(s->bus, s->event, SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_bus_match_signal(s->bus, NULL, "org.freedesktop.DBus.Local", NULL, "org.freedesktop.DBus.Local",
                                        "Disconnected", on_disconnected, s);
        if (r >= 0)
                r = sd_bus_add_object_manager(s->bus, NULL, ROOT_PATH);
        if (r < 0)
                return bus_failure(error, r, "set up the event loop");

        return job_queue_new(s->bus, &s->jobs, error);
}

void service_done(Service *s) {
        job_queue_free(s->jobs);
        sd_bus_flush_close_unref(s->bus);
        sd_event_unref(s->event);
        *s = (Service){};
}

int service_take_signals(Service *s, sd_event_signal_handler_t on_stop, sd_event_signal_handler_t on_reload,
                         void *userdata, Error *error) {
        static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};

        FOREACH_ARRAY(number, numbers, ELEMENTSOF(numbers)) {
                sigset_t set;
                int r;

                (void) sigemptyset(&set);
                (void) sigaddset(&set, *number);
                (void) sigprocmask(SIG_BLOCK, &set, NULL);
                r = sd_event_add_signal(s->event, NULL, *number, *number == SIGHUP ? on_reload : on_stop, userdata);
                if (r < 0)
                        return bus_failure(error, r, "catch signals");
        }
        return 0;
}

int service_run(Service *s, Error *error) {
        int r = sd_event_loop(s->event);

        return r < 0 ? bus_failure(error, r, "go on serving the system bus") : r;
}
