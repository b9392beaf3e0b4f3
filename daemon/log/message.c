#include "log/message.h"

#include <syslog.h>

#include "base/checksum.h"
#include "base/strv.h"
#include "base/text.h"

/* Each MESSAGE_ID is derived from this seed and the code. Changing the seed would break the link between existing
 * journal entries and the catalogue. */
#define MESSAGE_ID_SEED UINT64_C(0x6864652e6d736773)

static const Message messages[N_MESSAGES] = {
#define MESSAGE(name, ...) [MSG_##name] = {__VA_ARGS__},
#include "base/message-table.h"
#undef MESSAGE
};

const Message *message_get(MessageCode code) {
        assert(code < N_MESSAGES);

        return &messages[code == MSG_NONE ? MSG_COMMAND_FAILED : code];
}

int message_priority(MessageCode code) {
        const char *text = message_get(code)->code;
        char letter = text[strlen(text) - 1];

        return letter == 'E' ? LOG_ERR : letter == 'W' ? LOG_WARNING : LOG_INFO;
}

sd_id128_t message_id(MessageCode code) {
        const char *text = message_get(code)->code;
        sd_id128_t id;

        store_u64(id.bytes, checksum(text, strlen(text), MESSAGE_ID_SEED));
        store_u64(id.bytes + 8, checksum(text, strlen(text), MESSAGE_ID_SEED + 1));
        return id;
}

static void put_part(Buffer *b, const char *separator, const char *text) {
        if (isempty(text))
                return;
        buffer_puts(b, separator);
        text_put_printable(b, text, strlen(text));
}

char *error_to_text(const Error *error, bool with_detail, const char *separator) {
        Buffer b = {};

        buffer_puts(&b, message_get(error->code)->code);
        put_part(&b, " ", error->message ? error->message : message_get(error->code)->subject);
        if (with_detail)
                put_part(&b, separator, error->detail);
        put_part(&b, separator, error->hint);
        return buffer_take_string(&b);
}

char *error_to_line(const Error *error, bool with_detail) {
        return error_to_text(error, with_detail, " ");
}

MessageCode error_line_code(const char *line) {
        for (MessageCode code = MSG_NONE + 1; line && code < N_MESSAGES; code++) {
                const char *rest = startswith(line, message_get(code)->code);

                if (rest && *rest == ' ')
                        return code;
        }
        return MSG_NONE;
}

void error_from_line(const char *line, Error *ret) {
        MessageCode code = error_line_code(line);

        if (code == MSG_NONE)
                error_fill(ret, 0, MSG_COMMAND_FAILED, "%s", line);
        else
                error_fill(ret, 0, code, "%s", line + strlen(message_get(code)->code) + 1);
}
