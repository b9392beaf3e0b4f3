scdoc = find_program('scdoc', native : true, required : false)
if not scdoc.found()
        subdir_done()
endif

pages = {'hde-messages.7' : messages_page}
foreach file : run_command('find', '.', '-name', '*.scd', check : true).stdout().split()
        pages += {fs.stem(file) : files(file)}
endforeach

foreach page, source : pages
        custom_target(input : source, output : page, command : scdoc, feed : true, capture : true,
                      install : true, install_dir : get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
