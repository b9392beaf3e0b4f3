#include "commands/complete.h"

#include <stdio.h>

#include "base/strv.h"
#include "config/prep.h"

/* The parsed command line, up to the word that is being completed. */
typedef struct Line {
        const Option *common;
        size_t n_common;
        const Verb *verb;
        const char *config_path;
        const Option *open_option; /* the option whose value comes next */
        const char *first_argument;
        size_t n_arguments;
        const char *word; /* the typed part of the last word */
} Line;

static void print_candidate(const Line *l, const char *before, const char *between, const char *name) {
        _cleanup_free_ char *text = xasprintf("%s%s%s", before, between, name);

        if (startswith(text, l->word) && !strchr(text, '\n'))
                (void) puts(text);
}

/* Returns option I, counting the common options first, or NULL after the last one. */
static const Option *option_at(const Line *l, size_t i) {
        if (i < l->n_common)
                return &l->common[i];
        i -= l->n_common;
        return l->verb && i < OPTIONS_MAX && l->verb->options[i].name ? &l->verb->options[i] : NULL;
}

static void take_option(Line *l, const char *word) {
        const Option *o;

        for (size_t i = 0; (o = option_at(l, i)); i++) {
                const char *rest = startswith(word + 2, o->name);

                if (rest && o->argument && *rest == 0)
                        l->open_option = o;
                if (rest && *rest == '=' && streq(o->name, "config"))
                        l->config_path = rest + 1;
        }
}

/* False for a verb that does not exist. */
static bool take_word(Line *l, const Verb *const *verbs, size_t n_verbs, const char *word) {
        if (l->open_option) {
                if (streq(l->open_option->name, "config"))
                        l->config_path = word;
                l->open_option = NULL;
        } else if (startswith(word, "--"))
                take_option(l, word);
        else if (!l->verb) {
                FOREACH_ARRAY(verb, verbs, n_verbs)
                        if (streq((*verb)->name, word))
                                l->verb = *verb;
                return l->verb;
        } else if (l->n_arguments++ == 0)
                l->first_argument = word;
        return true;
}

/* Returns the name of argument INDEX in --help. The last name also applies to all further arguments. */
static char *argument_name(const Verb *verb, size_t index) {
        const char *name = verb->arguments;

        if (!name || index >= verb->max_arguments)
                return NULL;
        for (; index > 0 && strchr(name, ' '); index--)
                name = strchr(name, ' ') + 1;
        return xasprintf("%.*s", (int) strcspn(name, " "), name);
}

static void offer_tables(const Line *l, const Config *config) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        Target target;

        if (prep_load(config, &prep, NULL) < 0 || target_parse(config, l->first_argument, &target, NULL) < 0)
                return;
        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                const PrepServer *prepared = prep_server(prep, server->name);

                if (prepared && target_covers_server(&target, server))
                        FOREACH_ARRAY(t, prepared->tables, prepared->n_tables)
                                print_candidate(l, "", "", t->table->label);
        }
}

static void offer_names(const Line *l, const char *kind) {
        bool any = strstr(kind, "TARGET"), pairs = any || strstr(kind, ":DEST");
        bool servers = any || (strstr(kind, "SERVER") && !strstr(kind, "SERVER:"));
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *config = NULL;

        if (config_load(l->config_path, &config, &problems) < 0)
                return;

        FOREACH_ARRAY(node, config->nodes, config->n_nodes)
                if (any || strstr(kind, "NODE"))
                        print_candidate(l, "", "", node->name);
        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                if (servers)
                        print_candidate(l, "", "", server->name);
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                        if (pairs && config_sends(config, server, destination))
                                print_candidate(l, server->name, ":", destination->name);
        }
        if (strstr(kind, "TABLE"))
                offer_tables(l, config);
}

int complete(const Verb *const *verbs, size_t n_verbs, const Option *common, size_t n_common, char *const *words) {
        Line l = {common, n_common, .verb = verbs[0]->name ? NULL : verbs[0]};
        _cleanup_free_ char *kind = NULL;
        const Option *o;

        for (; words[0] && words[1]; words++)
                if (!take_word(&l, verbs, n_verbs, *words))
                        return EXIT_SUCCESS;
        l.word = *words ?: "";

        if (l.open_option)
                kind = xstrdup(l.open_option->argument);
        else if (l.verb && l.word[0] != '-')
                kind = argument_name(l.verb, l.n_arguments);

        if (kind && streq(kind, "FILE"))
                return EXIT_COMPLETE_FILE;
        if (kind)
                offer_names(&l, kind);
        else if (l.verb || l.word[0] == '-')
                for (size_t i = 0; (o = option_at(&l, i)); i++)
                        print_candidate(&l, "", "--", o->name);
        else
                FOREACH_ARRAY(verb, verbs, n_verbs)
                        print_candidate(&l, "", "", (*verb)->name);
        return EXIT_SUCCESS;
}
