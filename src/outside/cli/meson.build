sources += files(
  'cli.c', 'commands.c',
  'commands/advice.c', 'commands/calls.c', 'commands/census.c', 'commands/check.c',
  'commands/costs.c', 'commands/demangle.c', 'commands/diff.c', 'commands/duplicates.c',
  'commands/errors.c', 'commands/explore.c', 'commands/export.c', 'commands/holders.c',
  'commands/html.c', 'commands/leaks.c', 'commands/merge.c', 'commands/pinned.c',
  'commands/recover.c', 'commands/report.c', 'commands/run.c', 'commands/snapshot.c',
  'commands/sym.c', 'commands/thunks.c', 'commands/top.c', 'commands/usage.c',
  'commands/valgrind.c', 'commands/watch.c', 'commands/why.c',
  'diff_costs.c', 'explorer.c', 'inspecting.c', 'options.c', 'progress.c', 'reading.c',
  'recorder.c',
  'valgrind/cachegrind.c', 'valgrind/callgrind.c', 'valgrind/core.c', 'valgrind/dhat.c',
  'valgrind/massif.c', 'valgrind/memcheck.c', 'valgrind/options.c', 'valgrind/tool.c',
)
