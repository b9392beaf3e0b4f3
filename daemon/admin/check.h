#pragma once

#include "config/config.h"

/* Adds to PROBLEMS all that would keep SERVER's changes from reaching its destinations. Changes nothing. */
int check_server(const Config *config, const ServerConfig *server, ErrorList *problems);
