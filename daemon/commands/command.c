#include "commands/command.h"

#include <getopt.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "commands/complete.h"
#include "config/url.h"
#include "log/log.h"
#include "server/drivers.h"

typedef struct Program {
        const char *name;
        const char *summary;
        const Verb *const *verbs;
        size_t n_verbs;
} Program;

enum {
        OPTION_CONFIG = 256,
        OPTION_HELP,
        OPTION_VERSION,
        OPTION_OF_VERB
};

static const Option common_options[] = {
        {"config", "FILE", "Use this file, not $HDE_CONFIG or " HDE_CONFIG_PATH},
        {"help", NULL, "Show this help"},
        {"version", NULL, "Show the version"},
};

const char *command_option(const Command *c, const char *name) {
        for (size_t i = 0; i < OPTIONS_MAX && c->verb->options[i].name; i++)
                if (streq(c->verb->options[i].name, name))
                        return c->values[i];
        return NULL;
}

static void print_options(const Option *options, size_t n) {
        for (size_t i = 0; i < n && options[i].name; i++) {
                _cleanup_free_ char *left =
                        xasprintf("--%s %s", options[i].name, options[i].argument ? options[i].argument : "");

                printf("  %-18s %s\n", left, options[i].help);
        }
}

static int print_help(const Program *p, const Verb *verb) {
        if (verb) {
                printf("Usage: %s %s%s[OPTION...] %s\n\n%s\n\n", p->name, verb->name ? verb->name : "",
                       verb->name ? " " : "", verb->arguments ? verb->arguments : "", verb->summary);
                print_options(verb->options, OPTIONS_MAX);
        } else {
                printf("Usage: %s COMMAND [OPTION...] [ARGUMENT...]\n\n%s\n\n", p->name, p->summary);
                FOREACH_ARRAY(v, p->verbs, p->n_verbs)
                        printf("  %-11s %s\n", (*v)->name, (*v)->summary);
                printf("\n");
        }

        print_options(common_options, ELEMENTSOF(common_options));
        if (verb && verb->example)
                printf("\nExample: %s\n", verb->example);
        if (!verb)
                printf("\n%s COMMAND --help describes one command.\n", p->name);
        return EXIT_SUCCESS;
}

static int usage_error(const Program *p, const Verb *verb, const char *what, const char *word) {
        _cleanup_free_ char *cut = word && strpbrk(word, "@=") && url_may_hold_secret(word)
                                           ? xasprintf("%.*s...", (int) strcspn(word, ":=@"), word)
                                           : NULL;

        log_message(MSG_USAGE, "%s%s%s. See: %s %s%s--help", what, word ? " " : "", cut ?: word ?: "", p->name,
                    verb && verb->name ? verb->name : "", verb && verb->name ? " " : "");
        return EXIT_USAGE;
}

/* The first word that is neither an option nor the value of --config; argc if there is none. */
static int find_verb_word(int argc, char **argv) {
        int i = 1;

        for (; i < argc && argv[i][0] == '-'; i++)
                i += streq(argv[i], "--config");
        return MIN(i, argc);
}

/* Returns an exit status, or -1 to go on. */
static int parse_options(const Program *p, Command *c, int argc, char **argv, const char **ret_path) {
        struct option options[ELEMENTSOF(common_options) + OPTIONS_MAX + 1] = {};
        size_t n = 0;
        int option;

        FOREACH_ARRAY(o, common_options, ELEMENTSOF(common_options)) {
                options[n] = (struct option){o->name, o->argument ? required_argument : no_argument, NULL,
                                             OPTION_CONFIG + (int) n};
                n++;
        }
        for (const Option *o = c->verb ? c->verb->options : NULL; o && o < c->verb->options + OPTIONS_MAX && o->name;
             o++, n++)
                options[n] = (struct option){o->name, o->argument ? required_argument : no_argument, NULL,
                                             OPTION_CONFIG + (int) n};

        opterr = false;
        while ((option = getopt_long(argc, argv, ":h", options, NULL)) >= 0) {
                if (option == 'h' || option == OPTION_HELP)
                        return print_help(p, c->verb);
                if (option == OPTION_VERSION) {
                        printf("%s %s\n", p->name, HDE_VERSION);
                        return EXIT_SUCCESS;
                }

                if (option == OPTION_CONFIG)
                        *ret_path = optarg;
                else if (option >= OPTION_OF_VERB && optarg && c->values[option - OPTION_OF_VERB])
                        return usage_error(p, c->verb,
                                           "This option is given twice:", options[option - OPTION_CONFIG].name);
                else if (option >= OPTION_OF_VERB)
                        c->values[option - OPTION_OF_VERB] = optarg ? optarg : "";
                else
                        return usage_error(p, c->verb, option == ':' ? "A value is missing after" : "Unknown option",
                                           argv[optind - 1]);
        }
        return -1;
}

/* Returns whether all output was written. Logs no message if the reader has closed the pipe, as head does. */
static bool flush_output(void) {
        struct pollfd reader = {.fd = STDOUT_FILENO};

        if (fflush(stdout) == 0 && !ferror(stdout))
                return true;
        if (poll(&reader, 1, 0) <= 0 || !(reader.revents & (POLLERR | POLLHUP)))
                log_message(MSG_COMMAND_FAILED, "Cannot write all of the output. Check the disk that it goes to.");
        return false;
}

static int load_config_and_run(Command *c, const char *path) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(error_done) Error error = {};
        int r;

        r = c->verb->prepare ? c->verb->prepare(c, path) : EXIT_SUCCESS;
        if (r != EXIT_SUCCESS)
                return r;

        r = c->config ? 0 : drivers_load_config(path, &c->config, &problems);
        if (r == -EACCES && c->verb->run_without_config && !path && isempty(getenv("HDE_CONFIG"))) {
                int status = c->verb->run_without_config(c);

                if (status >= 0)
                        return status;
        }
        if (r < 0 || c->verb->shows_notices)
                log_error_list(&problems);
        if (r < 0)
                return EXIT_CONFIG;

        if (c->config->n_servers == 0 && !c->verb->needs_no_servers) {
                error_fill(&error, 0, MSG_CONFIG, "%s has no servers: this machine only receives.", c->config->path);
                error_hint(&error, "Run this on the sender's machine. Here, see: systemctl status hde-receive");
                r = log_error(&error);
        } else if (!c->verb->stays_root && command_become_owner(c, &error) < 0)
                r = log_error(&error);
        else
                r = c->verb->run(c);

        progress_clear();
        c->config = config_free(c->config);
        return r;
}

int command_main(const char *program, const char *summary, const Verb *const *verbs, size_t n_verbs, int argc,
                 char **argv) {
        const Program p = {program, summary, verbs, n_verbs};
        bool has_verbs = n_verbs > 1 || verbs[0]->name;
        int word = has_verbs ? find_verb_word(argc, argv) : argc, r;
        Command c = {.verb = has_verbs ? NULL : verbs[0]};
        const char *path = NULL;

        (void) setlocale(LC_CTYPE, ""); /* otherwise libsmartcols escapes all non-ASCII characters */
        if (argc > 1 && streq(argv[1], "--complete"))
                return complete(verbs, n_verbs, common_options, ELEMENTSOF(common_options), argv + 2);
        wait_setup();

        for (size_t i = 0; word < argc && i < n_verbs; i++)
                if (streq(verbs[i]->name, argv[word]))
                        c.verb = verbs[i];
        if (word < argc && !c.verb)
                return usage_error(&p, NULL, "Unknown command", argv[word]);

        r = parse_options(&p, &c, argc, argv, &path);
        if (r >= 0)
                return r;
        if (!c.verb)
                return usage_error(&p, NULL, "A command is missing", NULL);

        c.arguments = argv + optind + has_verbs;
        c.n_arguments = strv_length(c.arguments);
        if (c.n_arguments < c.verb->min_arguments)
                return usage_error(&p, c.verb, "Missing:", c.verb->arguments);
        if (c.n_arguments > c.verb->max_arguments)
                return usage_error(&p, c.verb, "One argument too many:", c.arguments[c.verb->max_arguments]);
        r = load_config_and_run(&c, path);
        return flush_output() || r != EXIT_SUCCESS ? r : EXIT_FAILURE;
}

char *command_take_url(const Command *c, const char *option) {
        char *value = (char *) command_option(c, option), *copy = xstrdup(value);

        if (value)
                memset(value, '-', strlen(value));
        return copy;
}

int command_fail(int r, const Error *error) {
        if (r != -ECANCELED)
                return log_error(error);
        log_message(MSG_COMMAND_FAILED, "Interrupted.");
        return EXIT_FAILURE;
}
