sources += files('backtrace.c', 'pasted_address.c')
sources += files('dhat.c', 'folded.c', 'massif.c', 'pprof.c', 'valgrind_text.c')
sources += custom_target(input: 'pprof.proto', output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
                         command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@',
                                   '--c_out=@OUTDIR@', '@INPUT@'])
libraries += dependency('libprotobuf-c')
sources += files('eventlog.c', 'ghc_profile.c', 'hp.c', 'load.c', 'text_lines.c')
sources += files('callgrind.c')
