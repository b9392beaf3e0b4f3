#include "change/sql_type.h"

#include "base/strv.h"

#define SECOND_DIGITS_DEFAULT 6

TypeDetails sql_type_details(const char *type) {
        static const struct {
                const char *name;
                TypeDetails details;
        } fixed[] = {
                {"smallint", {.precision = 16}}, {"integer", {.precision = 32}},
                {"bigint", {.precision = 64}},   {"oid", {.precision = 32, .is_unsigned = true}},
                {"real", {.precision = 24}},     {"double precision", {.precision = 53}},
                {"uuid", {.is_uuid = true}},
        };
        const char *modifier = strchr(type, '(');
        char *end = NULL;
        long first = modifier ? strtol(modifier + 1, &end, 10) : 0;

        FOREACH_ARRAY(known, fixed, ELEMENTSOF(fixed))
                if (streq(type, known->name))
                        return known->details;

        /* The names of users' types have a schema. */
        if (strpbrk(type, "[."))
                return (TypeDetails){};
        if (startswith(type, "character(") || startswith(type, "character varying("))
                return (TypeDetails){.length = (uint32_t) first};
        if (end && startswith(type, "numeric("))
                return (TypeDetails){.precision = (uint32_t) first,
                                     .scale = *end == ',' ? (int32_t) strtol(end + 1, NULL, 10) : 0};
        if (startswith(type, "time") || startswith(type, "interval"))
                return (TypeDetails){.scale = modifier ? (int32_t) first : SECOND_DIGITS_DEFAULT};
        return (TypeDetails){};
}
