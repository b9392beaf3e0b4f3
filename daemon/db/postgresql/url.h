#pragma once

/* What a postgresql:// url says, as libpq reads it. */

#include <libpq-fe.h>

#include "config/endpoint.h"

DEFINE_CLEANUP(PQconninfoOption *, PQconninfoFree)

/* Checks the url without connecting. The message gives the url's location and never the url itself. */
int pg_check_url(const Endpoint *endpoint, Error *error);

/* Returns "" if the option is not set. */
const char *pg_option(const PQconninfoOption *options, const char *keyword);

/* The files and socket folders that libpq opens for the url, where it gives their absolute paths. NULL for a url of
 * another kind. */
char **pg_url_paths(const Endpoint *endpoint);

/* Returns at least 1. */
size_t pg_count_hosts(const Endpoint *endpoint);
/* "db1:5433", for messages. INDEX counts from 0. */
char *pg_host_name(const Endpoint *endpoint, size_t index);
/* One host's part of an option such as port. A list of one item stands for all hosts. */
char *pg_list_item(const char *list, size_t index);
