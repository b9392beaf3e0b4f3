#pragma once

/* HOST[:PORT], with an IPv6 address in brackets. */

#include "base/alloc.h"

#define RECEIVER_PORT 7450

typedef struct Address {
        char host[254]; /* without brackets */
        unsigned port;
} Address;

/* Whether the SIZE bytes at TEXT are one. Without a port, it is RECEIVER_PORT. */
bool address_parse(const char *text, size_t size, Address *ret);
char *address_format(const Address *a);
