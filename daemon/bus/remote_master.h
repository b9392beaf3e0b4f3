#pragma once

/* A connection to the master on another machine. It reaches that machine's system bus through ssh and
 * systemd-stdio-bridge, as systemctl -H does. It connects on demand, logs the start and the end of an outage, and keeps
 * retrying in between. */

#include <systemd/sd-event.h>

#include "bus/bus.h"

typedef struct RemoteMaster RemoteMaster;

/* Either REPLY is NULL or PROBLEMS is empty. PROBLEMS may be changed, and is freed afterwards. */
typedef void (*RemoteMasterCallback)(sd_bus_message *reply, ErrorList *problems, void *userdata);

RemoteMaster *remote_master_new(sd_event *event, const NodeConfig *node, uint64_t retry_interval_usec);
/* Pending calls are ended, and their callbacks get an error. */
RemoteMaster *remote_master_free(RemoteMaster *link);
bool remote_master_leads_to(const RemoteMaster *link, const NodeConfig *node);

/* Calls a method of the remote master with the strings in ARGUMENTS. CALLBACK is called once, possibly before this
 * function returns. */
void remote_master_call(RemoteMaster *link, const char *method, const char *const *arguments, uint64_t timeout_usec,
                        RemoteMasterCallback callback, void *userdata);

/* Returns the reason why the node is considered unreachable, or NULL if it is not. */
const Error *remote_master_outage(const RemoteMaster *link);
/* Marks the node as unreachable until its next reply, because no reply arrived within WAITED_USEC. */
void remote_master_mark_silent(RemoteMaster *link, uint64_t waited_usec);
