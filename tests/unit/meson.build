cmocka = dependency('cmocka', required : get_option('tests'))
if not cmocka.found()
        subdir_done()
endif

foreach file : run_command('find', '.', '-name', 'test_*.c', check : true).stdout().split()
        name = fs.stem(file)
        test(name, executable(name, file, 'fixture.c', dependencies : [hde, cmocka]), timeout : 120)
endforeach
