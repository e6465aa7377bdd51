sources += files(
  'caveats.c', 'costs.c', 'engine_command.c', 'engine_threads.c', 'errors.c', 'exporter.c',
  'haskell.c', 'history.c', 'launch.c', 'leak_check.c', 'live.c', 'module_cache.c', 'namer.c',
  'output_path.c', 'placement.c', 'profile.c', 'recovery.c', 'relay.c', 'resident.c', 'run.c',
  'run_folder.c', 'site_fields.c', 'snapshot.c', 'snapshot_caveats.c', 'snapshot_recording.c',
  'snapshot_roots.c', 'snapshot_source.c', 'snapshotter.c', 'standstill.c', 'timeline.c',
  'untrackable.c', 'usage.c', 'watch.c', 'watched.c',
)
