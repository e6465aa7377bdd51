probe_sources = files(
  'main.c',
  'process.c',
)
