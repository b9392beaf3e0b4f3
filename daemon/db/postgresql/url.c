#include "db/postgresql/url.h"

#include "base/strv.h"

const char *pg_option(const PQconninfoOption *options, const char *keyword) {
        for (; options->keyword; options++)
                if (streq(options->keyword, keyword) && options->val)
                        return options->val;
        return "";
}

/* Returns whether a password has ended up in another option, as happens after a & or ; in the wrong place. */
static bool has_stray_password(const PQconninfoOption *options) {
        for (const PQconninfoOption *o = options; o->keyword; o++)
                if (o->val && o->dispchar[0] != '*' && (strcasestr(o->val, "password=") || strcasestr(o->val, "pwd=")))
                        return true;
        return false;
}

int pg_check_url(const Endpoint *endpoint, Error *error) {
        const char *rest = startswith(endpoint->url, "postgresql://");
        PQconninfoOption *options = rest ? PQconninfoParse(endpoint->url, NULL) : NULL;
        bool good = options;

        /* A password with a bare @ or / spills into host, port or database, and from there into libpq's messages. */
        if (good) {
                const char *host = pg_option(options, "host"), *port = pg_option(options, "port");
                size_t authority = strcspn(rest, "/?");

                good = !(host[0] && strchr(host + 1, '@')) && port[strspn(port, "0123456789,")] == 0 &&
                       !memchr(rest + authority, '@', strcspn(rest + authority, "?")) && !has_stray_password(options);
                PQconninfoFree(options);
        }
        if (good)
                return 0;

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: the url of %s is malformed or has an unknown parameter.",
                   endpoint->location, endpoint->name);
        error_hint(error, "Write postgresql://USER@HOST:PORT/DATABASE. Put a password in passwordfile, or write its "
                          "@ / ? and %% as %%40 %%2F %%3F and %%25.");
        return -EINVAL;
}

static size_t count_items(const char *list) {
        size_t n = list[0] != 0;

        for (; *list; list++)
                n += *list == ',';
        return n;
}

char *pg_list_item(const char *list, size_t index) {
        for (; index > 0 && strchr(list, ','); index--)
                list = strchr(list, ',') + 1;
        return xstrndup(list, strcspn(list, ","));
}

/* Lists that do not match are left whole, for libpq to refuse. */
static size_t count_hosts(const PQconninfoOption *options) {
        size_t n_names = count_items(pg_option(options, "host")), n_ports = count_items(pg_option(options, "port"));
        size_t n_addresses = count_items(pg_option(options, "hostaddr")), n = MAX(n_names, n_addresses);

        if (n == 0 || (n_names > 0 && n_addresses > 0 && n_names != n_addresses) || (n_ports > 1 && n_ports != n))
                return 1;
        return n;
}

size_t pg_count_hosts(const Endpoint *endpoint) {
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = PQconninfoParse(endpoint->url, NULL);

        return options ? count_hosts(options) : 1;
}

char *pg_host_name(const Endpoint *endpoint, size_t index) {
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = PQconninfoParse(endpoint->url, NULL);

        if (!options)
                out_of_memory();

        _cleanup_free_ char *name = pg_list_item(pg_option(options, "host"), index),
                            *address = pg_list_item(pg_option(options, "hostaddr"), index),
                            *port = pg_list_item(pg_option(options, "port"), index);
        return xasprintf("%s%s%s", name[0] ? name : address, port[0] ? ":" : "", port);
}

char **pg_url_paths(const Endpoint *endpoint) {
        static const char *const files[] = {"passfile", "sslcert", "sslcrl", "sslcrldir", "sslkey", "sslrootcert"};
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = NULL;
        char **paths = NULL;

        if (startswith(endpoint->url, "postgresql://"))
                options = PQconninfoParse(endpoint->url, NULL);
        if (!options)
                return NULL;

        FOREACH_ARRAY(keyword, files, ELEMENTSOF(files))
                if (pg_option(options, *keyword)[0] == '/')
                        strv_add(&paths, pg_option(options, *keyword));

        /* The socket itself would not do: the server makes a new one at each start. */
        for (size_t i = 0; i < count_hosts(options); i++) {
                _cleanup_free_ char *host = pg_list_item(pg_option(options, "host"), i);

                if (host[0] == '/')
                        strv_add(&paths, host);
        }
        return paths;
}
