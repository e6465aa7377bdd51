sources += files('core.c', 'modules.c', 'process.c', 'target.c')
