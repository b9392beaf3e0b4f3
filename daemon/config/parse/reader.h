#pragma once

/* Reads libconfig's groups by tables of settings, and collects the mistakes. Only the loader's own files use it. */

#include <libconfig.h>

#include "config/config.h"

typedef struct Reader {
        Config *config;
        char *folder; /* the file's own */
        ErrorList *problems;
        size_t first_problem;
        unsigned *lines; /* of each problem from the first on, which are kept in that order */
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

/* Stores the item in FIELD, or reports why not. */
typedef void (*ItemParser)(Reader *r, const Item *item, void *field);

/* A table of these ends with an empty row. Its settings are read in its order, so a row may rely on those above. */
struct Setting {
        const char *name;
        ItemParser parse;
        size_t offset;        /* of the field; a parser that wants the whole object has 0 */
        const char *fallback; /* the default, as it would be written */
        const char *required; /* an example, if the setting must be given */
        uint64_t min, max;
        const char *choices[2]; /* for false and for true */
        bool aggregate;         /* it takes a list or group too */
        bool for_sending;       /* a file that only receives does not need it */
};

void reader_done(Reader *r);

/* The line may be 0. The result is for error_hint(), and NULL once there are too many mistakes to list. */
Error *reader_mistake(Reader *r, unsigned line, const char *format, ...) _printf_(3, 4);
Error *reader_notice(Reader *r, unsigned line, const char *format, ...) _printf_(3, 4);
/* Reports an error that does not yet say where it is. */
void reader_adopt(Reader *r, unsigned line, const Error *error);
/* "NAME is "TEXT"; expected WHAT." */
Error *reader_expected(Reader *r, const Item *item, const char *what);
/* "There is no KIND named ...", with the nearest name as the hint if it is close, else HINT. */
void reader_unknown(Reader *r, const Item *item, const char *kind, const Nearest *nearest, const char *hint);
char *reader_location(const Reader *r, unsigned line);

/* Makes a value count in the configuration's hash. */
void reader_hash(Reader *r, const void *data, size_t size);
void reader_hash_text(Reader *r, const char *text);

/* Reads a group into OBJECT. WHAT is as in "a server". A plain value stands for the table's first setting. */
void read_group(Reader *r, const Item *item, const char *what, const Setting *settings, void *object);
/* Calls PARSE for each element, unless there are more than the setting's maximum. A lone value is a list of one. */
void read_list(Reader *r, const Item *item, ItemParser parse, void *object);
size_t item_length(const Item *item);
/* The line of the INDEXth element of a list. */
unsigned item_element_line(const Item *item, size_t index);
/* The line of a group's setting, or 0 if it is not given. */
unsigned item_member_line(const Item *item, const char *name);

/* Parsers for the tables, by the type of their field. */
void parse_flag(Reader *r, const Item *item, void *field);     /* bool */
void parse_choice(Reader *r, const Item *item, void *field);   /* bool */
void parse_count(Reader *r, const Item *item, void *field);    /* unsigned */
void parse_size(Reader *r, const Item *item, void *field);     /* uint64_t */
void parse_duration(Reader *r, const Item *item, void *field); /* uint64_t */
void parse_name(Reader *r, const Item *item, void *field);     /* char * */
void parse_path(Reader *r, const Item *item, void *field);     /* char *; starts at the file's folder */
void parse_url(Reader *r, const Item *item, void *field);      /* Endpoint */

/* An absolute path with no empty or "." parts, or NULL after a mistake. */
char *read_path(Reader *r, const Item *item, const char *base);
char *path_tidy(const char *base, const char *path);
/* Completes an endpoint once its owner's name is known. KIND is "server" or "destination". */
void endpoint_set_name(Endpoint *e, const char *kind, const char *name);
/* Reports the later of two things of one KIND whose names compare as equal. */
void report_name_clash(Reader *r, unsigned line, const char *kind, const char *name, const char *earlier);

/* Each takes the DestinationConfig, whose url has been read. */
void parse_topic(Reader *r, const Item *item, void *destination);
void parse_group_access(Reader *r, const Item *item, void *destination);
void parse_options(Reader *r, const Item *item, void *destination);

/* The four lists. Each takes the Config. */
void parse_nodes(Reader *r, const Item *item, void *config);
void parse_servers(Reader *r, const Item *item, void *config);
void parse_destinations(Reader *r, const Item *item, void *config);
void parse_tables(Reader *r, const Item *item, void *config);

/* load_receive.c */
void parse_receive(Reader *r, const Item *item, void *config);
void parse_tls(Reader *r, const Item *item, void *field);   /* TlsConfig */
void parse_allow(Reader *r, const Item *item, void *field); /* char ** */
/* Whether `tls` and `allow` are where they belong, in the destination D that ITEM has given. */
void check_destination_ends(Reader *r, const Item *item, const DestinationConfig *d);
