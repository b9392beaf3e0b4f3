#pragma once

/* The JSON Lines file that keeps skipped changes: each is an envelope, with "error" and "base64" added where they
 * apply. It is written under another name, and so is there whole or not at all. */

#include "change/envelope.h"
#include "settings/config.h"

typedef struct KeptFile KeptFile;

/* Adds one such line to OUT. WHAT becomes the key "row" and WHY the key "error"; either may be NULL. */
void kept_line_put(Buffer *out, const EnvelopeSource *source, const Change *change, const char *what, const char *why);

/* A new name, and its place in a folder that outlasts the server's state. */
char *kept_file_name(const char *destination);
char *kept_file_path(const ServerConfig *server, const char *name);

int kept_file_begin(const char *path, KeptFile **ret, Error *error);
/* Removes what was not finished. */
KeptFile *kept_file_free(KeptFile *f);
/* WHY may be NULL. */
int kept_file_add(KeptFile *f, const EnvelopeSource *source, const Change *change, const char *why, Error *error);
/* On return, it is at its path durably. */
int kept_file_finish(KeptFile *f, Error *error);

/* Removes it durably, finished or not. */
int kept_file_remove(const char *path, Error *error);
