sources += files(
        'postgresql/charset.c',
        'postgresql/connection.c',
)
