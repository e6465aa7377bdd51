# Each test_NAME.c is one cmocka program, built plain and under ASan and UBSan.
units = [
  'base',
  'filter',
  'heap_graph',
  'heap',
  'heap_scan',
  'recording_file',
  'reports',
]

foreach unit : units
  executable('test_' + unit, 'test_' + unit + '.c', include_directories: include,
             link_with: core, dependencies: [libraries, dependency('cmocka')])
endforeach

# These link the engine's decoder.
decoder_units = {
  'effects': files('claims.c', 'processor.c', '../../src/inside/engine/x86/access.c'),
  'forms': [],
}

foreach unit, more : decoder_units
  executable('test_' + unit, 'test_' + unit + '.c', more, decoder_sources,
             include_directories: inside, link_with: core,
             dependencies: [libraries, dependency('cmocka')])
endforeach
