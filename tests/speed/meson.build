sanitizer_sources = get_option('b_sanitize').contains('address') ? files('prefault.c') : []

# PostgreSQL loads this, so it is built without the project's options, which may ask for sanitizers or counters.
custom_target(input : 'quick_exit.c', output : 'quick_exit.so', build_by_default : get_option('tests').enabled(),
              command : [cc.cmd_array(), '-shared', '-fPIC', '@INPUT@', '-o', '@OUTPUT@'])
