tracker_sources = files(
  'ending.c', 'entry_points.c', 'exec.c', 'exports.c', 'foreign.c', 'malloc.c', 'mappings.c',
  'modules.c', 'new.c', 'pools.c', 'sampler.c', 'signals.c', 'stack_host.c', 'threads.c',
  'tracker.c',
)
