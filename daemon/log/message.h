#pragma once

/* Looks up codes in the message table, and converts errors to and from text. */

#include <systemd/sd-id128.h>

#include "base/error.h"

typedef struct Message {
        const char *code; /* "HDE01001-W" */
        int exit_status;
        const char *subject;
        const char *explanation;
} Message;

/* MSG_NONE, the code of an error that nobody filled in, counts as MSG_COMMAND_FAILED. */
const Message *message_get(MessageCode code);
int message_priority(MessageCode code); /* LOG_ERR, LOG_WARNING or LOG_INFO */
sd_id128_t message_id(MessageCode code);

/* "CODE message detail hint" as one printable line. Without the detail it holds no row values. */
char *error_to_line(const Error *error, bool with_detail);
/* Like error_to_line(), with SEPARATOR before the detail and before the hint. */
char *error_to_text(const Error *error, bool with_detail, const char *separator);
/* Returns the code of a LINE from error_to_line(), or MSG_NONE if LINE is NULL or has no code of this release. */
MessageCode error_line_code(const char *line);
/* The reverse of error_to_line(). All that follows the code becomes the message. */
void error_from_line(const char *line, Error *ret);
