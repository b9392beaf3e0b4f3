#include "commands/receiver_reload.h"

#include "base/file.h"
#include "base/strv.h"
#include "bus/bus.h"
#include "commands/dropins.h"
#include "receive/receiver.h"

#define UNIT "hde-receive.service"

int receiver_reload_units(const Config *config, Error *error) {
        _cleanup_(buffer_done) Buffer before = {}, after = {};
        _cleanup_free_ char *dropin = dropins_path(UNIT);
        _cleanup_bus_ sd_bus *bus = NULL;
        int r;

        if (!config->receives)
                return 0;

        /* Check the files first, because a receiver that is restarted with unusable files would fail to start. */
        r = receiver_check_files(config, error);
        if (r < 0)
                return r;

        r = bus_connect(config, &bus, error);
        if (r < 0) {
                error_hint(error, "Send hded receive the signal SIGHUP instead.");
                return r;
        }

        (void) file_read_all(dropin, CONFIG_BYTES_MAX, &before);
        r = dropins_write(config, error);
        if (r < 0)
                return r;
        (void) file_read_all(dropin, CONFIG_BYTES_MAX, &after);

        /* Only a new process gets new paths and credentials. */
        bool restart = !streq(buffer_string(&before), buffer_string(&after));
        r = sd_bus_call_method(bus, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE,
                               restart ? "TryRestartUnit" : "ReloadOrTryRestartUnit", NULL, NULL, "ss", UNIT,
                               "replace");
        if (r >= 0)
                return 0;

        r = bus_failure(error, r, "have systemd reload " UNIT);
        error_hint(error, "Run this as root.");
        return r;
}
