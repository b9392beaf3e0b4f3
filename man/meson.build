scdoc = find_program('scdoc', native : true, required : false)
if not scdoc.found()
        subdir_done()
endif

pages = {'hde-messages.7' : messages_page}
foreach page : ['hdectl.1', 'hdeprep.1', 'hde.conf.5', 'org.hde.5', 'hde.7', 'hded.8']
        pages += {page : files(page + '.scd')}
endforeach

foreach page, source : pages
        custom_target(input : source, output : page, command : scdoc, feed : true, capture : true,
                      install : true, install_dir : get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
