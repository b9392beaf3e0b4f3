#pragma once

/* TCP. All descriptors are non-blocking. */

#include "base/error.h"
#include "base/text.h"
#include "config/address.h"

/* Tries each of the host's addresses for up to PATIENCE_USEC. With -ENOTCONN, *ret_reason says why none answered. */
int socket_connect(const Address *address, uint64_t patience_usec, const char **ret_reason);
/* On the host's first address that can be had. */
int socket_listen(const Address *address, Error *error);
int socket_accept(int listener, Address *ret_peer);
/* Where a listener is. */
Address socket_own_address(int fd);
