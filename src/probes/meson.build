probe_sources = files(
  'main.c',
)
