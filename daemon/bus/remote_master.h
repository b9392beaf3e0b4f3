#pragma once

/* The way to the master on another machine: its system bus, through ssh and systemd-stdio-bridge, as with systemctl -H.
 * It connects when it is needed, logs the beginning and the end of an outage, and keeps trying in between. */

#include <systemd/sd-event.h>

#include "bus/bus.h"

typedef struct RemoteMaster RemoteMaster;

/* Either REPLY is NULL or PROBLEMS is empty. PROBLEMS may be changed, and is freed afterwards. */
typedef void (*LinkCallback)(sd_bus_message *reply, ErrorList *problems, void *userdata);

RemoteMaster *remote_master_new(sd_event *event, const NodeConfig *node, uint64_t retry_interval_usec);
/* Calls that are under way end with a problem. */
RemoteMaster *remote_master_free(RemoteMaster *link);
bool remote_master_leads_to(const RemoteMaster *link, const NodeConfig *node);

/* Calls a method of that master with the strings in ARGUMENTS. CALLBACK is called once, perhaps before this returns. */
void remote_master_call(RemoteMaster *link, const char *method, const char *const *arguments, uint64_t timeout_usec,
                        LinkCallback callback, void *userdata);

/* Why the node is taken to be unreachable, or NULL. */
const Error *remote_master_outage(const RemoteMaster *link);
/* Takes it to be unreachable until its next answer, because one has not come within WAITED_USEC. */
void remote_master_mark_silent(RemoteMaster *link, uint64_t waited_usec);
