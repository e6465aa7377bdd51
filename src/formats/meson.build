sources += files('backtrace.c', 'pasted_address.c')
