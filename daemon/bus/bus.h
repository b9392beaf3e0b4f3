#pragma once

/* Connects to the system bus, defines hde's names on it, and passes errors across it. */

#include <systemd/sd-bus.h>

#include "base/clock.h"
#include "config/config.h"

#define MASTER_NAME "org.hde.Master1"
#define MASTER_INTERFACE "org.hde.Master1"
#define MASTER_PATH "/org/hde/master"
#define NODES_NAME "org.hde.Node1"
#define NODE_INTERFACE "org.hde.Node1"
#define NODE_PATH "/org/hde/node"
#define SERVER_INTERFACE "org.hde.Server1"
#define SENDER_INTERFACE "org.hde.Sender1"
#define SERVERS_PATH "/org/hde/server"
#define ROOT_PATH "/org/hde"

#define SYSTEMD_NAME "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define SYSTEMD_INTERFACE "org.freedesktop.systemd1.Manager"

/* The message of this D-Bus error has one line for each of hde's errors, and each line begins with its code. */
#define BUS_ERROR_FAILED "org.hde.Error.Failed"

/* The timeout of a start, stop or reload call. It is long because the call waits for systemd's jobs, which have their
 * own timeouts. */
#define ORDER_TIMEOUT_USEC (3600 * USEC_PER_SEC)

#define _cleanup_bus_ _cleanup_(sd_bus_flush_close_unrefp)
#define _cleanup_message_ _cleanup_(sd_bus_message_unrefp)
#define _cleanup_bus_error_ _cleanup_(sd_bus_error_free)

/* Whether CONFIG is the file that the systemd units use. With any other file, calls on the bus would report on and
 * control a different installation. */
bool bus_serves(const Config *config);
/* Connects to the system bus. Fails unless bus_serves(CONFIG). */
int bus_connect(const Config *config, sd_bus **ret, Error *error);
int bus_take_name(sd_bus *bus, const char *name, Error *error);
/* Takes the node's own bus name, and queues for NODES_NAME, by which the bus policy recognises every node master. */
int bus_take_node_names(sd_bus *bus, const char *node, Error *error);
/* Fills ERROR for a call into sd-bus or sd-event that failed with R, as in "Cannot WHAT: reason". */
int bus_failure(Error *error, int r, const char *what);

/* org.hde.Node1.NODE */
char *bus_node_name(const char *node);
/* Returns the object path of a server, or of one of its destinations. */
char *bus_server_path(const char *server, const char *destination);
/* Whether the SIZE characters at LABEL are how NAME is spelled in an object path. */
bool bus_label_is(const char *label, size_t size, const char *name);

/* Replies to CALL. The reply is empty if PROBLEMS holds no error. Otherwise it lists the errors, without their
 * details. */
int bus_reply(sd_bus_message *call, const ErrorList *problems);
int bus_reply_error(sd_bus_message *call, const Error *error);
/* Adds the errors in ANSWER to PROBLEMS, with their original codes. PEER names who answered, as in "the master". */
void bus_add_problems(ErrorList *problems, const sd_bus_error *answer, const char *peer);
/* Whether a call failed because no process owns the bus name. */
bool bus_error_is_absent(const sd_bus_error *answer);
