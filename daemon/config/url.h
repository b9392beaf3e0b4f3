#pragma once

/* Passwords in URLs. */

#include "base/alloc.h"

/* Returns URL without its password, which may be given as SCHEME://USER:PASSWORD@HOST or as the parameter
 * ?password=PASSWORD. The parameter wins if there are both. *RET_PASSWORD is the decoded password, or NULL if there is
 * none. A password that contains a line break stays in the URL. */
char *url_take_password(const char *url, char **ret_password);

/* Whether URL may contain a password or another secret. Returns true when in doubt. */
bool url_may_hold_secret(const char *url);
