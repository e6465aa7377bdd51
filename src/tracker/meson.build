tracker_sources = files('ending.c', 'exec.c', 'exports.c', 'malloc.c', 'modules.c', 'new.c',
                        'signals.c', 'stack_host.c', 'threads.c', 'tracker.c')
tracker_sources += files('entry_points.c', 'foreign.c', 'mappings.c', 'pools.c', 'sampler.c')
