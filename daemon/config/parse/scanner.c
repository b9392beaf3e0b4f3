#include "config/parse/scanner.h"

#include <iconv.h>
#include <strings.h>

#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"

#define QUOTES_HINT "Put the value in double quotes. A quote inside it is written \\\"."

typedef struct Scanner {
        const char *at;
        unsigned line;
        unsigned depth;
        bool in_options;
        unsigned long_string_line; /* the line of the first string that spans several lines, or 0 */
        Buffer out;
        unsigned out_line;
        Error *error;
} Scanner;

static int scanner_fail(Scanner *s, unsigned line, const char *message, const char *hint) {
        error_fill(s->error, -EINVAL, MSG_CONFIG, "%s", message);
        if (s->long_string_line > 0 && s->long_string_line < line)
                error_hint(s->error,
                           "The string that begins on line %u runs over that line's end. Is its closing "
                           "quote missing? If not: %s",
                           s->long_string_line, hint);
        else
                error_hint(s->error, "%s", hint);
        s->line = line;
        return -EINVAL;
}

/* Returns the character at P, converting full-width and typographic forms to ASCII. */
static int fold_to_ascii(const char *p, size_t *ret_size) {
        const uint8_t *u = (const uint8_t *) p;

        *ret_size = 3;
        if (u[0] == 0xef && u[1] == 0xbc && u[2] >= 0x81 && u[2] <= 0xbf)
                return u[2] - 0x81 + '!';
        if (u[0] == 0xef && u[1] == 0xbd && u[2] >= 0x80 && u[2] <= 0x9e)
                return u[2] - 0x80 + '`';
        if (u[0] == 0xe2 && u[1] == 0x80 && u[2] >= 0x98 && u[2] <= 0x9e)
                return u[2] < 0x9c ? '\'' : '"';
        *ret_size = 1;
        return u[0];
}

static int scanner_peek(const Scanner *s) {
        size_t size;

        return fold_to_ascii(s->at, &size);
}

static void scanner_advance(Scanner *s) {
        size_t size;

        s->line += fold_to_ascii(s->at, &size) == '\n';
        s->at += size;
}

static bool at_any(const Scanner *s, const char *characters) {
        return *s->at && strchr(characters, scanner_peek(s));
}

static bool at_comment(const Scanner *s) {
        return scanner_peek(s) == '#' || startswith(s->at, "//") || startswith(s->at, "/*");
}

/* Moves past white space, comments and any of ALSO. */
static int scanner_skip(Scanner *s, const char *also) {
        for (;;) {
                if (startswith(s->at, "/*")) {
                        const char *end = strstr(s->at + 2, "*/");

                        if (!end)
                                return scanner_fail(s, s->line, "A comment begins here with /* and never ends.",
                                                    "Close it with */.");
                        while (s->at < end + 2)
                                scanner_advance(s);
                } else if (at_comment(s))
                        s->at += strcspn(s->at, "\n");
                else if (*s->at == '\n' || at_any(s, also))
                        scanner_advance(s);
                else if (blank_size(s->at) > 0)
                        s->at += blank_size(s->at);
                else
                        return 0;
        }
}

/* Adds line breaks until the output is on the same line as the input. Call this only before names and values: libconfig
 * gives a list element the line of the token after it, so commas and closing brackets must stay on the line of what
 * they follow. */
static void pad_to_input_line(Scanner *s) {
        for (; s->out_line < s->line; s->out_line++)
                buffer_putc(&s->out, '\n');
}

/* Copies a string's contents. Backslash escapes apply only between ASCII double quotes, and libconfig decodes them. */
static int put_string_contents(Scanner *s) {
        bool plain = (uint8_t) *s->at < 0x80, escapes = *s->at == '"';
        unsigned line = s->line;
        int quote = scanner_peek(s);

        for (scanner_advance(s); plain ? *s->at != quote : scanner_peek(s) != quote;) {
                size_t size = *s->at ? utf8_character_size(s->at, strnlen(s->at, 4)) : 0;

                if (!*s->at)
                        return scanner_fail(s, line, "A string begins here and has no closing quote.", QUOTES_HINT);
                if (size == 0)
                        return scanner_fail(s, s->line, "A string is not valid UTF-8.", "Save the file as UTF-8.");
                if (escapes && startswith(s->at, "\\x00"))
                        return scanner_fail(s, s->line, "A string holds \\x00, which would end it early.",
                                            "Write a backslash that stands for itself as \\\\.");

                if (escapes && s->at[0] == '\\' && (s->at[1] == '\\' || s->at[1] == '"'))
                        size = 2;
                else if (!escapes && (*s->at == '\\' || *s->at == '"'))
                        buffer_putc(&s->out, '\\');

                if (*s->at == '\n') {
                        s->line++;
                        s->out_line++;
                }
                buffer_put(&s->out, s->at, size);
                s->at += size;
        }
        scanner_advance(s);
        if (s->line > line && s->long_string_line == 0)
                s->long_string_line = line;
        return 0;
}

/* Adjacent strings are concatenated, as in C. In a list they more likely mean a missing comma, which is reported. */
static int put_string(Scanner *s, bool in_list) {
        for (;;) {
                int r;

                buffer_putc(&s->out, '"');
                r = put_string_contents(s);
                if (r < 0)
                        return r;
                buffer_putc(&s->out, '"');

                if (*s->at && !blank_size(s->at) && !at_any(s, ",;)]}\"") && !at_comment(s))
                        return scanner_fail(s, s->line, "Expected ; or , after the closing quote of a string.",
                                            QUOTES_HINT);
                if (at_any(s, "\"") && !in_list)
                        return scanner_fail(s, s->line, "Two quotes stand side by side in a string.", QUOTES_HINT);

                r = scanner_skip(s, "");
                if (r < 0 || !at_any(s, "\"'"))
                        return r;
                if (in_list)
                        return scanner_fail(s, s->line, "Expected a comma between two strings of a list.",
                                            "Add the comma, or make them one string.");
        }
}

/* Copies a run of letters, digits and characters in ALSO. Returns its length. */
static size_t put_word(Scanner *s, const char *also) {
        size_t n = 0;

        for (; ascii_is_letter(scanner_peek(s)) || ascii_is_digit(scanner_peek(s)) || at_any(s, also);
             scanner_advance(s), n++)
                buffer_putc(&s->out, (char) scanner_peek(s));
        return n;
}

static void skip_blanks_in_line(Scanner *s) {
        while (*s->at != '\n' && blank_size(s->at) > 0)
                s->at += blank_size(s->at);
}

/* Whether a word follows on this line that is not the name of the next setting, as in 256 MiB. */
static bool unit_follows(Scanner s) {
        skip_blanks_in_line(&s);
        if (!ascii_is_letter(scanner_peek(&s)))
                return false;
        while (ascii_is_letter(scanner_peek(&s)))
                scanner_advance(&s);
        skip_blanks_in_line(&s);
        return !*s.at || at_any(&s, ",;)]}\n") || at_comment(&s);
}

static int put_bare_value(Scanner *s) {
        bool number = ascii_is_digit(scanner_peek(s)), boolean;
        const char *word, *rest;
        size_t start;

        buffer_putc(&s->out, '"');
        start = s->out.size;
        if (put_word(s, "_-+.*@") == 0)
                return scanner_fail(s, s->line, "Expected a value.", QUOTES_HINT);
        if (number && s->at[0] == ',' && ascii_is_digit(s->at[1]))
                return scanner_fail(s, s->line,
                                    "A number has a comma in it, which could be a decimal point or a separator.",
                                    "Write it without: 1048576, or 1.5 for a fraction.");

        /* A comment may directly follow only a number or a boolean. After any other word, it may be the rest of the
         * value, as in a#1. */
        word = buffer_string(&s->out) + start;
        boolean = strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0;
        if (*s->at && !blank_size(s->at) && !at_any(s, ",;)]}") && !((number || boolean) && at_comment(s)))
                return scanner_fail(s, s->line, "A value without quotes holds a character that needs them.",
                                    QUOTES_HINT);

        /* L is libconfig's mark of a 64-bit integer. */
        rest = word + (*word == '-' || *word == '+');
        rest += strspn(rest, "0123456789");
        if (rest > word && (streq(rest, "L") || streq(rest, "LL")))
                s->out.size -= strlen(rest);
        else if (boolean)
                ascii_lower_all(s->out.data + start);
        else if (number && unit_follows(*s)) {
                skip_blanks_in_line(s);
                buffer_putc(&s->out, ' ');
                put_word(s, "");
        }
        buffer_putc(&s->out, '"');
        return 0;
}

static int put_value(Scanner *s, bool in_list);

/* Called at a closing bracket or the end of the file, to check that it matches OPENER. OPENER is 0 at the top level. */
static int take_closer(Scanner *s, int opener, unsigned opener_line) {
        int closer = opener == '{' ? '}' : opener == '(' ? ')' : opener == '[' ? ']' : 0;
        _cleanup_free_ char *message = NULL;

        if (scanner_peek(s) == closer) {
                if (closer)
                        scanner_advance(s);
                return 0;
        }

        if (!opener)
                message = xasprintf("This %c closes nothing.", scanner_peek(s));
        else if (*s->at)
                message = xasprintf("Expected %c to close the %c of line %u, but found %c.", closer, opener,
                                    opener_line, scanner_peek(s));
        else
                message = xasprintf("This %c is never closed with %c.", opener, closer);
        return scanner_fail(s, *s->at ? s->line : opener_line, message, "Check that the brackets come in pairs.");
}

/* Returns whether the name is that of the group `options`. */
static bool put_name(Scanner *s) {
        size_t start = s->out.size;

        put_word(s, s->in_options ? "_-." : "_-");
        for (size_t i = start; i < s->out.size; i++)
                if (s->out.data[i] == '.')
                        s->out.data[i] = CONFIG_OPTION_DOT;
        return strcasecmp(buffer_string(&s->out) + start, "options") == 0;
}

static int put_setting(Scanner *s) {
        bool was_in_options = s->in_options;
        unsigned line = s->line;
        int r;

        if (startswith(s->at, "@include"))
                return scanner_fail(s, line, "hde does not follow @include.",
                                    "Put those settings in this file. Passwords can stay apart, with passwordfile.");
        if (!ascii_is_letter(scanner_peek(s)))
                return scanner_fail(
                        s, line, "Expected the name of a setting.",
                        "A setting is written name = value; with no quotes around the name. A comment begins "
                        "with #.");

        pad_to_input_line(s);
        s->in_options = put_name(s) || was_in_options;
        r = scanner_skip(s, "");
        if (r < 0)
                return r;
        if (!at_any(s, "=:{(["))
                return scanner_fail(
                        s, line, "Expected = after the name of a setting.",
                        "A setting is written name = value; and a value that has spaces needs double quotes. A "
                        "comment begins with #.");
        if (at_any(s, "=:"))
                scanner_advance(s);
        buffer_putc(&s->out, '=');

        r = scanner_skip(s, "");
        if (r < 0)
                return r;
        r = put_value(s, false);
        s->in_options = was_in_options;
        buffer_putc(&s->out, ';');
        return r;
}

/* Copies the members between a pair of brackets, and consumes the closing bracket. */
static int put_members(Scanner *s, int opener, unsigned opener_line) {
        bool list = opener == '(' || opener == '[';

        for (size_t n = 0;; n++) {
                int r = scanner_skip(s, ",;");

                if (r < 0)
                        return r;
                if (!*s->at || at_any(s, ")]}"))
                        return take_closer(s, opener, opener_line);

                if (!list && n == CONFIG_GROUP_SETTINGS_MAX) {
                        _cleanup_free_ char *message = xasprintf("A group has more than %zu settings.", n);

                        return scanner_fail(s, s->line, message,
                                            "Each server, destination and table has { } of its own.");
                }
                if (list && n > 0)
                        buffer_putc(&s->out, ',');
                r = list ? put_value(s, true) : put_setting(s);
                if (r < 0)
                        return r;
        }
}

/* Whether "name =" stands here. */
static bool at_setting(Scanner s) {
        if (!ascii_is_letter(scanner_peek(&s)))
                return false;
        while (ascii_is_letter(scanner_peek(&s)) || ascii_is_digit(scanner_peek(&s)) ||
               at_any(&s, s.in_options ? "_-." : "_-"))
                scanner_advance(&s);
        s.at = blanks_skip(s.at);
        return scanner_peek(&s) == '=';
}

static int put_value(Scanner *s, bool in_list) {
        unsigned line = s->line;
        int opener = scanner_peek(s), r;

        pad_to_input_line(s);
        if (at_any(s, "\"'"))
                return put_string(s, in_list);
        if (at_setting(*s))
                return in_list ? scanner_fail(s, line, "Expected an entry of a list, but found a setting.",
                                              "Put { } around the settings of each entry, and close the list with ).")
                               : scanner_fail(s, line, "Expected a value, but found a setting.", QUOTES_HINT);
        if (!at_any(s, "{(["))
                return put_bare_value(s);

        if (++s->depth > CONFIG_NESTING_MAX) {
                _cleanup_free_ char *message = xasprintf("Brackets are more than %d deep.", CONFIG_NESTING_MAX);

                return scanner_fail(s, line, message, "Check that the brackets come in pairs.");
        }
        scanner_advance(s);
        buffer_putc(&s->out, opener == '{' ? '{' : '(');
        r = put_members(s, opener, line);
        buffer_putc(&s->out, opener == '{' ? '}' : ')');
        s->depth--;
        return r;
}

/* Converts UTF-16 with a byte-order mark, which Windows saves as "Unicode", to UTF-8. Leaves OUT empty for any other
 * DATA. */
static void convert_utf16(const char *data, size_t size, Buffer *out) {
        size_t room = 2 * size;
        char *from = (char *) data, *to;
        iconv_t converter;

        if (size < 2 || (memcmp(data, "\xff\xfe", 2) != 0 && memcmp(data, "\xfe\xff", 2) != 0))
                return;
        converter = iconv_open("UTF-8", "UTF-16");
        if (converter == (iconv_t) -1)
                return;

        to = buffer_reserve(out, room);
        if (iconv(converter, &from, &size, &to, &room) != (size_t) -1)
                out->size = (size_t) (to - out->data);
        (void) iconv_close(converter);
}

/* Converts the file to UTF-8 with \n line endings. */
static int decode_to_utf8(Scanner *s, const char *data, size_t size, Buffer *out) {
        _cleanup_(buffer_done) Buffer converted = {};
        unsigned line = 1;

        convert_utf16(data, size, &converted);
        if (converted.size > 0) {
                data = converted.data;
                size = converted.size;
        }

        buffer_reserve(out, size);
        for (size_t i = 0; i < size; i++) {
                if (data[i] == 0)
                        return scanner_fail(s, line, "The file holds a NUL byte, so it is not text in UTF-8.",
                                            "Save it as plain text, in UTF-8.");
                if (data[i] == '\r' && i + 1 < size && data[i + 1] == '\n')
                        continue;
                line += data[i] == '\r' || data[i] == '\n';
                buffer_putc(out, data[i] == '\r' ? '\n' : data[i]);
        }
        return 0;
}

int config_scan(const char *data, size_t size, char **ret, unsigned *line, Error *error) {
        Scanner s = {.line = 1, .out_line = 1, .error = error};
        _cleanup_(buffer_done) Buffer text = {};
        int r;

        r = decode_to_utf8(&s, data, size, &text);
        if (r >= 0) {
                s.at = buffer_string(&text);
                r = put_members(&s, 0, 0);
        }
        if (r < 0) {
                buffer_done(&s.out);
                *line = s.line;
                return r;
        }

        *ret = buffer_take_string(&s.out);
        return 0;
}
