#pragma once

/* Opens TCP sockets. All descriptors are non-blocking. */

#include "base/error.h"
#include "base/text.h"
#include "config/address.h"

/* Tries each of the host's addresses for up to PATIENCE_USEC. With -ENOTCONN, *ret_reason says why none answered. */
int socket_connect(const Address *address, uint64_t patience_usec, const char **ret_reason);
/* Listens on the first of the host's addresses that can be bound. */
int socket_listen(const Address *address, Error *error);
int socket_accept(int listener, Address *ret_peer);
/* Returns the address that a listening socket is bound to. */
Address socket_own_address(int fd);
