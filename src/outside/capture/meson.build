sources += files(
  'import/caveats.c', 'import/costs.c', 'import/errors.c', 'import/module_cache.c',
  'import/namer.c', 'import/profile.c', 'import/sections.c', 'import/site_fields.c', 'import/usage.c',
  'run/coverage.c',
  'run/engine_command.c', 'run/exporter.c', 'run/history.c', 'run/kits.c',
  'run/launch.c', 'run/live.c',
  'run/output_path.c', 'run/placement.c', 'run/recovery.c', 'run/relay.c', 'run/run.c',
  'run/run_folder.c', 'run/strays.c', 'run/timeline.c', 'run/untrackable.c', 'run/watched.c',
  'snapshot/engine_threads.c', 'snapshot/haskell.c', 'snapshot/leak_check.c', 'snapshot/resident.c',
  'snapshot/root_grades.c', 'snapshot/unread.c',
  'snapshot/snapshot.c', 'snapshot/snapshot_caveats.c', 'snapshot/snapshot_recording.c',
  'snapshot/snapshot_roots.c', 'snapshot/snapshot_source.c', 'snapshot/snapshotter.c',
  'snapshot/standstill.c', 'snapshot/watch.c',
)
