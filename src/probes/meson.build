probe_sources = files(
  'allocator.c', 'allocator_symbols.c', 'calls.c', 'calls_code.c', 'calls_file.c',
  'calls_modules.c', 'calls_stack.c', 'check.c', 'check_code.c', 'check_errors.c', 'check_pools.c',
  'check_requests.c', 'heap.c', 'main.c', 'process.c', 'quarantine.c', 'redirect.c', 'routines.c',
  'shadow.c', 'slots.c', 'stack_host.c', 'usage.c', 'usage_code.c', 'usage_counts.c',
)
