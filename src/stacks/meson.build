stack_sources = files('site_cache.c', 'walker.c')
