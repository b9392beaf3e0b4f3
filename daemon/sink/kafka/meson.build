rdkafka = dependency('rdkafka', version : '>= 2.0', required : get_option('kafka'))

if rdkafka.found()
        libraries += rdkafka
        sources += files('client.c', 'cluster.c', 'driver.c', 'event.c', 'options.c', 'producer.c', 'topic_name.c')
else
        sources += files('absent.c')
endif
