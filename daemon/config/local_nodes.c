/* Decides which nodes are on this machine. No name server is queried, so this works early at boot and never hangs. */

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <strings.h>
#include <sys/utsname.h>

#include "config/config.h"

/* The host in [USER@]HOST[:PORT]; an IPv6 address that has a port stands in brackets. */
static char *host_part(const char *text) {
        const char *at = strrchr(text, '@'), *host = at ? at + 1 : text;

        if (*host == '[')
                return xstrndup(host + 1, strcspn(host + 1, "]"));
        if (strchr(host, ':') == strrchr(host, ':'))
                return xstrndup(host, strcspn(host, ":"));
        return xstrdup(host);
}

static bool has_address(int family, const void *address) {
        struct ifaddrs *list;
        bool found = false;

        if (getifaddrs(&list) < 0)
                return false;
        for (const struct ifaddrs *i = list; i && !found; i = i->ifa_next) {
                if (!i->ifa_addr || i->ifa_addr->sa_family != family)
                        continue;
                if (family == AF_INET)
                        found = memcmp(&((struct sockaddr_in *) i->ifa_addr)->sin_addr, address,
                                       sizeof(struct in_addr)) == 0;
                else
                        found = memcmp(&((struct sockaddr_in6 *) i->ifa_addr)->sin6_addr, address,
                                       sizeof(struct in6_addr)) == 0;
        }
        freeifaddrs(list);
        return found;
}

/* A name without a domain equals that name in any domain. */
static bool host_names_equal(const char *a, const char *b) {
        size_t size = strcspn(a, ".");

        if (strchr(a, '.') && strchr(b, '.'))
                return strcasecmp(a, b) == 0;
        return size == strcspn(b, ".") && strncasecmp(a, b, size) == 0;
}

static bool names_this_machine(const char *text) {
        _cleanup_free_ char *host = host_part(text);
        struct in6_addr address;
        struct utsname system;

        if (inet_pton(AF_INET, host, &address) > 0)
                return has_address(AF_INET, &address);
        if (inet_pton(AF_INET6, host, &address) > 0)
                return has_address(AF_INET6, &address);
        return strcasecmp(host, "localhost") == 0 || (uname(&system) >= 0 && host_names_equal(host, system.nodename));
}

bool config_node_is_local(const Config *c, const NodeConfig *node) {
        if (node->host)
                return names_this_machine(node->host);

        FOREACH_ARRAY(other, c->nodes, c->n_nodes)
                if (other->host && names_this_machine(other->host))
                        return false;
        return true;
}
