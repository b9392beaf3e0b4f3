#pragma once

/* Reads names and dates from certificates, beyond what the handshake checks. */

#include <openssl/ssl.h>

#include "config/config.h"

/* A peer's certificate, and after it those of its authorities. */
typedef STACK_OF(X509) Chain;

/* Called after a successful handshake. */
Chain *chain_of_peer(const SSL *ssl);
Chain *chain_free(Chain *chain);

/* Returns the common name in the first certificate, or NULL unless that has exactly one. */
char *chain_name(const Chain *chain);
/* Returns whether the authorities of CONTEXT would accept this chain from a sender now. */
bool chain_is_trusted(Chain *chain, SSL_CTX *context);
/* If a certificate of the chain expires soon, fills RET with a warning and returns true. WHOSE names the peer. */
bool chain_expires_soon(const Chain *chain, const char *whose, Error *ret);

/* Adds an error if the context's own certificate is not valid now, and a warning if it soon will not be. */
void certificate_check_dates(SSL_CTX *context, const TlsConfig *config, ErrorList *problems);
