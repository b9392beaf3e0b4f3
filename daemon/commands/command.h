#pragma once

/* The code that hdectl's verbs, hdeprep and hded share: parsing the command line, loading the configuration, and
 * switching users. */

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
        bool stays_root;             /* the verb calls command_become_owner() itself, or does not need to */
        bool shows_notices;          /* also log the configuration's notices; its mistakes are always logged */
        bool needs_no_servers;       /* the verb also works on a machine that only receives */
        int (*run)(Command *c);      /* logs any error, and returns the exit status */
        /* Called instead of run() if the user may not read the installed configuration; c->config is NULL. Returns -1
         * if the verb cannot work without it. */
        int (*run_without_config)(Command *c);
        /* Called before the configuration at PATH, which may be NULL, is read. It may set c->config in its place.
         * Returns 0 to continue, or an exit status. */
        int (*prepare)(Command *c, const char *path);
} Verb;

struct Command {
        const Verb *verb;
        Config *config;
        char **arguments; /* NULL-terminated */
        size_t n_arguments;
        const char *values[OPTIONS_MAX];
};

/* Parses the command line, loads the configuration and runs the verb. If VERBS is a single verb without a name, the
 * program takes no verb on its command line. */
int command_main(const char *program, const char *summary, const Verb *const *verbs, size_t n_verbs, int argc,
                 char **argv);

/* The option's value, "" for a flag that was given, or NULL. */
const char *command_option(const Command *c, const char *name);
/* Copies the option's value and overwrites it in argv, where the process list would show its password. */
char *command_take_url(const Command *c, const char *option);

/* If the process runs as root and another user owns the state folder, switches to that user. New files then get the
 * right owner, and database logins behave as they will for the service. command_become_root() switches back, for steps
 * that need root. */
int command_become_owner(Command *c, Error *error);
int command_become_root(Error *error);

/* Logs the failure R of a verb, which may be an interruption, and returns the exit status. */
int command_fail(int r, const Error *error);
