#pragma once

/* TLS 1.3 with a certificate at both ends, and nothing else. Only the authorities in `ca` are trusted. */

#include <openssl/ssl.h>

#include "config/config.h"

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

/* Reads the three files. Fails with MSG_TLS_FILES. */
int tls_context_new(const TlsConfig *config, bool receiver, SSL_CTX **ret, Error *error);

/* For a sender, HOST is what the receiver's certificate must name. For a receiver it is NULL. */
SSL *tls_new(SSL_CTX *context, int fd, const char *host);

/* After SSL_ERROR_SSL: the cause, as in "it sent no certificate", and what to do about it or NULL. */
char *tls_explain(const SSL *ssl, const char **ret_hint);
