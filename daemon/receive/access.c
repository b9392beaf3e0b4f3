#include "receive/access.h"

#include <fnmatch.h>

#include "base/strv.h"
#include "server/drivers.h"
#include "source/source.h"

/* Stands for any server's name. No url can contain this character. */
#define ANY_SERVER "\001"

static char *path_for(const Config *config, const DestinationConfig *destination, const char *server) {
        return drivers_canonical_path(config, &(ServerConfig){.name = (char *) server, .folder = ""}, destination);
}

static bool may_be_at(const Config *config, const DestinationConfig *destination, const char *path) {
        _cleanup_free_ char *own = path_for(config, destination, ANY_SERVER);
        _cleanup_(buffer_done) Buffer pattern = {};

        for (const char *p = own; p && *p; p++) {
                if (strchr("*?[\\", *p))
                        buffer_putc(&pattern, '\\');
                buffer_putc(&pattern, *p == ANY_SERVER[0] ? '*' : *p);
        }
        return own && fnmatch(buffer_string(&pattern), path, FNM_PATHNAME) == 0;
}

/* The sender chooses the server's name. That name cannot lead out of a folder, but it could form the path of another
 * destination's file. */
static bool spells_a_foreign_path(const Config *config, const DestinationConfig *target, const char *name,
                                  const char *server) {
        _cleanup_free_ char *path = strstr(target->endpoint.url, "{server}") ? path_for(config, target, server) : NULL;

        FOREACH_ARRAY(other, config->destinations, config->n_destinations)
                if (path && !strv_contains(other->allow, name) && may_be_at(config, other, path))
                        return true;
        return false;
}

const DestinationConfig *access_find(const Config *config, const char *name, const Hello *hello, Error *error) {
        const DestinationConfig *target = config_destination(config, hello->target);

        if (!name) {
                error_fill(error, 0, MSG_DESTINATION_UNREACHABLE,
                           "The sender's certificate does not have one common name.");
                error_hint(error, "Make one whose subject has a single CN, and put that in allow.");
                return NULL;
        }

        if (!target || !strv_contains(target->allow, name)) {
                error_fill(error, 0, MSG_DESTINATION_UNREACHABLE, "No destination %s allows the certificate of %.64s.",
                           hello->target, name);
                error_hint(error, "Check the end of the sender's url. Or add that name to allow at the receiver, and "
                                  "run hdectl reload there.");
                return NULL;
        }

        if (spells_a_foreign_path(config, target, name, hello->server)) {
                error_fill(error, 0, MSG_DESTINATION_UNREACHABLE,
                           "For server %s, the path of destination %s may be that of one which does not allow %.64s.",
                           hello->server, target->name, name);
                error_hint(error, "At the receiver, give each url that has {server} in it a folder of its own.");
                return NULL;
        }

        if (!source_find(&(Endpoint){.scheme = hello->source_scheme, .location = ""}, NULL)) {
                error_fill(error, 0, MSG_DESTINATION_UNREACHABLE, "This release knows no source of the kind \"%s\".",
                           hello->source_scheme);
                error_hint(error, "Upgrade hde at the receiver.");
                return NULL;
        }
        return target;
}
