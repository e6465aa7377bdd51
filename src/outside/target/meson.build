sources += files(
  'copy.c', 'core.c', 'errand.c', 'filters.c', 'frames.c', 'identity.c',
  'modules.c', 'pagemap.c', 'process.c', 'read_plan.c', 'residency.c', 'restart.c',
  'shared_pages.c', 'target.c', 'thread_locals.c',
)
