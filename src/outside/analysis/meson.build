sources += files(
  'census/census.c', 'census/difference.c', 'census/duplicates.c', 'census/pinned.c',
  'census/series_bands.c', 'census/thunk_chains.c',
  'costs/cost_changes.c', 'costs/cost_rows.c', 'costs/miss_groups.c',
  'filter/filter.c', 'filter/matcher.c',
  'graph/classes.c', 'graph/dominators.c', 'graph/holder_tree.c', 'graph/inspection.c',
  'graph/leak_kinds.c', 'graph/path_text.c', 'graph/retainers.c', 'graph/semi_nca.c',
  'graph/shapes.c', 'graph/shortest_paths.c',
  'merge/code_union.c', 'merge/merge.c', 'merge/outliers.c',
  'sites/advice.c', 'sites/allocator_frames.c', 'sites/distinct_names.c', 'sites/frames.c', 'sites/function_name.c',
  'sites/leak_changes.c',
  'sites/groups.c', 'sites/moments.c', 'sites/site_tree.c', 'sites/totals.c',
)
