includes = include_directories('.')

# Each layer includes only from those before it.
sources = []
foreach layer : ['base', 'log', 'change', 'config', 'state', 'ring', 'db', 'wire', 'source', 'sink', 'server', 'schema',
                 'capture', 'apply', 'compare', 'mirror', 'send', 'wait', 'pool', 'verify', 'admin', 'receive',
                 'status', 'bus', 'roles']
        subdir(layer)
endforeach
core = static_library('hde', sources, include_directories : includes, dependencies : libraries)
hde = declare_dependency(link_with : core, include_directories : includes, dependencies : libraries)

subdir('commands')
commands = static_library('commands', command_sources, dependencies : hde)
foreach program, extra : {'hded' : [], 'hdeprep' : [], 'hdectl' : verb_sources}
        executable(program, 'commands' / program + '.c', extra, sanitizer_sources,
                   link_with : commands, dependencies : hde, install : true)
endforeach
