sources += files(
  'backtrace.c', 'callgrind.c', 'dhat.c', 'eventlog.c', 'finding.c', 'folded.c', 'ghc_profile.c',
  'heapsnapshot.c', 'hp.c', 'hp_export.c', 'load.c', 'massif.c', 'pasted_address.c', 'pprof.c',
  'sarif.c', 'suppressions.c', 'suppressor.c', 'text_lines.c', 'valgrind_findings.c',
  'valgrind_log.c', 'valgrind_text.c', 'valgrind_xml.c',
)
sources += custom_target(input: 'pprof.proto', output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
                         command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@',
                                   '--c_out=@OUTDIR@', '@INPUT@'])
libraries += dependency('libprotobuf-c')
