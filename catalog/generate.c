/* Prints the message table as a journal catalogue, or as the scdoc source of hde-messages(7). */

#include <stdio.h>

#include "base/strv.h"
#include "log/message.h"

#define LINE_COLUMNS 76

static void print_wrapped(const char *text) {
        size_t column = 0;

        while (*text) {
                size_t size = strcspn(text, " ");

                /* A line of a catalogue that begins with # or ; is a comment. */
                if (column > 0 && column + 1 + size > LINE_COLUMNS && !strchr("#;", *text)) {
                        putchar('\n');
                        column = 0;
                }
                column += (size_t) printf("%s%.*s", column > 0 ? " " : "", (int) size, text);
                text += size + strspn(text + size, " ");
        }
        putchar('\n');
}

static void print_catalogue(void) {
        printf("# The messages of hde, for journalctl -x. Generated from its message table.\n");

        for (MessageCode code = MSG_NONE + 1; code < N_MESSAGES; code++) {
                const Message *m = message_get(code);

                printf("\n-- %s\nSubject: %s %s\nDefined-By: hde\nDocumentation: man:hde-messages(7)\n\n",
                       SD_ID128_TO_STRING(message_id(code)), m->code, m->subject);
                print_wrapped(m->explanation);
        }
}

static void print_for_scdoc(const char *text) {
        for (const char *p = text; *p; p++) {
                if (strchr(p == text ? "\\*_-.#;[]|`" : "\\*_", *p))
                        putchar('\\');
                putchar(*p);
        }
        putchar('\n');
}

static int compare_codes(const void *a, const void *b) {
        return strcmp(message_get(*(const MessageCode *) a)->code, message_get(*(const MessageCode *) b)->code);
}

static void print_manual(void) {
        MessageCode codes[N_MESSAGES - 1];

        for (size_t i = 0; i < ELEMENTSOF(codes); i++)
                codes[i] = (MessageCode) (MSG_NONE + 1 + i);
        qsort(codes, ELEMENTSOF(codes), sizeof codes[0], compare_codes);

        printf("hde-messages(7)\n\n"
               "# NAME\n\n"
               "hde-messages - the codes of hde's errors, warnings and notices\n\n"
               "# DESCRIPTION\n\n"
               "Every message begins with its code. The last letter is *E* for an error, *W* for a warning and *I* for\n"
               "a notice. A lasting condition is logged when it begins and when it ends. A process that ends on an\n"
               "error has the exit status given below; systemd does not restart a worker after 65 or 78.\n\n"
               "Under systemd, messages go to the journal with the fields *SYSLOG_IDENTIFIER=hde*, *MESSAGE_ID* and\n"
               "*HDE_CODE*, and where they apply *HDE_NODE*, *HDE_SERVER*, *HDE_DESTINATION* and *HDE_TABLE*.\n"
               "Elsewhere they go to standard error. The daemons also add errors and warnings to the error files in\n"
               "*logdir*. These commands show all messages with their explanations, and those of one code:\n\n"
               "```\njournalctl -x SYSLOG_IDENTIFIER=hde\njournalctl HDE_CODE=%s\n```\n\n"
               "# MESSAGES\n",
               message_get(MSG_QUEUE_FULL)->code);

        FOREACH_ARRAY(code, codes, ELEMENTSOF(codes)) {
                const Message *m = message_get(*code);

                printf("\n*%s* ", m->code);
                print_for_scdoc(m->subject);
                putchar('\t');
                print_for_scdoc(m->explanation);
                printf("\n\t");
                if (m->exit_status != 0)
                        printf("Exit status %d. ", m->exit_status);
                printf("MESSAGE\\_ID=%s\n", SD_ID128_TO_STRING(message_id(*code)));
        }

        printf("\n# SEE ALSO\n\n*hde*(7), *hdectl*(1), *hde.conf*(5), *journalctl*(1)\n");
}

int main(int argc, char **argv) {
        if (argc == 2 && streq(argv[1], "catalogue"))
                print_catalogue();
        else if (argc == 2 && streq(argv[1], "manual"))
                print_manual();
        else {
                (void) fprintf(stderr, "Usage: generate-messages catalogue|manual\n");
                return EXIT_USAGE;
        }
        return fflush(stdout) == EOF || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
