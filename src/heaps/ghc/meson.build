sources += files('blocks.c', 'build.c', 'closure.c', 'contents.c', 'ghc.c', 'layout.c',
                 'leftovers.c', 'mark.c',
                 'memory.c', 'names.c', 'profiling.c', 'provenance.c', 'roots.c', 'runtime.c',
                 'safe_point.c')
