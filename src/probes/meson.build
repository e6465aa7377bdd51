probe_sources = files(
  'main.c',
  'process.c',
)
probe_sources += files('calls.c', 'calls_code.c', 'calls_file.c', 'calls_modules.c', 'calls_stack.c')
probe_sources += files('allocator.c', 'allocator_symbols.c', 'heap.c', 'redirect.c', 'routines.c', 'slots.c',
                       'stack_host.c')
probe_sources += files('check.c', 'check_code.c', 'check_errors.c', 'check_pools.c', 'check_requests.c',
                       'quarantine.c', 'shadow.c')
probe_sources += files('usage.c', 'usage_code.c', 'usage_counts.c')
