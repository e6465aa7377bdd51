sources += files('frames.c', 'function_name.c', 'groups.c', 'site_tree.c', 'totals.c')
sources += files('filter.c', 'matcher.c')
sources += files('leak_kinds.c')
sources += files('distinct_names.c')
