sources += files(
  'container.c', 'costs.c', 'file.c', 'heap_graph.c', 'output.c', 'packed.c', 'recording.c',
  'series.c', 'snapshot_file.c', 'table.c', 'unchecked.c', 'validate.c', 'verdict.c',
)
