probe_sources = files(
  'main.c',
  'process.c',
)
probe_sources += files('calls.c', 'calls_code.c', 'calls_file.c', 'calls_modules.c', 'calls_stack.c')
