sources += files('recording.c')
sources += files('container.c', 'file.c', 'output.c', 'table.c', 'validate.c')
libraries += dependency('libzstd')
sources += files('heap_graph.c', 'snapshot.c')
