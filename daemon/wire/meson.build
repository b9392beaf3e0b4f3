if not have_receiver
        subdir_done()
endif

sources += files(
        'budget.c',
        'certificate.c',
        'channel.c',
        'frames.c',
        'socket.c',
        'tls.c',
)
