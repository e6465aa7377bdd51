# What both worlds use.
unwind_sources = files(
  'unwind/cfi.c', 'unwind/ghc_stack.c', 'unwind/short_rule.c', 'unwind/stack_memory.c',
  'unwind/step.c',
)
function_sources = files('functions/allocators.c')
ledger_writer_sources = files(
  'ledger/writer/block_table.c', 'ledger/writer/count.c', 'ledger/writer/folder.c',
  'ledger/writer/footprint.c', 'ledger/writer/letters.c', 'ledger/writer/private_memory.c',
  'ledger/writer/site_index.c', 'ledger/writer/writer.c',
)
sources = function_sources + unwind_sources + files(
  'base/arena.c', 'base/buffer.c', 'base/bytes.c', 'base/error.c', 'base/files.c', 'base/gzip.c',
  'base/map.c', 'base/memory.c', 'base/parallel.c', 'base/pattern.c', 'base/ranges.c',
  'base/strings.c', 'base/units.c',
  'ledger/reader/cost_baseline.c',
  'ledger/reader/cost_reader.c', 'ledger/reader/mail.c', 'ledger/reader/reader.c',
  'ledger/reader/ledger_image.c',
)
subdir('inside')
subdir('outside')
