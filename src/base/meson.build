sources += files('arena.c', 'buffer.c', 'error.c', 'map.c', 'memory.c', 'strings.c')
libraries += dependency('libxxhash')
