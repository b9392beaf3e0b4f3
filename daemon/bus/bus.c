#include "bus/bus.h"

#include <syslog.h>

#include "base/strv.h"
#include "base/text.h"
#include "log/message.h"

bool bus_serves(const Config *config) {
        _cleanup_free_ char *ours = realpath(config->path, NULL), *installed = realpath(HDE_CONFIG_PATH, NULL);

        return ours && streq_ptr(ours, installed);
}

int bus_connect(const Config *config, sd_bus **ret, Error *error) {
        int r;

        if (!bus_serves(config)) {
                r = error_set(error, -EINVAL, MSG_NOT_INSTALLED_CONFIG, "The units run on %s, not on %s.",
                              HDE_CONFIG_PATH, config->path);
                error_hint(error, "With this file, run hded capture SERVER and hded send SERVER:DEST yourself.");
                return r;
        }

        r = sd_bus_open_system(ret);
        if (r < 0) {
                (void) bus_failure(error, r, "connect to the system bus");
                error_hint(error, "Without systemd, run hded capture SERVER and hded send SERVER:DEST yourself.");
        }
        return r;
}

static int request_name(sd_bus *bus, const char *name, uint64_t flags, Error *error) {
        int r = sd_bus_request_name(bus, name, flags);

        if (r == -EEXIST)
                return error_set(error, r, MSG_ALREADY_RUNNING, "Another process already serves %s.", name);
        if (r < 0) {
                error_fill(error, r, MSG_BUS, "Cannot take the bus name %s: %m.", name);
                error_hint(error, "Check that hde's bus policy is installed, then run systemctl reload dbus.");
        }
        return r;
}

int bus_take_name(sd_bus *bus, const char *name, Error *error) {
        return request_name(bus, name, 0, error);
}

int bus_take_node_names(sd_bus *bus, const char *node, Error *error) {
        _cleanup_free_ char *name = bus_node_name(node);
        int r = request_name(bus, NODES_NAME, SD_BUS_NAME_QUEUE, error);

        return r < 0 ? r : bus_take_name(bus, name, error);
}

int bus_failure(Error *error, int r, const char *what) {
        return error_set(error, r, MSG_BUS, "Cannot %s: %m.", what);
}

static char label_character(char c) {
        return c == '-' ? '_' : c;
}

static char *to_bus_label(char *text) {
        for (char *p = text; *p; p++)
                *p = label_character(*p);
        return text;
}

char *bus_node_name(const char *node) {
        return to_bus_label(xasprintf(NODES_NAME ".%s", node));
}

char *bus_server_path(const char *server, const char *destination) {
        return to_bus_label(destination ? xasprintf(SERVERS_PATH "/%s/%s", server, destination)
                                        : xasprintf(SERVERS_PATH "/%s", server));
}

bool bus_label_is(const char *label, size_t size, const char *name) {
        for (size_t i = 0; i < size; i++)
                if (label[i] != label_character(name[i]))
                        return false;
        return name[size] == 0;
}

static void put_line(Buffer *lines, const Error *error) {
        _cleanup_free_ char *line = error_to_line(error, false);

        buffer_printf(lines, "%s%s", lines->size > 0 ? "\n" : "", line);
}

int bus_reply(sd_bus_message *call, const ErrorList *problems) {
        _cleanup_(buffer_done) Buffer lines = {};

        FOREACH_ARRAY(problem, problems->errors, problems->n_errors)
                if (message_priority(problem->code) == LOG_ERR)
                        put_line(&lines, problem);

        if (lines.size == 0)
                return sd_bus_reply_method_return(call, NULL);
        return sd_bus_reply_method_errorf(call, BUS_ERROR_FAILED, "%s", buffer_string(&lines));
}

int bus_reply_error(sd_bus_message *call, const Error *error) {
        _cleanup_free_ char *line = error_to_line(error, false);

        return sd_bus_reply_method_errorf(call, BUS_ERROR_FAILED, "%s", line);
}

bool bus_error_is_absent(const sd_bus_error *answer) {
        return sd_bus_error_has_names(answer, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER);
}

void bus_add_problems(ErrorList *problems, const sd_bus_error *answer, const char *peer) {
        _cleanup_free_ char *text = xstrdup(isempty(answer->message) ? answer->name : answer->message);
        Error *error;

        if (sd_bus_error_has_name(answer, BUS_ERROR_FAILED)) {
                for (char *rest = text; rest;)
                        error_from_line(strsep(&rest, "\n"), error_list_add(problems));
                return;
        }

        error = error_list_add(problems);
        if (sd_bus_error_has_name(answer, SD_BUS_ERROR_ACCESS_DENIED)) {
                error_fill(error, 0, MSG_NOT_ALLOWED, "The bus does not let this user send commands to %s.", peer);
                error_hint(error, "Run the command as root or as a member of the group hde.");
        } else {
                error_fill(error, 0, MSG_BUS, "No answer from %s: %s", peer, text);
                error_hint(error, "(Is hde installed there? journalctl SYSLOG_IDENTIFIER=hde may say more.)");
        }
}
