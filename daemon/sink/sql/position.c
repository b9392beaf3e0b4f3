#include "sink/sql/position.h"

#include <stdio.h>

#include "base/strv.h"

int sql_claim_draw(SqlClaim *ret, Error *error) {
        sd_id128_t fence;
        int r;

        r = sd_id128_randomize(&fence);
        if (r < 0)
                return error_set(error, r, MSG_COMMAND_FAILED, "Cannot get random bytes: %m.");

        *ret = (SqlClaim){};
        sd_id128_to_string(fence, ret->fence);
        return 0;
}

static const char *format_position(Position position, ShortText *text) {
        (void) snprintf(text->s, sizeof text->s, "%" PRIi64, (int64_t) position);
        return text->s;
}

void sql_position_parameters(const Sink *s, const SqlClaim *claim, const Progress *progress,
                             SqlPositionParameters *ret) {
        *ret = (SqlPositionParameters){
                .values = {s->spec.config->hdeid, s->spec.server->name, s->spec.destination->name},
        };
        if (!claim)
                return;

        ret->values[3] = claim->fence;
        if (!progress)
                return;

        ret->values[4] = format_position(claim->position, &ret->previous);
        ret->values[5] = sd_id128_to_string(progress->init_id, ret->init_id);
        if (progress->stamp != 0)
                (void) snprintf(ret->init_id + SD_ID128_STRING_MAX - 1, sizeof ret->init_id - SD_ID128_STRING_MAX + 1,
                                ":%016" PRIx64, progress->stamp);
        ret->values[6] = format_position(progress->position, &ret->next);
        ret->values[7] = progress->tables;
}

static bool parse_init_id(const char *text, Progress *progress) {
        size_t size = strcspn(text, ":");
        _cleanup_free_ char *id = xstrndup(text, size);
        char *end = (char *) text + size;

        if (*end == ':')
                progress->stamp = strtoull(end + 1, &end, 16);
        return *end == 0 && sd_id128_from_string(id, &progress->init_id) >= 0;
}

int sql_position_parse(const Sink *s, const char *init_id, const char *position, const char *tables, SqlClaim *claim,
                       Progress *ret, Error *error) {
        Progress progress = {.position = (Position) strtoll(position ?: "", NULL, 10)};
        ShortText spelled;
        int r;

        if (!streq_ptr(position, format_position(progress.position, &spelled)) ||
            (init_id && !parse_init_id(init_id, &progress))) {
                r = error_set(error, -EBADMSG, MSG_DESTINATION_TABLE,
                              "The position of server %s at destination %s is not one that hde wrote.",
                              s->spec.server->name, s->spec.destination->name);
                error_hint(error, "Delete that row of hde's position table, then run: hdectl resync %s:%s",
                           s->spec.server->name, s->spec.destination->name);
                return r;
        }

        if (claim)
                claim->position = progress.position;
        progress.tables = xstrdup(tables);
        *ret = progress;
        return 0;
}

int sql_refuse_fenced(const Sink *s, Error *error) {
        int r = error_set(error, -ESTALE, MSG_DESTINATION_FENCED,
                          "Someone else has claimed or changed the position of server %s at destination %s.",
                          s->spec.server->name, s->spec.destination->name);

        error_hint(error, "Stop the other sender. If it belongs to another installation, give each its own hdeid.");
        return r;
}

int sql_refuse_failed(const Sink *s, Error *error) {
        return error_set(error, -EIO, MSG_DESTINATION_REJECTED,
                         "The transaction at destination %s has failed and can only be rolled back.",
                         s->spec.destination->name);
}
