#pragma once

/* The connection between a send master and its pooled senders, which may start in any order.
 *
 * Each process locks one byte of STATEDIR/SERVER/sendmaster.lock: the send master byte 0, and sender N byte N. The send
 * master listens on sendmaster.socket in the same folder. A sender connects and sends its number as a uint32_t. From
 * then on it receives a Task and answers with a TaskReport, one packet each. */

#include "pool/task.h"

#define SEND_MASTER_NUMBER 0U

/* pooled_claim(), pooled_listen() and pooled_connect() return a descriptor. This one takes the lock of process
 * NUMBER. */
int pooled_claim(const ServerConfig *server, unsigned number, Error *error);
/* The caller must hold the send master's lock. */
int pooled_listen(const ServerConfig *server, Error *error);
/* Returns -ENOTCONN, without filling ERROR, if no send master is listening. */
int pooled_connect(const ServerConfig *server, unsigned number, Error *error);

/* -ENOTCONN if the peer is gone. */
int pooled_send(int fd, const void *data, size_t size);
/* These functions do not wait. They return 1 with a packet, 0 if there is none, and -EPROTO for a packet that this
 * release would not send. If the peer is gone, they return -ECONNRESET if it never read the last packet sent to it, and
 * -ENOTCONN otherwise. */
int pooled_receive_greeting(int fd, unsigned *ret_number);
int pooled_receive_task(int fd, Task *ret);
int pooled_receive_report(int fd, TaskReport *ret);
