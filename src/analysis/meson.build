sources += files('frames.c', 'function_name.c', 'groups.c', 'site_tree.c', 'totals.c')
sources += files('filter.c', 'matcher.c')
sources += files('leak_kinds.c')
sources += files('distinct_names.c')
sources += files('census.c', 'classes.c', 'difference.c', 'dominators.c', 'holder_tree.c',
                 'inspection.c', 'path_text.c', 'retainers.c', 'semi_nca.c', 'shapes.c',
                 'sharing.c', 'shortest_paths.c')
sources += files('duplicates.c', 'pinned.c', 'thunk_chains.c')
sources += files('series_bands.c')
sources += files('moments.c')
sources += files('cost_changes.c', 'cost_rows.c')
sources += files('code_union.c', 'merge.c', 'outliers.c')
sources += files('advice.c')
