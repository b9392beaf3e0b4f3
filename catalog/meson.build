generate_messages = executable('generate-messages', 'generate.c', dependencies : hde)

custom_target(output : 'hde.catalog', command : [generate_messages, 'catalogue'], capture : true,
              install : true, install_dir : prefix / 'lib/systemd/catalog')

messages_page = custom_target(output : 'hde-messages.7.scd', command : [generate_messages, 'manual'], capture : true)
