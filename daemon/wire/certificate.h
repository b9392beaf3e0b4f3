#pragma once

/* What certificates say, beyond what the handshake checks. */

#include <openssl/ssl.h>

#include "config/config.h"

/* A peer's certificate, and after it those of its authorities. */
typedef STACK_OF(X509) Chain;

/* After a handshake that has succeeded. */
Chain *chain_of_peer(const SSL *ssl);
Chain *chain_free(Chain *chain);

/* The common name in the first; NULL unless it has exactly one. */
char *chain_name(const Chain *chain);
/* Whether a sender would pass with it now, by the authorities of CONTEXT. */
bool chain_is_trusted(Chain *chain, SSL_CTX *context);
/* Fills RET with a warning, and returns true, if one of them runs out soon. WHOSE names the peer. */
bool chain_expires_soon(const Chain *chain, const char *whose, Error *ret);

/* Adds an error if the context's own certificate is not valid now, and a warning if it soon will not be. */
void certificate_check_dates(SSL_CTX *context, const TlsConfig *config, ErrorList *problems);
