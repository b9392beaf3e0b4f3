#include "roles/pooled_link.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "state/liveness.h"

#define SOCKET_NAME "sendmaster.socket"

int pooled_claim(const ServerConfig *server, unsigned number, Error *error) {
        _cleanup_free_ char *path = liveness_send_master_path(server);
        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
        int r;

        if (fd < 0 && errno == ENOENT) {
                error_fill(error, -ENOENT, MSG_NOT_INITIALISED, "Server %s is not initialised: there is no %s.",
                           server->name, server->folder);
                error_hint(error, "Run hdectl init.");
                return -ENOENT;
        }
        if (fd < 0)
                return file_error(error, -errno, "open", path);

        r = file_lock(fd, number);
        if (r != -EBUSY)
                return r < 0 ? file_error(error, r, "lock", path) : TAKE_FD(fd);

        error_fill(error, r, MSG_ALREADY_RUNNING, "This %s is already running: another process holds its lock in %s.",
                   number == SEND_MASTER_NUMBER ? "send master" : "pooled sender", path);
        error_hint(error, "Stop that process first.");
        return r;
}

/* A socket address holds at most 107 bytes, so a longer path is reached through a descriptor of its folder. */
static int open_socket(const char *folder, const char *path, bool listening) {
        _cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), folder_fd = -EBADF;
        struct sockaddr_un address = {.sun_family = AF_UNIX};

        if (fd < 0)
                return -errno;

        if (strlen(path) < sizeof address.sun_path)
                memcpy(address.sun_path, path, strlen(path));
        else {
                folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
                if (folder_fd < 0)
                        return -errno;
                (void) snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder_fd);
        }

        if (!listening)
                return connect(fd, (struct sockaddr *) &address, sizeof address) < 0 ? -errno : TAKE_FD(fd);

        if ((unlink(path) < 0 && errno != ENOENT) || bind(fd, (struct sockaddr *) &address, sizeof address) < 0 ||
            chmod(path, 0600) < 0 || listen(fd, POOLED_SENDERS_MAX) < 0)
                return -errno;
        return TAKE_FD(fd);
}

int pooled_listen(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, SOCKET_NAME);
        int fd = open_socket(server->folder, path, true);

        return fd < 0 ? file_error(error, fd, "listen on", path) : fd;
}

int pooled_connect(const ServerConfig *server, unsigned number, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, SOCKET_NAME);
        _cleanup_close_ int fd = open_socket(server->folder, path, false);
        uint32_t greeting = number;

        if (fd == -ENOENT || fd == -ECONNREFUSED || fd == -EAGAIN)
                return -ENOTCONN;
        if (fd < 0)
                return file_error(error, fd, "connect to", path);
        return pooled_send(fd, &greeting, sizeof greeting) < 0 ? -ENOTCONN : TAKE_FD(fd);
}

int pooled_send(int fd, const void *data, size_t size) {
        return send(fd, data, size, MSG_NOSIGNAL) < 0 ? -ENOTCONN : 0;
}

static int receive_packet(int fd, void *ret, size_t size) {
        ssize_t n = recv(fd, ret, size, MSG_TRUNC | MSG_DONTWAIT);

        if (n < 0 && (errno == EAGAIN || errno == EINTR))
                return 0;
        if (n <= 0)
                return n < 0 && errno == ECONNRESET ? -ECONNRESET : -ENOTCONN;
        return (size_t) n == size ? 1 : -EPROTO;
}

int pooled_receive_greeting(int fd, unsigned *ret_number) {
        uint32_t number = 0;
        int r = receive_packet(fd, &number, sizeof number);

        if (r <= 0)
                return r;
        if (number < 1 || number > POOLED_SENDERS_MAX)
                return -EPROTO;
        *ret_number = number;
        return 1;
}

int pooled_receive_task(int fd, Task *ret) {
        int r = receive_packet(fd, ret, sizeof *ret);

        return r > 0 && (ret->version != TASK_VERSION || ret->destination[NAME_LENGTH_MAX]) ? -EPROTO : r;
}

int pooled_receive_report(int fd, TaskReport *ret) {
        int r = receive_packet(fd, ret, sizeof *ret);

        return r > 0 && (ret->outcome > TASK_MISSED || ret->code >= N_MESSAGES) ? -EPROTO : r;
}
