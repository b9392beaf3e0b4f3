#pragma once

/* The JSON Lines file that keeps skipped changes: each is an envelope, with "error" and "base64" added where they
 * apply. It is written under another name, and so is there whole or not at all. */

#include "change/envelope.h"
#include "config/config.h"

typedef struct DeadLetterFile DeadLetterFile;

/* Adds one such line to OUT. WHAT becomes the key "row" and WHY the key "error"; either may be NULL. */
void dead_letter_put_line(Buffer *out, const EnvelopeSource *source, const Change *change, const char *what,
                          const char *why);

/* Make a new file name, and the path for a name. The folder is kept when the server's state is removed. */
char *dead_letter_name(const char *destination);
char *dead_letter_path(const ServerConfig *server, const char *name);

int dead_letter_begin(const char *path, DeadLetterFile **ret, Error *error);
/* Also removes the file if it was not finished. */
DeadLetterFile *dead_letter_free(DeadLetterFile *f);
/* WHY may be NULL. */
int dead_letter_add(DeadLetterFile *f, const EnvelopeSource *source, const Change *change, const char *why,
                    Error *error);
/* Gives the file its final name, which is durable on return. */
int dead_letter_finish(DeadLetterFile *f, Error *error);

/* Removes the file durably, whether it was finished or not. */
int dead_letter_remove(const char *path, Error *error);
