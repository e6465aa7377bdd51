sources += files('arena.c', 'buffer.c', 'bytes.c', 'error.c', 'gzip.c', 'map.c', 'memory.c',
                 'parallel.c', 'pattern.c', 'ranges.c', 'strings.c')
libraries += dependency('libxxhash')
