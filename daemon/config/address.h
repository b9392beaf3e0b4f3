#pragma once

/* HOST[:PORT], with an IPv6 address in brackets. */

#include "base/alloc.h"

#define RECEIVER_PORT 7450

typedef struct Address {
        char host[254]; /* without brackets */
        unsigned port;
} Address;

/* Parses the SIZE bytes at TEXT, and returns whether they are a valid address. The port defaults to RECEIVER_PORT. */
bool address_parse(const char *text, size_t size, Address *ret);
char *address_format(const Address *a);
