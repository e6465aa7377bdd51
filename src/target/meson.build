sources += files('copy.c', 'core.c', 'frames.c', 'modules.c', 'process.c', 'restart.c', 'target.c',
                 'thread_locals.c')
sources += files('residency.c')
sources += files('pagemap.c')
