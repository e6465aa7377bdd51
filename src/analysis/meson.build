sources += files(
  'advice.c', 'census.c', 'classes.c', 'code_union.c', 'cost_changes.c', 'cost_rows.c',
  'difference.c', 'distinct_names.c', 'dominators.c', 'duplicates.c', 'filter.c', 'frames.c',
  'function_name.c', 'groups.c', 'holder_tree.c', 'inspection.c', 'leak_kinds.c', 'matcher.c',
  'merge.c', 'moments.c', 'outliers.c', 'path_text.c', 'pinned.c', 'retainers.c', 'semi_nca.c',
  'series_bands.c', 'shapes.c', 'sharing.c', 'shortest_paths.c', 'site_tree.c', 'thunk_chains.c',
  'totals.c',
)
