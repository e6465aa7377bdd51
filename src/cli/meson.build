cli_sources = files(
  'cli.c',
  'main.c',
)
