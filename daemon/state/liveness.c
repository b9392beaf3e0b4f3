#include "state/liveness.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "log/message.h"
#include "state/master_status.h"

enum {
        LOCK_ALIVE,
        LOCK_READY,
};

#define ERROR_BYTES_MAX (64 * KIB)

bool liveness_node_is_here(const Config *config, const NodeConfig *node) {
        _cleanup_(master_status_done) MasterStatus status = {};

        if (master_status_load(config, &status, NULL) < 0)
                return config_node_is_local(config, node);
        if (strv_contains(status.nodes, node->name))
                return true;

        /* If init recorded a node that the configuration does not consider local, the hosts in the configuration cannot
         * be trusted to identify this machine. */
        STRV_FOREACH(name, status.nodes) {
                const NodeConfig *initialised = config_node(config, *name);

                if (initialised && !config_node_is_local(config, initialised))
                        return false;
        }
        return config_node_is_local(config, node);
}

static char *node_path(const Config *config, const NodeConfig *node) {
        return xasprintf("%s/%s.lock", config->state_folder, node->name);
}

int liveness_node_claim(const Config *config, const NodeConfig *node, Error *error) {
        _cleanup_free_ char *path = node_path(config, node);
        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
        int r;

        if (fd < 0) {
                r = file_error(error, -errno, "open", path);
                if (r == -ENOENT) {
                        error_fill(error, r, MSG_NOT_INITIALISED, "There is no state folder %s.", config->state_folder);
                        error_hint(error, "Run hdectl init.");
                }
                return r;
        }

        r = file_lock(fd, LOCK_ALIVE);
        if (r == -EBUSY)
                return error_set(error, r, MSG_ALREADY_RUNNING, "The node master of %s is running.", node->name);
        if (r < 0)
                return file_error(error, r, "lock", path);
        if (ftruncate(fd, 0) < 0)
                return file_error(error, -errno, "write", path);
        return TAKE_FD(fd);
}

void liveness_node_ready(int fd) {
        (void) file_lock(fd, LOCK_READY);
}

void liveness_node_failed(int fd, const Error *error) {
        _cleanup_free_ char *line = error_to_line(error, false);

        (void) file_write_at(fd, line, strlen(line), 0);
}

const char *liveness_node_state(const Config *config, const NodeConfig *node, char **ret_error) {
        _cleanup_free_ char *path = node_path(config, node);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        _cleanup_(buffer_done) Buffer text = {}, line = {};

        *ret_error = NULL;
        if (fd < 0)
                return "stopped";
        if (file_is_locked(fd, LOCK_ALIVE))
                return file_is_locked(fd, LOCK_READY) ? "running" : "connecting";
        if (file_read_all(path, ERROR_BYTES_MAX, &text) < 0 || text.size == 0)
                return "stopped";

        text_put_printable(&line, text.data, text.size);
        *ret_error = buffer_take_string(&line);
        return "failed";
}

bool liveness_node_is(const Config *config, const NodeConfig *node, const char *state) {
        _cleanup_free_ char *last_error = NULL;

        return streq(liveness_node_state(config, node, &last_error), state);
}

char *liveness_send_master_path(const ServerConfig *server) {
        return xasprintf("%s/sendmaster.lock", server->folder);
}

static bool send_master_holds(const ServerConfig *server, uint64_t byte) {
        _cleanup_free_ char *path = liveness_send_master_path(server);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

        return fd >= 0 && file_is_locked(fd, byte);
}

bool liveness_send_master_lives(const ServerConfig *server) {
        return send_master_holds(server, LOCK_ALIVE);
}

/* This byte lies beyond those that the pooled senders lock. */
#define LOCK_POOL_EMPTY 4096

void liveness_pool_set_empty(int fd, bool empty) {
        if (empty)
                (void) file_lock(fd, LOCK_POOL_EMPTY);
        else
                file_unlock(fd, LOCK_POOL_EMPTY);
}

bool liveness_pool_is_empty(const ServerConfig *server) {
        return send_master_holds(server, LOCK_POOL_EMPTY);
}
