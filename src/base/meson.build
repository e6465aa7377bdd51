sources += files('arena.c', 'buffer.c', 'bytes.c', 'error.c', 'map.c', 'memory.c', 'strings.c')
libraries += dependency('libxxhash')
sources += files('parallel.c')
sources += files('ranges.c')
