#include "state/stop_marker.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

static char *worker_path(const ServerConfig *server, const char *destination) {
        return destination ? xasprintf("%s/stopped.%s", server->folder, destination)
                           : xasprintf("%s/stopped", server->folder);
}

static char *node_path(const Config *config, const NodeConfig *node) {
        return xasprintf("%s/%s.stopped", config->state_folder, node->name);
}

static int write_marker(const char *path, bool stopped, Error *error) {
        _cleanup_close_ int fd = -EBADF;

        if (!stopped)
                return unlink(path) < 0 && errno != ENOENT ? file_error(error, -errno, "remove", path) : 0;

        fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
        return fd < 0 ? file_error(error, -errno, "create", path) : 0;
}

bool stop_marker_is_set(const ServerConfig *server, const char *destination) {
        _cleanup_free_ char *path = worker_path(server, destination);

        return access(path, F_OK) >= 0;
}

int stop_marker_set(const ServerConfig *server, const char *destination, bool stopped, Error *error) {
        _cleanup_free_ char *path = worker_path(server, destination);

        return write_marker(path, stopped, error);
}

int stop_marker_sync(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *path = worker_path(server, NULL);

        return file_sync_parent(path, error);
}

bool stop_marker_node_is_set(const Config *config, const NodeConfig *node) {
        _cleanup_free_ char *path = node_path(config, node);

        return access(path, F_OK) >= 0;
}

int stop_marker_set_node(const Config *config, const NodeConfig *node, bool stopped, Error *error) {
        _cleanup_free_ char *path = node_path(config, node);
        int r = write_marker(path, stopped, error);

        return r < 0 ? r : file_sync_parent(path, error);
}
