#pragma once

/* Reads libconfig groups according to tables of Setting, and collects the mistakes. Only config/parse/ uses this
 * header. */

#include <libconfig.h>

#include "config/config.h"

typedef struct Reader {
        Config *config;
        char *folder; /* the folder of the configuration file */
        ErrorList *problems;
        size_t first_problem;
        unsigned *lines; /* the line of each problem from first_problem on; the problems are sorted by line */
        size_t n_lines;
        size_t n_mistakes;
        bool only_receives; /* the file has `receive`, and neither servers nor tables */
} Reader;

typedef struct Setting Setting;

/* A value from the file, or a default. */
typedef struct Item {
        const Setting *setting;
        const char *name;
        unsigned line;
        const char *text;             /* without white space around it; NULL for a list or group */
        const config_setting_t *node; /* NULL for a default */
} Item;

/* Stores the item in FIELD, or reports a mistake. */
typedef void (*ItemParser)(Reader *r, const Item *item, void *field);

/* One row of a table of settings; the table ends with an empty row. Settings are parsed in the table's order, so a
 * parser may rely on the rows above it. */
struct Setting {
        const char *name;
        ItemParser parse;
        size_t offset;        /* of the field; a parser that wants the whole object has 0 */
        const char *fallback; /* the default, as it would be written */
        const char *required; /* an example, if the setting must be given */
        uint64_t min, max;
        const char *choices[2]; /* for false and for true */
        bool aggregate;         /* the value may also be a list or a group */
        bool for_sending;       /* not required in the file of a machine that only receives */
};

void reader_done(Reader *r);

/* Report a mistake or a notice. LINE may be 0. Pass the result to error_hint(); it is NULL once there are too many
 * mistakes to list. */
Error *reader_mistake(Reader *r, unsigned line, const char *format, ...) _printf_(3, 4);
Error *reader_notice(Reader *r, unsigned line, const char *format, ...) _printf_(3, 4);
/* Reports ERROR as a mistake, adding the file and line. */
void reader_adopt(Reader *r, unsigned line, const Error *error);
/* Reports a mistake of the form "Expected WHAT for NAME, but found TEXT." */
Error *reader_expected(Reader *r, const Item *item, const char *what);
/* Reports that ITEM names no known KIND. The hint suggests the nearest name if that is close, and is HINT otherwise. */
void reader_unknown(Reader *r, const Item *item, const char *kind, const Nearest *nearest, const char *hint);
char *reader_location(const Reader *r, unsigned line);

/* Adds a value to the configuration's hash. */
void reader_hash(Reader *r, const void *data, size_t size);
void reader_hash_text(Reader *r, const char *text);

/* Reads a group into OBJECT. WHAT names the group in messages, as in "a server". A plain value in place of the group is
 * taken as the table's first setting. */
void read_group(Reader *r, const Item *item, const char *what, const Setting *settings, void *object);
/* Calls PARSE for each element, unless there are more than the setting's maximum. A lone value is a list of one. */
void read_list(Reader *r, const Item *item, ItemParser parse, void *object);
size_t item_length(const Item *item);
/* The line of the INDEXth element of a list. */
unsigned item_element_line(const Item *item, size_t index);
/* The line of a group's setting, or 0 if it is not given. */
unsigned item_member_line(const Item *item, const char *name);

/* Parsers for the tables of settings. The comment after each gives the type of its field. */
void parse_flag(Reader *r, const Item *item, void *field);     /* bool */
void parse_choice(Reader *r, const Item *item, void *field);   /* bool */
void parse_count(Reader *r, const Item *item, void *field);    /* unsigned */
void parse_size(Reader *r, const Item *item, void *field);     /* uint64_t */
void parse_duration(Reader *r, const Item *item, void *field); /* uint64_t */
void parse_name(Reader *r, const Item *item, void *field);     /* char * */
void parse_path(Reader *r, const Item *item, void *field);     /* char *; relative to the configuration's folder */
void parse_url(Reader *r, const Item *item, void *field);      /* Endpoint */

/* Returns an absolute path with no empty or "." components, or NULL after reporting a mistake. */
char *read_path(Reader *r, const Item *item, const char *base);
char *path_tidy(const char *base, const char *path);
/* Completes an endpoint once its owner's name is known. KIND is "server" or "destination". */
void endpoint_set_name(Endpoint *e, const char *kind, const char *name);
/* Reports the later of two things of one KIND whose names compare as equal. */
void report_name_clash(Reader *r, unsigned line, const char *kind, const char *name, const char *earlier);

/* These parsers take the DestinationConfig, whose url must already be parsed. */
void parse_topic(Reader *r, const Item *item, void *destination);
void parse_group_access(Reader *r, const Item *item, void *destination);
void parse_options(Reader *r, const Item *item, void *destination);

/* The parsers of the four top-level lists. Each takes the Config. */
void parse_nodes(Reader *r, const Item *item, void *config);
void parse_servers(Reader *r, const Item *item, void *config);
void parse_destinations(Reader *r, const Item *item, void *config);
void parse_tables(Reader *r, const Item *item, void *config);

/* load_receive.c */
void parse_receive(Reader *r, const Item *item, void *config);
void parse_tls(Reader *r, const Item *item, void *field);   /* TlsConfig */
void parse_allow(Reader *r, const Item *item, void *field); /* char ** */
/* Checks that the destination D, parsed from ITEM, has `tls` and `allow` exactly where they are needed. */
void check_destination_ends(Reader *r, const Item *item, const DestinationConfig *d);
