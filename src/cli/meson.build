cli_sources = files(
  'cli.c',
  'leaks.c',
  'main.c',
  'progress.c',
  'reading.c',
  'recorder.c',
  'recover.c',
  'report.c',
  'run.c',
  'series.c',
  'snapshot.c',
  'watch.c',
  'top.c',
)
cli_sources += files('demangle.c', 'lines.c', 'sym.c', 'sym_annotate.c', 'sym_sources.c')
cli_sources += files('export.c', 'html.c')
cli_sources += files('census.c', 'diff.c', 'duplicates.c', 'holders.c', 'inspecting.c', 'pinned.c',
                     'thunks.c', 'why.c')
cli_sources += files('explore.c', 'explorer.c')
libraries += dependency('libedit')
cli_sources += files('calls.c', 'costs.c', 'diff_costs.c')
cli_sources += files('merge.c')
cli_sources += files('advice.c', 'check.c', 'errors.c', 'usage.c', 'valgrind.c', 'valgrind_options.c')
