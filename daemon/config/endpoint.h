#pragma once

/* Where a source or destination is, and how to log in there. */

#include "base/error.h"

typedef struct Endpoint {
        char *name;          /* of the server or destination */
        char *location;      /* "FILE:LINE" of its url, for messages */
        char *scheme;        /* in lower case; "postgres" is given as "postgresql" */
        char *url;           /* as written, except for the scheme; may contain a password, so never show it */
        char *password_file; /* absolute, or NULL */
        char *credential;    /* "hde.server.NAME" or "hde.destination.NAME" */
        char *password;      /* kept by endpoint_keep_credential(), or NULL */
} Endpoint;

void endpoint_done(Endpoint *e);

/* Returns the password from `passwordfile`, where a systemd credential with that file's name takes precedence over the
 * file. Without `passwordfile`, uses the credential that e->credential names. Gives NULL if there is no password. The
 * password is read on every call, so it can be changed while hde runs. */
int endpoint_password(const Endpoint *e, char **ret, Error *error);

/* Reads the credential from systemd's stores and keeps it in E. A command calls this before it gives up root, because
 * only root can read the stores. */
void endpoint_keep_credential(Endpoint *e);
/* Like endpoint_keep_credential(), with the stores below the folder ROOT. */
void endpoint_keep_credential_below(Endpoint *e, const char *root);

/* The absolute path in a URL of the form SCHEME:PATH, with {server} filled in. */
char *endpoint_path(const Endpoint *e, const char *state_folder, const char *server);
