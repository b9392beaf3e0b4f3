#pragma once

/* What the operator has chosen to act on, and whether they mean it. */

#include "commands/command.h"
#include "verify/catch_up.h"

#define NODE_OPTION \
        { "node", "NODE", "Only this node's servers, not all on this machine" }

/* The node that --node names, or NULL without that option. */
int choose_node(const Command *c, const NodeConfig **ret, Error *error);
/* The servers of the node that --node names, else those of this machine. The caller frees the array. */
int choose_servers(const Command *c, const ServerConfig ***ret, size_t *ret_n, Error *error);

/* Parses SERVER, or SERVER:DEST if WITH_DESTINATION allows that. Refuses a server on another machine. */
int choose_target(const Command *c, const char *text, bool with_destination, Target *ret, Error *error);
/* The same for SERVER:DEST alone, with a destination that the configuration has. */
int choose_pair(const Command *c, const char *text, Target *ret, const DestinationConfig **ret_destination,
                Error *error);
/* The same for a command that has the sender do REQUEST, such as "retry", and waits for that. Opens *RET. */
int choose_catch_up(const Command *c, const char *text, const char *request, CatchUp *ret, Error *error);
/* A pairing that is not opened yet. Without a REQUEST, it only watches. */
CatchUp catch_up_of(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                    const char *request);

/* Parses any TARGET, or NULL for all, of which every server is on this machine and the destination is configured. */
int choose_here(const Command *c, const char *text, Target *ret, Error *error);

/* The value of an option that takes seconds, or a time such as 5min. Leaves *USEC as it is if that was not given. */
int choose_duration(const Command *c, const char *option, uint64_t *usec, Error *error);

/* Says WHAT will be destroyed, and asks on the terminal, unless --yes, --force or --repair was given. Without a
 * terminal, the answer is OTHERWISE. */
int confirm(const Command *c, const char *what, bool otherwise, Error *error);
