sources += files(
        'postgresql/charset.c',
        'postgresql/connection.c',
        'postgresql/instance.c',
        'postgresql/login.c',
        'postgresql/pooler.c',
        'postgresql/probe.c',
        'postgresql/row_hash.c',
        'postgresql/scan.c',
        'postgresql/sequence.c',
        'postgresql/silence.c',
        'postgresql/sqlstate.c',
        'postgresql/url.c',
)
