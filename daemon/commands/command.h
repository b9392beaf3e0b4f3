#pragma once

/* What hdectl's verbs, hdeprep and hded share: the command line, the configuration, and who they act as. */

#include "config/config.h"

typedef struct Option {
        const char *name;
        const char *argument; /* as --help shows it; NULL for a flag */
        const char *help;
} Option;

#define OPTIONS_MAX 8

typedef struct Command Command;

typedef struct Verb {
        const char *name;
        const char *arguments; /* as --help shows them */
        size_t min_arguments, max_arguments;
        const char *summary;
        const char *example;         /* a command line that works */
        Option options[OPTIONS_MAX]; /* beside --config, --help and --version */
        bool stays_root;             /* it calls command_become_owner() itself, or has no need to */
        bool shows_notices;          /* on the configuration; its mistakes are always shown */
        bool needs_no_servers;       /* it has a use on a machine that only receives */
        int (*run)(Command *c);      /* returns the exit status, having logged why */
        /* For a user who may not read the installed configuration; c->config is NULL. Returns -1 if it cannot help. */
        int (*run_without_config)(Command *c);
        /* Before the configuration at PATH, which may be NULL, is read. Returns an exit status; 0 goes on. */
        int (*prepare)(Command *c, const char *path);
} Verb;

struct Command {
        const Verb *verb;
        Config *config;
        char **arguments; /* NULL-terminated */
        size_t n_arguments;
        const char *values[OPTIONS_MAX];
};

/* Parses the command line, loads the configuration and runs the verb. With one verb that has no name, the program
 * takes none. */
int command_main(const char *program, const char *summary, const Verb *const *verbs, size_t n_verbs, int argc,
                 char **argv);

/* The option's value, "" for a flag that was given, or NULL. */
const char *command_option(const Command *c, const char *name);

/* If this is root and another user owns the state folder, acts as that user from now on, so that files and logins
 * come out as the service will meet them. command_become_root() goes back, for what needs root. */
int command_become_owner(Command *c, Error *error);
int command_become_root(Error *error);

/* Logs the failure R of a verb, which may be an interruption, and returns the exit status. */
int command_fail(int r, const Error *error);
