if not have_receiver
        subdir_done()
endif

sources += files(
        'certificate.c',
        'channel.c',
        'frames.c',
        'memory_budget.c',
        'socket.c',
        'tls.c',
)
