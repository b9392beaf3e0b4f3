#include "config/url.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/strv.h"

static char *percent_decode(const char *text, size_t size) {
        Buffer b = {};

        for (size_t i = 0; i < size; i++) {
                char c = text[i];

                if (c == '%' && i + 2 < size && isxdigit((uint8_t) text[i + 1]) && isxdigit((uint8_t) text[i + 2])) {
                        c = (char) strtoul((char[]){text[i + 1], text[i + 2], 0}, NULL, 16);
                        i += 2;
                }
                buffer_putc(&b, c);
        }
        return buffer_take_string(&b);
}

char *url_take_password(const char *url, char **ret_password) {
        const char *slashes = strstr(url, "://"), *p = slashes ? slashes + 3 : url;
        size_t size = strcspn(p, "@/");
        const char *colon = memchr(p, ':', size);
        _cleanup_(buffer_done) Buffer rest = {};
        _cleanup_free_ char *password = NULL;
        char separator = '?';

        *ret_password = NULL;
        if (!slashes)
                return xstrdup(url);

        if (p[size] == '@' && colon) {
                password = percent_decode(colon + 1, (size_t) (p + size - colon - 1));
                buffer_put(&rest, url, (size_t) (colon - url));
                p += size;
        } else
                buffer_put(&rest, url, (size_t) (p - url));

        size = strcspn(p, "?");
        buffer_put(&rest, p, size);
        for (p += size; *p; p += size) {
                const char *value = startswith(++p, "password=");

                size = strcspn(p, "&");
                if (value)
                        string_replace(&password, percent_decode(value, (size_t) (p + size - value)));
                else {
                        buffer_printf(&rest, "%c%.*s", separator, (int) size, p);
                        separator = '&';
                }
        }

        if (password && strpbrk(password, "\r\n"))
                return xstrdup(url);
        if (!isempty(password))
                *ret_password = TAKE_PTR(password);
        return buffer_take_string(&rest);
}

bool url_may_hold_secret(const char *url) {
        _cleanup_free_ char *text = percent_decode(url, strlen(url));
        const char *slashes = strstr(text, "://"), *at = strrchr(text, '@');
        const char *colon = strchr(slashes ? slashes + 3 : text, ':');

        return (colon && at && colon < at) || strcasestr(text, "pass") || strcasestr(text, "secret") ||
               strcasestr(text, "key=");
}
