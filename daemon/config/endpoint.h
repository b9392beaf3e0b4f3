#pragma once

/* Where a source or destination is, and how to log in there. */

#include "base/error.h"

typedef struct Endpoint {
        char *name;          /* of the server or destination */
        char *location;      /* "FILE:LINE" of its url, for messages */
        char *scheme;        /* in lower case; "postgres" is given as "postgresql" */
        char *url;           /* as written, but for the scheme. May hold a password: never show it */
        char *password_file; /* absolute, or NULL */
        char *credential;    /* "hde.server.NAME" or "hde.destination.NAME" */
        char *password;      /* kept by endpoint_keep_credential(), or NULL */
} Endpoint;

void endpoint_done(Endpoint *e);

/* The password from `passwordfile` (a systemd credential of that file's name comes first), else from the credential
 * named above, else NULL. It is read anew each time, so it can be changed while hde runs. */
int endpoint_password(const Endpoint *e, char **ret, Error *error);

/* For a command that is about to give up root: reads the credential from systemd's stores while it still can. */
void endpoint_keep_credential(Endpoint *e);
/* The same, with the stores below the folder ROOT. */
void endpoint_keep_credential_below(Endpoint *e, const char *root);

/* The absolute path in a URL of the form SCHEME:PATH, with {server} filled in. */
char *endpoint_path(const Endpoint *e, const char *state_folder, const char *server);
