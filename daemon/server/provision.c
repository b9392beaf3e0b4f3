#include "server/provision.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "ring/resize_staging.h"
#include "sink/sink.h"
#include "state/linkage.h"
#include "state/resume_token.h"

#define LONG_WAIT_USEC (5 * USEC_PER_SEC)

/* Says once what a command is waiting for, if the wait gets long. */
typedef struct LongWait {
        uint64_t due_usec;
        MessageCode code;
        char *text;
} LongWait;

static void long_wait_report(void *userdata) {
        LongWait *w = userdata;

        if (now_usec() < w->due_usec)
                return;
        w->due_usec = USEC_INFINITY;
        log_message(w->code, "%s", w->text);
}

/* Takes ownership of TEXT. */
static void long_wait_begin(LongWait *w, MessageCode code, char *text) {
        *w = (LongWait){now_usec() + LONG_WAIT_USEC, code, text};
        wait_set_chore(long_wait_report, w);
}

static void long_wait_end(LongWait *w) {
        wait_set_chore(NULL, NULL);
        free(w->text);
}

int provision_lock(const Config *config, Error *error) {
        _cleanup_(long_wait_end) LongWait wait = {};

        long_wait_begin(&wait, MSG_STATE_LOCKED,
                        xasprintf("Waiting for another process, such as hdeprep or hdectl, that has locked %s.",
                                  config->state_folder));
        return folder_lock(config->state_folder, error);
}

static int provision_source(Source *source, Position *ret_position, ResumeToken *ret_token, Error *error) {
        _cleanup_(long_wait_end) LongWait wait = {};

        long_wait_begin(&wait, MSG_SOURCE_WAITING,
                        xasprintf("Source %s creates the slot only once the transactions that are open in its cluster "
                                  "have ended. Waiting for them.",
                                  source->server->name));
        return source->ops->provision(source, ret_position, ret_token, error);
}

int setup_lock_within(const Config *config, uint64_t patience_usec, Error *error) {
        int r;

        wait_set_limit(now_usec() + patience_usec);
        r = provision_lock(config, error);
        wait_set_limit(USEC_INFINITY);
        if (r != -ECANCELED || wait_check() < 0)
                return r;

        error_fill(error, -EBUSY, MSG_COMMAND_FAILED, "Another process, such as hdeprep or hdectl, has locked %s.",
                   config->state_folder);
        error_hint(error, "It may be waiting for an open transaction at a source.");
        return -EBUSY;
}

bool provision_exists(const ServerConfig *server) {
        _cleanup_free_ char *path = server_status_path(server);

        return file_stamp(path) != 0;
}

bool provision_has_remains(const ServerConfig *server) {
        _cleanup_free_ char *path = linkage_path(server);

        return provision_exists(server) || file_stamp(path) != 0;
}

int provision_mark_reattaching(const ServerConfig *server, bool reattaching, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, "reattaching");
        int r;

        if (!reattaching)
                return file_remove(path, error);
        r = folder_create(server->folder, 0755, error);
        return r < 0 ? r : file_replace(path, "", 0, 0644, error);
}

bool provision_is_reattaching(const ServerConfig *server) {
        _cleanup_free_ char *path = path_resolve(server->folder, "reattaching");

        return file_stamp(path) != 0;
}

int provision_add_destinations(const Config *config, const ServerConfig *server, ServerStatus *status, Error *error) {
        _cleanup_free_ char **names = xnew0(char *, config->n_destinations + 1);
        size_t n = 0;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (config_sends(config, server, destination))
                        names[n++] = destination->name;
        return server_status_add(status, names, error);
}

/* Replication works without the trigger, so a source that refuses it only gets a warning. */
static int install_trigger(Source *source, Error *error) {
        _cleanup_(error_done) Error failure = {};
        int r = source_install_trigger(source, NULL, &failure);

        if (r == -ENOTCONN || r == -ECANCELED) {
                error_move(error, &failure);
                return r;
        }
        if (r < 0) {
                failure.code = MSG_SOURCE_TRIGGER;
                log_error(&failure);
        }
        return 0;
}

int provision_create(const Config *config, Source *source, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        const ServerConfig *server = source->server;
        Ring ring = {.server = server};
        _cleanup_(buffer_done) ResumeToken token = {};
        Position position = 0;
        int r;

        r = sd_id128_randomize(&ring.init_id);
        if (r < 0)
                return file_error(error, r, "generate an id for", server->folder);

        SourceLog log = {};
        r = source->ops->head(source, /* settled= */ false, 0, &log, error);
        if (r >= 0)
                r = folder_create(server->folder, 0755, error);
        if (r >= 0)
                r = install_trigger(source, error);
        if (r >= 0)
                r = provision_source(source, &position, &token, error);
        if (r < 0)
                return r;

        const SourceIdentity *identity = &source->identity;
        const Linkage linkage = {identity->source_id,  identity->database_id,    identity->timeline,
                                 .head = position,     .head_usec = wall_usec(), .read = position,
                                 .released = position, .clone_id = log.clone_id};
        ExtractorRecord record = {.address = FIRST_ADDRESS,
                                  .segment = FIRST_ADDRESS,
                                  .position = position,
                                  .last_commit = position,
                                  .complete_usec = wall_usec(),
                                  .current_file = 1};

        /* Create the status file last, because its presence marks the server as initialised. */
        r = ring_create(&ring, position, FIRST_ADDRESS, error);
        if (r >= 0)
                r = linkage_create(server, ring.init_id, &linkage, error);
        if (r >= 0)
                r = resume_token_save(server, ring.init_id, &token, &record.token_sum, error);
        if (r >= 0)
                r = server_status_create(server, ring.init_id, &record, error);
        if (r >= 0)
                r = server_status_open(server, true, &status, error);
        return r < 0 ? r : provision_add_destinations(config, server, status, error);
}

static bool has_locks(const ServerConfig *server, const char *name) {
        _cleanup_free_ char *path = path_resolve(server->folder, name);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct flock any = {.l_type = F_RDLCK, .l_whence = SEEK_SET};

        return fd >= 0 && fcntl(fd, F_OFD_GETLK, &any) >= 0 && any.l_type != F_UNLCK;
}

int provision_check_idle(const ServerConfig *server, Error *error) {
        /* Check only the locks, since the status file's contents may be damaged. */
        if (!has_locks(server, "status") && !has_locks(server, "sendmaster.lock"))
                return 0;

        error_fill(error, -EBUSY, MSG_ALREADY_RUNNING, "Workers of %s are running.", server->name);
        error_hint(error, "Stop them first, with: systemctl stop hde-extract@%s", server->node->name);
        return -EBUSY;
}

int provision_remove(const ServerConfig *server, Source *source, Error *error) {
        static const char *const files[] = {
                "status", "linkage", "prep",        "overflow-new", "sendmaster.lock", "sendmaster.socket",
                "wakeup", "stopped", "reattaching", "resume"};
        _cleanup_free_ char *requests = path_resolve(server->folder, "requests");
        int r = source ? source_deprovision(source, error) : 0;

        /* Remove only the files that hde has made, since a destination's file may be in this folder too. */
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(files); i++) {
                _cleanup_free_ char *path = path_resolve(server->folder, files[i]);

                r = file_remove(path, error);
        }
        if (r >= 0)
                r = folder_clear(server->folder, "stopped.", error);
        if (r >= 0)
                r = folder_clear(server->folder, MIRROR_REPORT_PREFIX, error);
        if (r >= 0)
                r = folder_clear(server->folder, SINK_POSITION_PREFIX, error);
        if (r >= 0)
                r = folder_clear(requests, "", error);
        if (r >= 0)
                r = file_remove(requests, error);
        if (r >= 0)
                r = resize_staging_abandon(server, error);
        if (r >= 0)
                r = ring_remove(server, error);
        if (r >= 0)
                (void) rmdir(server->folder);
        return r;
}
