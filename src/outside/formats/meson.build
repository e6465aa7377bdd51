sources += files(
  'export/cachegrind.c',
  'export/callgrind.c', 'export/dhat.c', 'export/folded.c', 'export/heapsnapshot.c',
  'export/hp_export.c', 'export/massif.c', 'export/massif_course.c', 'export/pprof.c', 'export/sarif.c',
  'ghc/eventlog.c', 'ghc/ghc_profile.c', 'ghc/hp.c',
  'load.c',
  'suppress/call_parameter.c',
  'suppress/finding.c', 'suppress/suppressions.c', 'suppress/suppressor.c',
  'text_lines.c',
  'valgrind/valgrind_events.c', 'valgrind/valgrind_findings.c', 'valgrind/valgrind_log.c',
  'valgrind/valgrind_xml.c',
)
sources += custom_target(input: 'export/pprof.proto', output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
                         command: [find_program('protoc-c'), '--c_out=@OUTDIR@', '@INPUT@',
                                   '--proto_path=@CURRENT_SOURCE_DIR@/export'])
