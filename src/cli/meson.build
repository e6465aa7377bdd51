sources += files(
  'advice.c', 'calls.c', 'census.c', 'check.c', 'cli.c', 'commands.c', 'costs.c', 'demangle.c',
  'diff.c', 'diff_costs.c', 'duplicates.c', 'errors.c', 'explore.c', 'explorer.c', 'export.c',
  'holders.c', 'html.c', 'inspecting.c', 'leaks.c', 'lines.c', 'merge.c', 'pinned.c', 'progress.c',
  'reading.c', 'recorder.c', 'recover.c', 'report.c', 'run.c', 'series.c', 'snapshot.c', 'sym.c',
  'sym_annotate.c', 'sym_sources.c', 'thunks.c', 'top.c', 'usage.c', 'valgrind.c',
  'valgrind_options.c', 'watch.c', 'why.c',
)
libraries += dependency('libedit')
