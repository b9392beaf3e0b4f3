#pragma once

/* Decides which senders may write to which destinations. */

#include "sink/remote/protocol.h"

/* Returns the destination that HELLO asks for, if it allows the certificate's common NAME, which may be NULL. Otherwise
 * returns NULL, with the ERROR to send to the sender. A destination that does not exist gives the same error. */
const DestinationConfig *access_find(const Config *config, const char *name, const Hello *hello, Error *error);
