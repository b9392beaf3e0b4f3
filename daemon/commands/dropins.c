#include "commands/dropins.h"

#include <pwd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "bus/bus.h"
#include "db/postgresql/url.h"
#include "server/drivers.h"

typedef struct Unit {
        const char *name;
        bool reads_sources;
        bool writes_destinations;
        bool receives;
} Unit;

static const Unit units[] = {
        {.name = "hde-master.service"},
        {.name = "hde-metrics.service"},
        {.name = "hde-sendmaster@.service"},
        {.name = "hde-extract@.service", .reads_sources = true},
        {.name = "hde-capture@.service", .reads_sources = true},
        {.name = "hde-send@.service", .reads_sources = true, .writes_destinations = true},
        {.name = "hde-receive.service", .writes_destinations = true, .receives = true},
};

static bool path_is_below(const char *path, const char *folder) {
        const char *rest = startswith(path, folder);

        return rest && (*rest == 0 || *rest == '/');
}

/* The units can write to these folders without a drop-in. */
static bool is_own_folder(const char *path) {
        return streq(path, HDE_STATE_FOLDER) || streq(path, HDE_LOG_FOLDER);
}

static bool hidden_by_protect_home(const char *path) {
        return path_is_below(path, "/home") || path_is_below(path, "/root") || path_is_below(path, "/run/user");
}

static bool is_hidden_from_units(const char *path) {
        return hidden_by_protect_home(path) || path_is_below(path, "/tmp") || path_is_below(path, "/var/tmp");
}

static void put_escaped(Buffer *b, const char *text) {
        for (const char *p = text; *p; p++) {
                if (*p == '%')
                        buffer_putc(b, '%');
                else if (*p == '\\' || *p == '"')
                        buffer_putc(b, '\\');
                buffer_putc(b, *p);
        }
}

static bool fits_in_unit(const char *text) {
        for (const char *p = text; *p; p++)
                if ((uint8_t) *p < ' ' || *p == 0x7f)
                        return false;
        return utf8_is_valid(text, strlen(text));
}

static int put_one_path(Buffer *b, const char *path, bool writable, Error *error) {
        int r;

        if (!is_hidden_from_units(path) && !writable)
                return 0;
        if (!fits_in_unit(path)) {
                r = error_set(error, -EINVAL, MSG_CONFIG, "A unit file cannot name the path %s.", path);
                error_hint(error, "Choose one that is UTF-8 and has no control characters.");
                return r;
        }

        /* Nothing can be mounted below the folders that ProtectHome=yes hides. ProtectHome=tmpfs hides them too, but
         * allows mounts. */
        if (hidden_by_protect_home(path))
                buffer_puts(b, "ProtectHome=tmpfs\n");

        /* With the "-", a disk that is missing stops only the workers that need it. */
        buffer_printf(b, "%s=\"-",
                      !is_hidden_from_units(path) ? "ReadWritePaths"
                      : writable                  ? "BindPaths"
                                                  : "BindReadOnlyPaths");
        put_escaped(b, path);
        buffer_puts(b, "\"\n");
        return 0;
}

/* Rejects a path that contains a symbolic link not owned by root. Otherwise the user hde could make root create a
 * folder, or grant the units access, wherever the link points. */
static int check_links(const char *path, Error *error) {
        _cleanup_free_ char *part = xstrdup(path);
        struct stat st;

        for (; !streq(part, "/"); string_replace(&part, path_parent(part))) {
                if (lstat(part, &st) < 0 || !S_ISLNK(st.st_mode) || st.st_uid == 0)
                        continue;
                error_fill(error, -ELOOP, MSG_CONFIG, "%s is a symbolic link that does not belong to root.", part);
                error_hint(error, "Give the real path in the configuration, or run: chown -h root %s", part);
                return -ELOOP;
        }
        return 0;
}

/* A symbolic link may lead into a hidden folder, or out of one. */
static int put_path(Buffer *b, const char *path, bool writable, Error *error) {
        _cleanup_free_ char *real = realpath(path, NULL);
        int r = check_links(path, error);

        if (r >= 0 && real && !streq(real, path) && is_hidden_from_units(path) && !strstr(path, "/../"))
                r = put_one_path(b, path, writable, error);
        return r < 0 ? r : put_one_path(b, real ?: path, writable, error);
}

static void put_credential(Buffer *b, const char *name) {
        static const char *const roots[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib"};
        static const struct {
                const char *folder, *setting;
        } stores[] = {{"credstore", "LoadCredential"}, {"credstore.encrypted", "LoadCredentialEncrypted"}};

        /* systemd accepts only these characters in a credential's name. */
        for (const char *p = name; *p; p++)
                if (*p <= ' ' || *p > '~' || *p == ':')
                        return;

        FOREACH_ARRAY(store, stores, ELEMENTSOF(stores))
                FOREACH_ARRAY(root, roots, ELEMENTSOF(roots)) {
                        _cleanup_free_ char *path = xasprintf("%s/%s/%s", *root, store->folder, name);

                        if (access(path, F_OK) < 0)
                                continue;
                        buffer_printf(b, "%s=", store->setting);
                        put_escaped(b, name);
                        buffer_putc(b, '\n');
                        return;
                }
}

static int put_endpoint(Buffer *b, const Endpoint *endpoint, Error *error) {
        _cleanup_(strv_freep) char **paths = pg_url_paths(endpoint);

        STRV_FOREACH(path, paths) {
                /* Mounting /var/tmp for a socket replaces the unit's private /var/tmp, where comparisons keep temporary
                 * files, so it must be writable. */
                int r = put_path(b, *path, streq(*path, "/var/tmp") || streq(*path, "/var/tmp/"), error);

                if (r < 0)
                        return r;
        }

        put_credential(b, endpoint->credential);
        if (!endpoint->password_file)
                return 0;

        put_credential(b, strrchr(endpoint->password_file, '/') + 1);
        return put_path(b, endpoint->password_file, false, error);
}

static int put_tls(Buffer *b, const TlsConfig *tls, Error *error) {
        const char *paths[] = {tls->ca, tls->cert, tls->key};
        int r = 0;

        FOREACH_ARRAY(path, paths, ELEMENTSOF(paths))
                if (r >= 0 && *path)
                        r = put_path(b, *path, false, error);
        return r;
}

static int put_destination(Buffer *b, const DestinationConfig *destination, Error *error) {
        int r = put_endpoint(b, &destination->endpoint, error);

        FOREACH_ARRAY(option, destination->options, destination->n_options)
                if (r >= 0 && option->is_path)
                        r = put_path(b, option->value, false, error);
        return r < 0 ? r : put_tls(b, &destination->tls, error);
}

char *dropins_path(const char *unit) {
        return xasprintf("/etc/systemd/system/%s.d/50-hdectl.conf", unit);
}

static int write_dropin(const Config *config, const Unit *unit, char *const *folders, Error *error) {
        _cleanup_free_ char *path = dropins_path(unit->name), *folder = path_parent(path);
        _cleanup_(buffer_done) Buffer b = {};
        size_t empty_size;
        int r = 0;

        buffer_puts(&b, "# Written by hdectl init, reload and resize. Put your own settings in another file.\n"
                        "[Service]\n");
        empty_size = b.size;

        STRV_FOREACH(f, folders)
                if (r >= 0 && !is_own_folder(*f))
                        r = put_path(&b, *f, true, error);
        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (r >= 0 && unit->reads_sources)
                        r = put_endpoint(&b, &server->endpoint, error);
        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (r >= 0 && unit->writes_destinations && (destination->allow || !unit->receives))
                        r = put_destination(&b, destination, error);
        if (r >= 0 && unit->receives)
                r = put_tls(&b, &config->receive.tls, error);
        if (r < 0)
                return r;

        if (b.size == empty_size || (unit->receives && !config->receives))
                return file_remove(path, error);
        r = folder_create(folder, 0755, error);
        return r < 0 ? r : file_replace(path, b.data, b.size, 0644, error);
}

static int create_folders(char *const *folders, const struct passwd *user, Error *error) {
        /* Whatever root's umask is, the user hde must be able to enter the parent folders that are created. */
        mode_t mask = umask(022);
        int r = 0;

        STRV_FOREACH(folder, folders) {
                r = is_own_folder(*folder) ? 0 : check_links(*folder, error);
                if (r >= 0)
                        r = folder_create(*folder, 0750, error);
                if (r > 0 && lchown(*folder, user->pw_uid, user->pw_gid) < 0)
                        r = file_error(error, -errno, "change the owner of", *folder);
                if (r < 0)
                        break;
        }
        (void) umask(mask);
        return r;
}

static int reload_systemd(const Config *config, Error *error) {
        _cleanup_bus_ sd_bus *bus = NULL;
        int r;

        r = bus_connect(config, &bus, error);
        if (r < 0)
                return r;
        r = sd_bus_call_method(bus, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE, "Reload", NULL, NULL, NULL);
        return r < 0 ? bus_failure(error, r, "have systemd read the drop-ins") : 0;
}

int dropins_write(const Config *config, Error *error) {
        _cleanup_(strv_freep) char **folders = NULL, **outside = NULL;
        const struct passwd *user;
        int r;

        if (geteuid() != 0 || sd_booted() <= 0 || !bus_serves(config))
                return 0;
        user = getpwnam("hde");
        if (!user)
                return 0;

        strv_add(&folders, config->state_folder);
        strv_add(&folders, config->log_folder);
        outside = drivers_outside_folders(config);
        STRV_FOREACH(folder, outside)
                strv_add(&folders, *folder);

        r = create_folders(folders, user, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(unit, units, ELEMENTSOF(units)) {
                r = write_dropin(config, unit, folders, error);
                if (r < 0)
                        return r;
        }
        return reload_systemd(config, error);
}
