#include "wire/certificate.h"

#include "base/text.h"

#define WARNING_DAYS 30

DEFINE_CLEANUP(X509_STORE_CTX *, X509_STORE_CTX_free)

Chain *chain_of_peer(const SSL *ssl) {
        Chain *chain = X509_chain_up_ref(SSL_get0_verified_chain(ssl));

        if (!chain)
                out_of_memory();
        return chain;
}

Chain *chain_free(Chain *chain) {
        sk_X509_pop_free(chain, X509_free);
        return NULL;
}

char *chain_name(const Chain *chain) {
        const X509_NAME *subject = X509_get_subject_name(sk_X509_value(chain, 0));
        int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1), size;
        unsigned char *text = NULL;
        char *name;

        if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
                return NULL;

        size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
        name = size > 0 && !memchr(text, 0, (size_t) size) ? xstrndup((const char *) text, (size_t) size) : NULL;
        OPENSSL_free(text);
        return name;
}

bool chain_is_trusted(Chain *chain, SSL_CTX *context) {
        _cleanup_(X509_STORE_CTX_freep) X509_STORE_CTX *check = X509_STORE_CTX_new();

        if (!check || !X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), sk_X509_value(chain, 0), chain))
                out_of_memory();
        return X509_STORE_CTX_set_default(check, "ssl_client") && X509_verify_cert(check) > 0;
}

/* A part of a day counts as a whole day. */
static int days_left(const X509 *certificate) {
        int days = 0, seconds = 0;

        (void) ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(certificate));
        return days + (seconds > 0);
}

static void warn_of_end(const char *what, int days, Error *error) {
        if (days > 0)
                error_fill(error, 0, MSG_CERTIFICATE_EXPIRING, "The certificate %s expires within %d day%s.", what,
                           days, plural((uint64_t) days));
        else
                error_fill(error, 0, MSG_CERTIFICATE_EXPIRING, "The certificate %s has expired.", what);
}

bool chain_expires_soon(const Chain *chain, const char *whose, Error *ret) {
        for (int i = 0; i < sk_X509_num(chain); i++) {
                int days = days_left(sk_X509_value(chain, i));

                if (days > WARNING_DAYS)
                        continue;

                _cleanup_free_ char *what = xasprintf("of %s%s", i > 0 ? "the authority of " : "", whose);
                warn_of_end(what, days, ret);
                error_hint(ret, i > 0 ? "Give both ends certificates from a new authority."
                                      : "Replace it on that machine, which cannot connect once it has expired.");
                return true;
        }
        return false;
}

void certificate_check_dates(SSL_CTX *context, const TlsConfig *config, ErrorList *problems) {
        const X509 *certificate = SSL_CTX_get0_certificate(context);
        int days = days_left(certificate);
        Error *error;

        if (X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0) {
                error = error_list_add(problems);
                error_fill(error, 0, MSG_TLS_FILES, "The certificate %s is not valid yet.", config->cert);
                error_hint(error, "Check this machine's clock.");
        } else if (days <= WARNING_DAYS) {
                error = error_list_add(problems);
                warn_of_end(config->cert, days, error);
                if (days <= 0)
                        error->code = MSG_TLS_FILES;
                error_hint(error, "Replace it. At a receiver, run hdectl reload then.");
        }
}
