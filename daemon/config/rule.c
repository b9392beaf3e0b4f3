#include "config/rule.h"

#include "base/strv.h"
#include "change/identifier.h"
#include "change/table.h"

bool rule_covers_schema(const TableRule *rule, const char *schema) {
        return rule_is_for_all_schemas(rule) ? !streq(schema, "hde") : streq(rule->schema, schema);
}

char *rule_label(const TableRule *rule) {
        if (rule->name)
                return table_label(rule->schema, rule->name);
        return xasprintf("%s.*", rule_is_for_all_schemas(rule) ? "*" : rule->schema);
}

void table_rule_done(TableRule *rule) {
        FOREACH_ARRAY(send, rule->sends, rule->n_sends) {
                free(send->to);
                free(send->where);
                free(send->as_schema);
                free(send->as_name);
        }
        free(rule->sends);
        free(rule->location);
        free(rule->schema);
        free(rule->name);
        free(rule->server);
        free(rule->origin);
        strv_free(rule->columns);
        *rule = (TableRule){};
}

void table_rule_copy(const TableRule *rule, TableRule *ret) {
        _cleanup_(buffer_done) Buffer b = {};
        Cursor c;

        table_rule_encode(rule, &b);
        c = cursor_of(b.data, b.size);
        table_rule_decode(&c, ret);
        ret->location = xstrdup(rule->location);
}

/* The fields in the order of their declaration; a flag is one byte, and the sends follow their count. */
void table_rule_encode(const TableRule *rule, Buffer *out) {
        buffer_put_string(out, rule->schema);
        buffer_put_string(out, rule->name);
        buffer_put_string(out, rule->server);
        buffer_putc(out, rule->exclude);
        buffer_putc(out, rule->insert_only);
        buffer_put_string(out, rule->origin);
        buffer_put_strv(out, rule->columns);
        buffer_put_varint(out, rule->n_sends);
        FOREACH_ARRAY(send, rule->sends, rule->n_sends) {
                buffer_put_string(out, send->to);
                buffer_put_string(out, send->where);
                buffer_put_string(out, send->as_schema);
                buffer_put_string(out, send->as_name);
        }
}

void table_rule_decode(Cursor *c, TableRule *ret) {
        *ret = (TableRule){};
        ret->schema = cursor_required_string(c);
        ret->name = cursor_string(c);
        ret->server = cursor_string(c);
        ret->exclude = cursor_u8(c);
        ret->insert_only = cursor_u8(c);
        ret->origin = cursor_string(c);
        ret->columns = cursor_strv(c);
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                SendRule *send = ARRAY_ADD(ret->sends, ret->n_sends);

                send->to = cursor_required_string(c);
                send->where = cursor_string(c);
                send->as_schema = cursor_string(c);
                send->as_name = cursor_string(c);
        }
}

/* Consumes one part of a table name. Leaves *RET NULL if the part is *. */
static bool take_part(const char **p, char **ret) {
        *p = blanks_skip(*p);
        if (**p == '*')
                ++*p;
        else if (!(*ret = identifier_take(p)))
                return false;
        *p = blanks_skip(*p);
        return true;
}

int table_name_parse(const char *text, char **ret_schema, char **ret_name) {
        _cleanup_free_ char *schema = NULL, *name = NULL;

        if (!take_part(&text, &name))
                return -EINVAL;
        if (*text == '.') {
                schema = TAKE_PTR(name);
                text++;
                if (!take_part(&text, &name) || (!schema && name))
                        return -EINVAL;
                if (!schema)
                        schema = xstrdup("");
        }
        if (*text)
                return -EINVAL;

        *ret_schema = TAKE_PTR(schema);
        *ret_name = TAKE_PTR(name);
        return 0;
}
