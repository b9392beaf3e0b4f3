#include "config/address.h"

#include <arpa/inet.h>

#include "base/strv.h"
#include "change/identifier.h"

static bool is_host_name(const char *host) {
        for (const char *p = host; *p; p++)
                if (!ascii_is_letter(*p) && !ascii_is_digit(*p) && !strchr(".-_", *p))
                        return false;
        return host[0] && host[0] != '.';
}

bool address_parse(const char *text, size_t size, Address *ret) {
        _cleanup_free_ char *copy = xstrndup(text, size);
        bool bracketed = copy[0] == '[';
        const char *host = copy + bracketed, *end = strchrnul(host, bracketed ? ']' : ':');
        Address a = {.port = RECEIVER_PORT};
        struct in6_addr ipv6;

        if ((bracketed && !*end) || (size_t) (end - host) >= sizeof a.host)
                return false;
        memcpy(a.host, host, (size_t) (end - host));
        if (bracketed ? inet_pton(AF_INET6, a.host, &ipv6) != 1 : !is_host_name(a.host))
                return false;

        end += bracketed;
        if (*end) {
                size_t n_digits = strspn(end + 1, "0123456789");

                if (*end != ':' || n_digits < 1 || n_digits > 5 || end[1 + n_digits])
                        return false;
                a.port = (unsigned) strtoul(end + 1, NULL, 10);
        }
        if (a.port > UINT16_MAX)
                return false;

        *ret = a;
        return true;
}

char *address_format(const Address *a) {
        return xasprintf(strchr(a->host, ':') ? "[%s]:%u" : "%s:%u", a->host, a->port);
}
