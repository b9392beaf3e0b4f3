#pragma once

/* The sockets on which a receiver listens: those that systemd passes to it, or else the one that `listen` names. */

#include "config/config.h"

#define LISTENERS_MAX 16

typedef struct Listeners {
        int fds[LISTENERS_MAX];
        size_t n_fds;
} Listeners;

int listeners_open(const Config *config, Listeners *ret, Error *error);
void listeners_done(Listeners *l);
/* "[::]:7450 and 192.0.2.7:7451" */
char *listeners_describe(const Listeners *l);
