#include "base/strv.h"
#include "base/text.h"
#include "config/config.h"

static void hint_known_names(const Config *c, Error *error) {
        _cleanup_(buffer_done) Buffer b = {};

        FOREACH_ARRAY(node, c->nodes, c->n_nodes)
                buffer_printf(&b, "%s%s", node == c->nodes ? "Nodes: " : ", ", node->name);
        FOREACH_ARRAY(server, c->servers, c->n_servers)
                buffer_printf(&b, "%s%s", server == c->servers ? ". Servers: " : ", ", server->name);
        error_hint(error, "Give NODE, SERVER or SERVER:DEST. %s.", buffer_string(&b));
}

int target_parse(const Config *c, const char *text, Target *ret, Error *error) {
        _cleanup_(buffer_done) Buffer shown = {};
        _cleanup_free_ char *name = NULL;
        const char *colon;
        Target t = {};

        if (isempty(text)) {
                *ret = t;
                return 0;
        }

        colon = strchr(text, ':');
        name = xstrndup(text, strcspn(text, ":"));
        t.server = config_server(c, name);
        t.node = t.server ? t.server->node : colon ? NULL : config_node(c, name);
        if (!t.node) {
                text_put_printable(&shown, name, strlen(name));
                error_fill(error, -ENOENT, MSG_USAGE, "%s has no %s named \"%s\".", c->path,
                           colon ? "server" : "node or server", buffer_string(&shown));
                if (!colon && config_destination(c, name))
                        error_hint(error, "That is a destination. Give it with its server, as in %s:%s.",
                                   c->servers[0].name, name);
                else
                        hint_known_names(c, error);
                return -ENOENT;
        }

        if (colon && !name_is_valid(colon + 1)) {
                text_put_printable(&shown, colon + 1, strlen(colon + 1));
                error_fill(error, -EINVAL, MSG_USAGE, "\"%s\" is not the name of a destination.",
                           buffer_string(&shown));
                hint_known_names(c, error);
                return -EINVAL;
        }
        if (colon)
                memcpy(t.destination, colon + 1, strlen(colon + 1));

        *ret = t;
        return 0;
}

bool target_covers_server(const Target *t, const ServerConfig *server) {
        return t->server ? t->server == server : !t->node || t->node == server->node;
}

bool target_covers_destination(const Target *t, const char *destination) {
        return !t->destination[0] || streq(t->destination, destination);
}
