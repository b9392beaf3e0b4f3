#include "commands/first_config.h"

#include <ctype.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"
#include "config/config.h"
#include "config/url.h"
#include "sink/sink.h"
#include "source/source.h"
#include "state/master_status.h"

typedef struct Entry {
        char *name;
        char *url;
        char *password;
} Entry;

typedef struct ConfigDraft {
        const char *path;
        bool installed; /* PATH is the file that the systemd units use */
        Entry server, destination;
        Buffer old_text;
        const char *comments; /* the comments of the old text, which are kept */
        Config *earlier;      /* what an earlier call wrote, or NULL */
} ConfigDraft;

static void entry_done(Entry *e) {
        free(e->name);
        free(e->url);
        free(e->password);
}

static void draft_done(ConfigDraft *d) {
        entry_done(&d->server);
        entry_done(&d->destination);
        buffer_done(&d->old_text);
        config_free(d->earlier);
}

static void put_entry(Buffer *b, const char *list, const char *name, const char *url, bool has_password,
                      const char *more) {
        buffer_printf(b, "%s = (\n  { name = \"%s\"; url = \"", list, name);
        for (const char *p = url; *p; p++) {
                if (*p == '"' || *p == '\\')
                        buffer_putc(b, '\\');
                buffer_putc(b, *p);
        }
        buffer_puts(b, "\";");
        if (has_password)
                buffer_printf(b, " passwordfile = \"%s.pw\";", name);
        buffer_printf(b, "%s }\n);\n", more);
}

static bool is_database(const char *url) {
        _cleanup_free_ char *scheme = ascii_lower_all(xstrndup(url, strcspn(url, ":")));
        const SinkOps *sink = sink_find(&(Endpoint){.scheme = streq(scheme, "postgres") ? "postgresql" : scheme}, NULL);

        return sink && (sink->features & SINK_TABLES);
}

static char *render_config(const ConfigDraft *d, const Entry *server, const Entry *destination) {
        Buffer b = {};

        buffer_puts(&b, "## Written by hdectl init. hde.conf(5) describes every setting.\n");
        if (!d->installed)
                buffer_puts(&b, "statedir = \"state\";\n");
        put_entry(&b, "servers", server->name, server->url, server->password, "");
        put_entry(&b, "destinations", destination->name, destination->url, destination->password,
                  is_database(destination->url) ? " schema = \"mirror\";" : "");
        buffer_puts(&b, "tables = ( \"public.*\" );\nschemachange = \"follow\";\n\n");
        return buffer_take_string(&b);
}

static int parse_config_text(const ConfigDraft *d, const char *text, Config **ret, Error *error) {
        _cleanup_(error_list_done) ErrorList problems = {};
        int r = config_parse(d->path, text, strlen(text), ret, &problems);

        if (r < 0 && error)
                error_move(error, &problems.errors[0]);
        return r;
}

static int parse_entries(const ConfigDraft *d, const Entry *server, const Entry *destination, Config **ret,
                         Error *error) {
        _cleanup_free_ char *text = render_config(d, server, destination);

        return parse_config_text(d, text, ret, error);
}

static int check_form(const char *option, const char *url, Error *error) {
        bool good = isalpha((uint8_t) url[0]) && url[strspn(url, "abcdefghijklmnopqrstuvwxyz"
                                                                 "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == ':';

        for (const char *p = url; *p; p++)
                good = good && (uint8_t) *p >= ' ';
        if (good && utf8_is_valid(url, strlen(url)))
                return 0;

        error_fill(error, -EINVAL, MSG_USAGE, "%s takes a URL.", option);
        error_hint(error, "Write postgresql://USER@HOST/DATABASE. --to also takes others, such as sqlite:PATH.");
        return -EINVAL;
}

/* Checks the URLs with their passwords still in them, since only the driver can tell whether a password runs over into
 * the rest of a URL. */
static int check_urls(const ConfigDraft *d, const char *from, const char *to, Error *error) {
        _cleanup_(config_freep) Config *config = NULL;
        _cleanup_(error_list_done) ErrorList problems = {};
        const SourceOps *source;
        const SinkOps *sink;
        Endpoint *e;
        int r;

        r = check_form("--from", from, error);
        if (r >= 0)
                r = check_form("--to", to, error);
        if (r >= 0)
                r = parse_entries(d, &(Entry){"source", (char *) from}, &(Entry){"replica", (char *) to}, &config,
                                  error);
        if (r < 0)
                return r;

        e = &config->servers[0].endpoint;
        string_replace(&e->location, xstrdup("--from"));
        source = source_find(e, error);
        if (!source || source->check_url(e, error) < 0)
                return -EINVAL;

        e = &config->destinations[0].endpoint;
        string_replace(&e->location, xstrdup("--to"));
        sink = sink_find(e, error);
        if (!sink)
                return -EINVAL;

        sink->check_config(&config->destinations[0], &problems);
        if (problems.n_errors == 0)
                return 0;
        error_move(error, &problems.errors[0]);
        return -EINVAL;
}

/* The server is named after its database, if that is a valid name. */
static void name_entries(ConfigDraft *d) {
        _cleanup_free_ char *path = xasprintf("%.*s", (int) strcspn(d->server.url, "?"), d->server.url);
        const char *slashes = strstr(path, "://"), *slash = slashes ? strchr(slashes + 3, '/') : NULL;
        _cleanup_(config_freep) Config *config = NULL;

        d->destination.name = xstrdup("replica");
        d->server.name = xstrdup(slash ? slash + 1 : "");
        if (strpbrk(d->server.name, "\"\\") || strcasecmp(d->server.name, d->destination.name) == 0 ||
            parse_entries(d, &d->server, &d->destination, &config, NULL) < 0)
                string_replace(&d->server.name, xstrdup("source"));
}

static bool only_comments(const char *text) {
        for (; *(text += strspn(text, " \t\r\n")); text += strcspn(text, "\n"))
                if (*text != '#' && !startswith(text, "//"))
                        return false;
        return true;
}

static Entry entry_of(const Endpoint *e) {
        return (Entry){e->name, e->url, e->password_file};
}

/* If TEXT begins with settings that an earlier call wrote, unedited and never initialised, returns the text after them.
 * Otherwise returns NULL. */
static const char *after_earlier(ConfigDraft *d, const char *text) {
        _cleanup_free_ char *master_path = NULL, *written = NULL;
        Entry server, destination;

        if (parse_config_text(d, text, &d->earlier, NULL) < 0 || d->earlier->n_servers != 1 ||
            d->earlier->n_destinations != 1)
                return NULL;

        master_path = master_status_path(d->earlier);
        if (access(master_path, F_OK) >= 0 || errno != ENOENT)
                return NULL;

        server = entry_of(&d->earlier->servers[0].endpoint);
        destination = entry_of(&d->earlier->destinations[0].endpoint);
        written = render_config(d, &server, &destination);
        return startswith(text, written);
}

static int read_old(ConfigDraft *d, Error *error) {
        int r = file_read_all(d->path, CONFIG_BYTES_MAX, &d->old_text);
        const char *text = buffer_string(&d->old_text);

        if (r < 0 && r != -ENOENT)
                return file_error(error, r, "read", d->path);

        d->comments = only_comments(text) ? text : after_earlier(d, text);
        if (d->comments && only_comments(d->comments) && strlen(text) == d->old_text.size)
                return 0;

        error_fill(error, -EEXIST, MSG_CONFIG_EXISTS, "%s already holds a configuration.", d->path);
        error_hint(error, "Edit that, and run hdectl init without --from and --to.");
        return -EEXIST;
}

static char *password_path(const ConfigDraft *d, const Entry *e) {
        _cleanup_free_ char *folder = path_parent(d->path), *name = xasprintf("%s.pw", e->name);

        return path_resolve(folder, name);
}

static bool is_earlier_password(const ConfigDraft *d, const char *path) {
        return d->earlier && (streq_ptr(d->earlier->servers[0].endpoint.password_file, path) ||
                              streq_ptr(d->earlier->destinations[0].endpoint.password_file, path));
}

static int check_password_path(const ConfigDraft *d, const Entry *e, Error *error) {
        _cleanup_free_ char *path = password_path(d, e);

        if (!e->password || access(path, F_OK) < 0 || is_earlier_password(d, path))
                return 0;
        error_fill(error, -EEXIST, MSG_CONFIG_EXISTS, "%s, where the password of %s would go, exists already.", path,
                   e->name);
        error_hint(error, "Move it away.");
        return -EEXIST;
}

static int write_file(const ConfigDraft *d, const char *path, const char *text, bool secret, Error *error) {
        const struct group *group = secret && d->installed ? getgrnam("hde") : NULL;
        int r = file_replace(path, text, strlen(text), secret ? 0600 : 0644, error);

        if (r >= 0 && group && (lchown(path, (uid_t) -1, group->gr_gid) < 0 || chmod(path, 0640) < 0))
                return file_error(error, -errno, "let the group hde read", path);
        return r;
}

static int write_password(const ConfigDraft *d, const Entry *e, Error *error) {
        _cleanup_free_ char *path = password_path(d, e), *line = xasprintf("%s\n", e->password ?: "");

        return e->password ? write_file(d, path, line, true, error) : 0;
}

static int remove_password(const Endpoint *e, Error *error) {
        return e->password_file ? file_remove(e->password_file, error) : 0;
}

/* Writes the configuration before the passwords, so that no password file exists without a configuration that names
 * it. */
static int write_files(const ConfigDraft *d, Error *error) {
        _cleanup_free_ char *folder = path_parent(d->path), *settings = render_config(d, &d->server, &d->destination);
        _cleanup_free_ char *text = xasprintf("%s%s", settings, d->comments);
        mode_t mask = umask(022);
        int r = folder_create(folder, 0755, error);

        (void) umask(mask);
        if (r >= 0 && d->earlier)
                r = remove_password(&d->earlier->servers[0].endpoint, error);
        if (r >= 0 && d->earlier)
                r = remove_password(&d->earlier->destinations[0].endpoint, error);
        if (r >= 0)
                r = write_file(d, d->path, text,
                               url_may_hold_secret(d->server.url) || url_may_hold_secret(d->destination.url), error);
        if (r >= 0)
                r = write_password(d, &d->server, error);
        if (r >= 0)
                r = write_password(d, &d->destination, error);
        if (r == -EACCES)
                error_hint(error, "Run this as root, or name a file of your own with --config.");
        return r;
}

int first_config_preview(const char *path, const char *from, Config **ret, Error *error) {
        _cleanup_(draft_done) ConfigDraft d = {path, streq(path, HDE_CONFIG_PATH)};
        _cleanup_free_ char *password = NULL;
        int r;

        /* Nothing at the source depends on the destination. */
        d.destination.url = xstrdup("jsonl:unused");
        r = check_urls(&d, from, d.destination.url, error);
        if (r < 0)
                return r;

        d.server.url = url_take_password(from, &password);
        name_entries(&d);
        string_replace(&d.server.url, xstrdup(from));
        return parse_entries(&d, &d.server, &d.destination, ret, error);
}

int first_config_write(const char *path, const char *from, const char *to, Error *error) {
        _cleanup_(draft_done) ConfigDraft d = {path, streq(path, HDE_CONFIG_PATH)};
        int r;

        r = check_urls(&d, from, to, error);
        if (r >= 0)
                r = file_check_replaceable(path, error);
        if (r < 0)
                return r;

        d.server.url = url_take_password(from, &d.server.password);
        d.destination.url = url_take_password(to, &d.destination.password);
        name_entries(&d);

        r = read_old(&d, error);
        if (r >= 0)
                r = check_password_path(&d, &d.server, error);
        if (r >= 0)
                r = check_password_path(&d, &d.destination, error);
        return r < 0 ? r : write_files(&d, error);
}
