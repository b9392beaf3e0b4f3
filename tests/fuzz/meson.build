if get_option('tests').disabled()
        subdir_done()
endif

stand_ins = ['PQgetCopyData', 'PQhost', 'PQparameterStatus', 'pg_connect', 'pg_head', 'pg_query', 'pg_query_prepared', 'pg_query_with',
             'pg_receive', 'pg_verify_history']
targets = {
        'settings' : {},
        'source' : {'link_args' : '-Wl,--wrap=' + ',--wrap='.join(stand_ins)},
        'state' : {},
        'values' : {},
}
if have_receiver
        targets += {'wire' : {'with' : 'wire_seeds.c'}}
endif

foreach name, options : targets
        parts = ['fuzz_' + name + '.c', 'folder.c', options.get('with', 'parts.c')]
        target = declare_dependency(
                link_whole : static_library(name, parts, dependencies : sample_state),
                link_args : options.get('link_args', []),
                dependencies : sample_state)

        test('replay_' + name, executable('replay_' + name, 'replay.c', dependencies : target), timeout : 120)
        if cc.get_id() == 'clang'
                executable('fuzz_' + name, link_args : '-fsanitize=fuzzer', dependencies : target, build_by_default : false)
        endif
endforeach
