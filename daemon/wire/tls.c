#include "wire/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define CHAIN_BYTES_MAX (32 * KIB)

static const char *library_reason(void) {
        return ERR_reason_error_string(ERR_peek_error()) ?: "no reason is given";
}

static int check_readable(const char *setting, const char *path, Error *error) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        struct stat st;
        int r;

        r = fd < 0 || fstat(fd, &st) < 0 ? -errno : S_ISREG(st.st_mode) ? 0 : S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
        if (r >= 0)
                return 0;

        error_fill(error, r, MSG_TLS_FILES, "Cannot read %s, the %s of tls: %m.", path, setting);
        error_hint(error, r == -EACCES
                                  ? "Give hde's system user read access to the file: chown root:hde, chmod 640."
                                  : "Check that setting. A relative path starts at the configuration file's folder.");
        return -EINVAL;
}

static int refuse_file(const char *setting, const char *path, const char *hint, Error *error) {
        error_fill(error, -EINVAL, MSG_TLS_FILES, "Cannot use %s as the %s of tls: %s.", path, setting,
                   library_reason());
        error_hint(error, "%s", hint);
        return -EINVAL;
}

/* Without this, OpenSSL would ask on the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *userdata) {
        return -1;
}

static int load_files(SSL_CTX *context, const TlsConfig *config, Error *error) {
        int r;

        r = check_readable("ca", config->ca, error);
        if (r >= 0)
                r = check_readable("cert", config->cert, error);
        if (r >= 0)
                r = check_readable("key", config->key, error);
        if (r < 0)
                return r;

        ERR_clear_error();
        if (!SSL_CTX_load_verify_file(context, config->ca))
                return refuse_file("ca", config->ca, "Name the authority's certificate, in PEM form.", error);
        if (!SSL_CTX_use_certificate_chain_file(context, config->cert))
                return refuse_file("cert", config->cert, "Name this machine's certificate, in PEM form.", error);
        if (!SSL_CTX_use_PrivateKey_file(context, config->key, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(context))
                return refuse_file("key", config->key,
                                   "Name the private key of that certificate, in PEM form and without a passphrase.",
                                   error);
        return 0;
}

int tls_context_new(const TlsConfig *config, bool receiver, SSL_CTX **ret, Error *error) {
        _cleanup_(SSL_CTX_freep) SSL_CTX *context = SSL_CTX_new(receiver ? TLS_server_method() : TLS_client_method());
        int r;

        if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION))
                return error_set(error, -EINVAL, MSG_TLS_FILES, "OpenSSL offers no TLS 1.3: %s.", library_reason());

        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        /* Every authority in ca is trusted, also an intermediate one whose root is not there. The flag is on the store,
         * which chain_is_trusted() uses too. */
        (void) X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
        SSL_CTX_set_max_cert_list(context, CHAIN_BYTES_MAX);
        SSL_CTX_set_default_passwd_cb(context, no_passphrase);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        /* The protocol gives no meaning to the end of a connection, so one that is cut short needs no error of its
         * own. */
        SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
        /* No session is resumed, so that each connection's certificates are checked. */
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        (void) SSL_CTX_set_num_tickets(context, 0);

        r = load_files(context, config, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(context);
        return 0;
}

SSL *tls_new(SSL_CTX *context, int fd, const char *host) {
        SSL *ssl = SSL_new(context);

        if (!ssl || !SSL_set_fd(ssl, fd))
                out_of_memory();
        if (!host) {
                SSL_set_accept_state(ssl);
                return ssl;
        }

        /* A common name identifies a sender, so it must not be accepted as a host name too. */
        SSL_set_hostflags(ssl, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) &&
            (!SSL_set1_host(ssl, host) || !SSL_set_tlsext_host_name(ssl, host)))
                out_of_memory();
        SSL_set_connect_state(ssl);
        return ssl;
}

typedef struct Cause {
        long number;
        const char *what, *hint;
} Cause;

#define FOREIGN                                           \
        "its certificate is not from an authority in ca", \
                "Both ends need a certificate from an authority that the other has in ca."
#define MISNAMED                                                  \
        "its certificate is not made out to the host in the url", \
                "Give the url a name or address from its subjectAltName, or add this one there."

static const Cause verdicts[] = {
        {X509_V_ERR_CERT_HAS_EXPIRED, "its certificate has expired", "Give it a new one."},
        {X509_V_ERR_CERT_NOT_YET_VALID, "its certificate is not valid yet", "Check the clocks of both machines."},
        {X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT, FOREIGN},
        {X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, FOREIGN},
        {X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT, FOREIGN},
        {X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN, FOREIGN},
        {X509_V_ERR_CERT_SIGNATURE_FAILURE, FOREIGN},
        {X509_V_ERR_HOSTNAME_MISMATCH, MISNAMED},
        {X509_V_ERR_IP_ADDRESS_MISMATCH, MISNAMED},
        {X509_V_ERR_INVALID_PURPOSE, "its certificate is not for this use",
         "A sender's needs the extendedKeyUsage clientAuth, and a receiver's serverAuth."},
};

static const Cause reasons[] = {
        {SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE, "it sent no certificate"},
        {SSL_R_UNSUPPORTED_PROTOCOL, "it does not speak TLS 1.3"},
        {SSL_R_TLSV1_ALERT_PROTOCOL_VERSION, "it does not speak TLS 1.3"},
        {SSL_R_WRONG_VERSION_NUMBER, "it does not speak TLS"},
        {SSL_R_HTTP_REQUEST, "it does not speak TLS"},
        {SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED, "it says that this machine's certificate has expired",
         "Replace the cert of tls."},
        {SSL_R_TLSV1_ALERT_UNKNOWN_CA, "it does not trust the authority of this machine's certificate",
         "Both ends need a certificate from an authority that the other has in ca."},
        {SSL_R_SSLV3_ALERT_BAD_CERTIFICATE, "it does not accept this machine's certificate", "Its own log says why."},
        {SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE, "it does not accept this machine's certificate",
         "Its own log says why."},
};

char *tls_explain(const SSL *ssl, const char **ret_hint) {
        long verdict = SSL_get_verify_result(ssl);
        bool refused = verdict != X509_V_OK;

        FOREACH_ARRAY(cause, refused ? &verdicts[0] : &reasons[0], refused ? ELEMENTSOF(verdicts) : ELEMENTSOF(reasons))
                if (cause->number == (refused ? verdict : ERR_GET_REASON(ERR_peek_error()))) {
                        *ret_hint = cause->hint;
                        return xstrdup(cause->what);
                }

        *ret_hint = NULL;
        return refused ? xasprintf("its certificate is refused (%s)", X509_verify_cert_error_string(verdict))
                       : xasprintf("TLS has failed (%s)", library_reason());
}
