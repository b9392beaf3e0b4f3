#include "bus/remote_master.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"

#define PROBE_TIMEOUT_USEC (30 * USEC_PER_SEC)

typedef struct Call {
        LIST_ENTRY(Call) list;
        RemoteMaster *link;
        sd_bus_slot *slot;
        RemoteMasterCallback callback; /* NULL for a probe */
        void *userdata;
} Call;

struct RemoteMaster {
        sd_event *event;
        char *node;
        char *host;
        uint64_t retry_interval_usec;

        sd_bus *bus;
        pid_t ssh;
        int ssh_errors_fd; /* ssh's standard error, kept out of the journal, where it would repeat with every attempt */
        LIST_HEAD(, Call) calls;

        Error outage;
        sd_event_source *retry;
        uint64_t pause_usec;
};

RemoteMaster *remote_master_new(sd_event *event, const NodeConfig *node, uint64_t retry_interval_usec) {
        RemoteMaster *link = xnew0(RemoteMaster, 1);

        *link = (RemoteMaster){
                .event = event,
                .node = xstrdup(node->name),
                .host = xstrdup(node->host),
                .retry_interval_usec = retry_interval_usec,
                .ssh_errors_fd = -EBADF,
        };
        return link;
}

bool remote_master_leads_to(const RemoteMaster *link, const NodeConfig *node) {
        return streq(link->node, node->name) && streq_ptr(link->host, node->host);
}

const Error *remote_master_outage(const RemoteMaster *link) {
        return link->outage.code != MSG_NONE ? &link->outage : NULL;
}

static void call_end(Call *call, sd_bus_message *reply, ErrorList *problems) {
        LIST_REMOVE(call, list);
        sd_bus_slot_unref(call->slot);
        if (call->callback)
                call->callback(reply, problems, call->userdata);
        free(call);
}

static void close_connection(RemoteMaster *link) {
        link->bus = sd_bus_close_unref(link->bus);
        closep(&link->ssh_errors_fd);
        if (link->ssh > 0) {
                (void) kill(link->ssh, SIGKILL);
                (void) waitpid(link->ssh, NULL, 0);
                link->ssh = 0;
        }
}

/* ssh takes HOST:PORT and [ADDRESS]:PORT only as a URI. */
static char *ssh_address(const char *host) {
        const char *colon = strchr(host, ':');

        return xasprintf("%s%s", strchr(host, '[') || (colon && colon == strrchr(host, ':')) ? "ssh://" : "", host);
}

static void describe_outage(const RemoteMaster *link, const char *reason, Error *ret) {
        _cleanup_free_ char *address = link->host ? ssh_address(link->host) : NULL;

        if (!link->host) {
                error_fill(ret, 0, MSG_NODE_UNREACHABLE, "Node %s is not on this machine, and has no host.",
                           link->node);
                error_hint(ret, "Set the node's host in the configuration, or run hdectl on the node's machine.");
                return;
        }
        error_fill(ret, 0, MSG_NODE_UNREACHABLE, "Cannot reach node %s at %s (%s).", link->node, link->host, reason);
        error_hint(ret, "Check that this works, and that hde is installed there: runuser -u hde -- ssh %s true",
                   address);
}

static void fail_calls(RemoteMaster *link, const char *reason) {
        for (Call *call; (call = LIST_FIRST(&link->calls));) {
                _cleanup_(error_list_done) ErrorList problems = {};

                describe_outage(link, reason, error_list_add(&problems));
                call_end(call, NULL, &problems);
        }
        close_connection(link);
}

RemoteMaster *remote_master_free(RemoteMaster *link) {
        if (!link)
                return NULL;
        fail_calls(link, "the master gave up the connection");
        sd_event_source_disable_unref(link->retry);
        error_done(&link->outage);
        free(link->node);
        free(link->host);
        return mfree(link);
}

static void begin_outage(RemoteMaster *link, const char *reason) {
        bool is_new = !remote_master_outage(link);

        describe_outage(link, reason, &link->outage);
        if (!is_new)
                return;

        log_set_context(link->node, NULL, NULL);
        log_error(&(Error){.code = MSG_NODE_LOST, .message = link->outage.message, .hint = link->outage.hint});
        log_set_context(NULL, NULL, NULL);
        trace_event("disconnect", "node %s", link->node);
}

static void end_outage(RemoteMaster *link) {
        if (!remote_master_outage(link))
                return;

        error_done(&link->outage);
        link->retry = sd_event_source_disable_unref(link->retry);
        link->pause_usec = 0;

        log_set_context(link->node, NULL, NULL);
        log_message(MSG_NODE_BACK, "Node %s answers again.", link->node);
        log_set_context(NULL, NULL, NULL);
        trace_event("reconnect", "node %s", link->node);
}

void remote_master_mark_silent(RemoteMaster *link, uint64_t waited_usec) {
        _cleanup_free_ char *reason = xasprintf("no answer within %s", FORMAT_DURATION(waited_usec));

        if (!remote_master_outage(link))
                begin_outage(link, reason);
}

static void probe_master(RemoteMaster *link);

static int on_retry(sd_event_source *source, uint64_t usec, void *userdata) {
        probe_master(userdata);
        return 0;
}

static void fail_and_schedule_retry(RemoteMaster *link, const char *reason) {
        begin_outage(link, reason);
        fail_calls(link, reason);

        /* Pause for more than a second even at first, so that repeated refused logins do not get this machine
         * banned. */
        link->pause_usec = backoff_usec(MAX(link->pause_usec, USEC_PER_SEC), link->retry_interval_usec);
        link->retry = sd_event_source_disable_unref(link->retry);
        if (link->host)
                (void) sd_event_add_time_relative(link->event, &link->retry, CLOCK_MONOTONIC, link->pause_usec, 0,
                                                  on_retry, link);
}

/* The last line that ssh has written, or NULL. */
static char *ssh_complaint(const RemoteMaster *link) {
        char text[512], *line;
        off_t end = lseek(link->ssh_errors_fd, 0, SEEK_END), start = MAX(end - (off_t) sizeof text + 1, 0);
        ssize_t size = pread(link->ssh_errors_fd, text, sizeof text - 1, start);

        while (size > 0 && strchr("\r\n. ", text[size - 1]))
                size--;
        if (size <= 0)
                return NULL;

        text[size] = 0;
        line = strrchr(text, '\n');
        return xstrdup(line ? line + 1 : text);
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error) {
        _cleanup_(error_list_done) ErrorList problems = {};
        const sd_bus_error *answer = sd_bus_message_get_error(reply);
        Call *call = userdata;
        RemoteMaster *link = call->link;

        if (answer && !sd_bus_error_has_names(answer, BUS_ERROR_FAILED, SD_BUS_ERROR_ACCESS_DENIED)) {
                _cleanup_free_ char *complaint = sd_bus_is_open(link->bus) > 0 ? NULL : ssh_complaint(link);

                fail_and_schedule_retry(link, complaint ?: answer->message ?: answer->name);
                return 0;
        }

        if (answer) {
                _cleanup_free_ char *peer = xasprintf("node %s, as %s", link->node, link->host);

                bus_add_problems(&problems, answer, peer);
        }
        end_outage(link);
        call_end(call, answer ? NULL : reply, &problems);
        return 0;
}

static int spawn_ssh(RemoteMaster *link, int fd) {
        _cleanup_free_ char *address = ssh_address(link->host);
        /* clang-format off */
        const char *argv[] = {
                "ssh", "-xT",
                "-o", "BatchMode=yes",
                "-o", "ConnectTimeout=10",
                "-o", "ServerAliveInterval=5",
                "-o", "ServerAliveCountMax=3",
                "--", address, "systemd-stdio-bridge", NULL,
        };
        /* clang-format on */
        posix_spawn_file_actions_t files;
        posix_spawnattr_t attributes;
        sigset_t none;
        int r;

        (void) sigemptyset(&none);
        if (posix_spawn_file_actions_init(&files) != 0 || posix_spawnattr_init(&attributes) != 0 ||
            posix_spawn_file_actions_adddup2(&files, fd, STDIN_FILENO) != 0 ||
            posix_spawn_file_actions_adddup2(&files, fd, STDOUT_FILENO) != 0 ||
            posix_spawn_file_actions_adddup2(&files, link->ssh_errors_fd, STDERR_FILENO) != 0)
                out_of_memory();
        (void) posix_spawnattr_setsigmask(&attributes, &none);
        (void) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

        r = posix_spawnp(&link->ssh, argv[0], &files, &attributes, (char *const *) argv, environ);
        if (r != 0)
                link->ssh = 0;
        (void) posix_spawn_file_actions_destroy(&files);
        (void) posix_spawnattr_destroy(&attributes);
        return -r;
}

static int connect_over_ssh(RemoteMaster *link) {
        _cleanup_close_ int ours = -EBADF, theirs = -EBADF;
        int pair[2], r;

        if (!link->host)
                return -EDESTADDRREQ;

        close_connection(link);
        link->ssh_errors_fd = memfd_create("ssh-errors", MFD_CLOEXEC);
        if (link->ssh_errors_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;
        ours = pair[0];
        theirs = pair[1];

        r = spawn_ssh(link, theirs);
        if (r >= 0)
                r = sd_bus_new(&link->bus);
        if (r >= 0)
                r = sd_bus_set_fd(link->bus, ours, ours);
        if (r < 0)
                return r;
        ours = -EBADF;

        r = sd_bus_set_bus_client(link->bus, true);
        if (r >= 0)
                r = sd_bus_negotiate_fds(link->bus, false);
        if (r >= 0)
                r = sd_bus_start(link->bus);
        return r < 0 ? r : sd_bus_attach_event(link->bus, link->event, SD_EVENT_PRIORITY_NORMAL);
}

static void send_call(RemoteMaster *link, const char *interface, const char *method, const char *const *arguments,
                      uint64_t timeout_usec, RemoteMasterCallback callback, void *userdata) {
        _cleanup_message_ sd_bus_message *message = NULL;
        Call *call = xnew0(Call, 1);
        int r = 0;

        if (!link->bus || sd_bus_is_open(link->bus) <= 0) {
                fail_calls(link, "the connection was closed");
                r = connect_over_ssh(link);
        }

        *call = (Call){.link = link, .callback = callback, .userdata = userdata};
        LIST_INSERT_HEAD(&link->calls, call, list);

        if (r >= 0)
                r = sd_bus_message_new_method_call(link->bus, &message, MASTER_NAME, MASTER_PATH, interface, method);
        STRV_FOREACH(argument, arguments)
                if (r >= 0)
                        r = sd_bus_message_append(message, "s", *argument);
        if (r >= 0)
                r = sd_bus_call_async(link->bus, &call->slot, message, on_reply, call, timeout_usec);
        if (r < 0) {
                _cleanup_free_ char *reason = xasprintf("cannot run ssh: %s", strerror(-r));

                fail_and_schedule_retry(link, reason);
        }
}

void remote_master_call(RemoteMaster *link, const char *method, const char *const *arguments, uint64_t timeout_usec,
                        RemoteMasterCallback callback, void *userdata) {
        send_call(link, MASTER_INTERFACE, method, arguments, timeout_usec, callback, userdata);
}

static void probe_master(RemoteMaster *link) {
        if (LIST_EMPTY(&link->calls))
                send_call(link, "org.freedesktop.DBus.Peer", "Ping", NULL, PROBE_TIMEOUT_USEC, NULL, NULL);
}
