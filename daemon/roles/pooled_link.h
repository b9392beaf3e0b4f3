#pragma once

/* How a send master and its pooled senders find each other, in whichever order they start.
 *
 * Each holds one byte of STATEDIR/SERVER/sendmaster.lock: the send master byte 0, and sender N byte N. The send master
 * listens on sendmaster.socket beside it. A sender connects and sends its number as a uint32_t. From then on it gets a
 * Turn and answers with a TaskReport, one packet each. */

#include "pool/task.h"

#define SEND_MASTER_NUMBER 0U

/* These return a descriptor. */
int pooled_claim(const ServerConfig *server, unsigned number, Error *error);
/* Only for who holds the send master's lock. */
int pooled_listen(const ServerConfig *server, Error *error);
/* -ENOTCONN, without an error, if no send master listens. */
int pooled_connect(const ServerConfig *server, unsigned number, Error *error);

/* -ENOTCONN if the peer is gone. */
int pooled_send(int fd, const void *data, size_t size);
/* These do not wait: they return 1 with a packet, and 0 if there is none. -EPROTO for one that this release does not
 * send. If the peer is gone, -ECONNRESET if it never read what was sent last, else -ENOTCONN. */
int pooled_receive_greeting(int fd, unsigned *ret_number);
int pooled_receive_turn(int fd, Task *ret);
int pooled_receive_report(int fd, TaskReport *ret);
