cli_sources = files(
  'cli.c',
  'leaks.c',
  'main.c',
  'reading.c',
  'report.c',
  'top.c',
)
