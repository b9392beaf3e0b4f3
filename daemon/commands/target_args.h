#pragma once

/* Parses the arguments that say what a command acts on, and asks for confirmation. */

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
/* Like choose_target(), but requires SERVER:DEST with a destination that is in the configuration. */
int choose_pair(const Command *c, const char *text, Target *ret, const DestinationConfig **ret_destination,
                Error *error);
/* Like choose_pair(), for a command that sends the sender a REQUEST, such as "retry", and waits for it. Opens *RET. */
int choose_catch_up(const Command *c, const char *text, const char *request, CatchUp *ret, Error *error);

/* Parses any TARGET, or NULL for all. Every server that it covers must be on this machine, and its destination must be
 * in the configuration. */
int choose_here(const Command *c, const char *text, Target *ret, Error *error);

/* Parses an option that takes seconds, or a time such as 5min. Leaves *USEC unchanged if the option was not given. */
int choose_duration(const Command *c, const char *option, uint64_t *usec, Error *error);

/* Prints WHAT, which says what will be destroyed, and asks for confirmation on the terminal, unless --yes, --force or
 * --repair was given. Without a terminal, the answer is OTHERWISE. */
int confirm(const Command *c, const char *what, bool otherwise, Error *error);
