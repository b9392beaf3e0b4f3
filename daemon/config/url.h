#pragma once

/* Passwords in URLs. */

#include "base/alloc.h"

/* Takes the password out of SCHEME://USER:PASSWORD@HOST/PATH?password=PASSWORD, where the parameter counts if there
 * are both. Returns the rest of the URL. *RET_PASSWORD is decoded, and NULL if there is none. One that is not a line of
 * text stays in the URL. */
char *url_take_password(const char *url, char **ret_password);

/* Errs towards yes. */
bool url_may_hold_secret(const char *url);
