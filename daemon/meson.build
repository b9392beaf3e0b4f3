includes = include_directories('.')

sources = run_command('find', '.', '-name', '*.c', '-not', '-path', './commands/*', check : true).stdout().split()
core = static_library('hde', sources, include_directories : includes, dependencies : libraries)
hde = declare_dependency(link_with : core, include_directories : includes, dependencies : libraries)

if fs.exists('commands/command.c')
        shared = run_command('find', 'commands', '-maxdepth', '1', '-name', '*.c', '-not', '-name', 'hde*', check : true).stdout().split()
        verbs = run_command('find', 'commands/verbs', '-name', '*.c', check : true).stdout().split()
        foreach program, extra : {'hded' : [], 'hdeprep' : [], 'hdectl' : verbs}
                executable(program, 'commands' / program + '.c', shared, extra, link_whole : core,
                           include_directories : includes, dependencies : libraries, install : true)
        endforeach
endif
