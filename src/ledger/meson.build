ledger_writer_sources = files('block_table.c', 'count.c', 'private_memory.c', 'site_index.c', 'writer.c')
sources += files('reader.c')
sources += files('cost_reader.c')
