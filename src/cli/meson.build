cli_sources = files(
  'cli.c',
  'leaks.c',
  'main.c',
  'reading.c',
  'recorder.c',
  'report.c',
  'run.c',
  'top.c',
)
