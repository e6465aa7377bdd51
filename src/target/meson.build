sources += files('process.c', 'target.c')
