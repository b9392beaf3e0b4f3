#include "wire/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "base/watchdog.h"

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static void set_option(int fd, int level, int name, int value) {
        (void) setsockopt(fd, level, name, &value, sizeof value);
}

/* Returns NULL, or the reason why the name could not be resolved. */
static const char *resolve(const Address *address, struct addrinfo **ret) {
        const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
        char port[16];
        LONG_CALL();
        int r;

        (void) snprintf(port, sizeof port, "%u", address->port);
        r = getaddrinfo(address->host, port, &hints, ret);
        return r == 0 ? NULL : r == EAI_SYSTEM ? strerror(errno) : gai_strerror(r);
}

static int connect_to(const struct addrinfo *a, uint64_t patience_usec) {
        _cleanup_close_ int fd = socket(a->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        int failure = 0, r;

        if (fd < 0 || (connect(fd, a->ai_addr, a->ai_addrlen) < 0 && errno != EINPROGRESS))
                return -errno;

        r = wait_fd(fd, POLLOUT, now_usec() + patience_usec);
        if (r <= 0)
                return r < 0 ? r : -ETIMEDOUT;
        if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0)
                return -errno;
        if (failure != 0)
                return -failure;

        set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
        return TAKE_FD(fd);
}

int socket_connect(const Address *address, uint64_t patience_usec, const char **ret_reason) {
        _cleanup_(freeaddrinfop) struct addrinfo *found = NULL;

        *ret_reason = resolve(address, &found);
        for (const struct addrinfo *a = found; a; a = a->ai_next) {
                int r = connect_to(a, patience_usec);

                if (r >= 0 || r == -ECANCELED)
                        return r;
                *ret_reason = strerror(-r);
        }
        return -ENOTCONN;
}

static int listen_on(const struct addrinfo *a) {
        _cleanup_close_ int fd = socket(a->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        if (fd < 0)
                return -errno;
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
        if (a->ai_family == AF_INET6)
                set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false);
        return bind(fd, a->ai_addr, a->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ? -errno : TAKE_FD(fd);
}

int socket_listen(const Address *address, Error *error) {
        _cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
        _cleanup_free_ char *name = address_format(address);
        const char *reason = resolve(address, &found);

        for (const struct addrinfo *a = found; a; a = a->ai_next) {
                int r = listen_on(a);

                if (r >= 0)
                        return r;
                reason = strerror(-r);
        }

        error_fill(error, 0, MSG_LISTEN, "Cannot listen on %s: %s.", name, reason);
        error_hint(error, "Set listen to an address of this machine, and a port that hde-receive.socket or another "
                          "program does not have.");
        return -EADDRNOTAVAIL;
}

static Address address_of(const struct sockaddr_storage *storage, socklen_t size) {
        Address a = {};
        char port[16];

        if (getnameinfo((const struct sockaddr *) storage, size, a.host, sizeof a.host, port, sizeof port,
                        NI_NUMERICHOST | NI_NUMERICSERV) != 0)
                return (Address){.host = "unknown"};

        const char *ipv4 = strchr(a.host, '.') ? startswith(a.host, "::ffff:") : NULL;
        if (ipv4)
                memmove(a.host, ipv4, strlen(ipv4) + 1);
        a.port = (unsigned) strtoul(port, NULL, 10);
        return a;
}

int socket_accept(int listener, Address *ret_peer) {
        struct sockaddr_storage storage = {};
        socklen_t size = sizeof storage;
        int fd = accept4(listener, (struct sockaddr *) &storage, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0)
                return -errno;
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
        *ret_peer = address_of(&storage, size);
        return fd;
}

Address socket_own_address(int fd) {
        struct sockaddr_storage storage = {};
        socklen_t size = sizeof storage;

        (void) getsockname(fd, (struct sockaddr *) &storage, &size);
        return address_of(&storage, size);
}
