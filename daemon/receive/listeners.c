#include "receive/listeners.h"

#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include "base/buffer.h"
#include "base/file.h"
#include "wire/socket.h"

static int adopt_checkpoint(int n_fds, Listeners *ret, Error *error) {
        Listeners l = {};

        for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n_fds; fd++) {
                if (n_fds > LISTENERS_MAX || sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) <= 0 ||
                    fcntl(fd, F_SETFL, O_NONBLOCK) < 0) {
                        error_fill(error, -EINVAL, MSG_LISTEN,
                                   "The receiver cannot use the sockets that it was given.");
                        error_hint(error, "Give hde-receive.socket at most %d ListenStream= and no Accept=.",
                                   LISTENERS_MAX);
                        return -EINVAL;
                }
                l.fds[l.n_fds++] = fd;
        }
        *ret = l;
        return 0;
}

int listeners_open(const Config *config, Listeners *ret, Error *error) {
        int n_fds = sd_listen_fds(true), fd;

        if (n_fds > 0)
                return adopt_checkpoint(n_fds, ret, error);

        if (!config->receive.listen.host[0]) {
                error_fill(error, -EINVAL, MSG_CONFIG, "%s: receive has no setting listen.", config->path);
                error_hint(error, "Add it, as in listen = \"[::]:7450\"; or start hde-receive.socket instead.");
                return -EINVAL;
        }

        fd = socket_listen(&config->receive.listen, error);
        if (fd < 0)
                return fd;
        *ret = (Listeners){{fd}, 1};
        return 0;
}

void listeners_done(Listeners *l) {
        FOREACH_ARRAY(fd, l->fds, l->n_fds)
                closep(fd);
        l->n_fds = 0;
}

char *listeners_describe(const Listeners *l) {
        Buffer places = {};

        FOREACH_ARRAY(fd, l->fds, l->n_fds) {
                Address address = socket_own_address(*fd);
                _cleanup_free_ char *place = address_format(&address);

                buffer_printf(&places, "%s%s", places.size > 0 ? " and " : "", place);
        }
        return buffer_take_string(&places);
}
