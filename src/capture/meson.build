sources += files('caveats.c', 'launch.c', 'leak_check.c', 'module_cache.c', 'namer.c',
                 'output_path.c', 'profile.c', 'run.c', 'run_folder.c', 'standstill.c',
                 'timeline.c', 'untrackable.c', 'watched.c')
sources += files('snapshot.c', 'snapshot_caveats.c', 'snapshot_recording.c', 'snapshot_roots.c',
                 'snapshot_source.c', 'snapshotter.c', 'watch.c')
sources += files('haskell.c')
sources += files('engine_command.c')
sources += files('placement.c')
sources += files('history.c')
sources += files('resident.c')
sources += files('exporter.c', 'live.c', 'recovery.c', 'relay.c')
sources += files('costs.c')
sources += files('engine_threads.c', 'errors.c', 'site_fields.c', 'usage.c')
