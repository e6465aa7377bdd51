sources += files(
  'backtrace.c', 'lines.c', 'names_json.c', 'names_text.c', 'pasted_address.c',
  'sym.c', 'sym_annotate.c', 'sym_sources.c',
)
