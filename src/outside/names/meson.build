sources += files(
  'address_space.c', 'answer.c', 'definitions.c',
  'demangle/demangle.c', 'demangle/explain.c', 'demangle/ghc_binding.c', 'demangle/ghc_symbol.c',
  'dwarf/debug_info.c', 'dwarf/dwarf_lines.c', 'dwarf/dwarf_names.c', 'dwarf/dwarf_ranges.c',
  'dwarf/dwarf_signature.c', 'dwarf/dwarf_split.c', 'dwarf/dwarf_unit.c',
  'elf/debug_files.c', 'elf/eh_frame.c', 'elf/elf_file.c', 'elf/elf_segments.c',
  'elf/inflate.c', 'elf/plt.c', 'elf/section_cache.c', 'elf/symbol_table.c', 'elf/traits.c',
  'link_map.c', 'load_bias.c', 'perf_map.c', 'range_index.c', 'symbolizer.c',
)
