# Each test_NAME.c is one cmocka program, built plain and under ASan and UBSan.
units = [
  'base',
  'filter',
  'heap_graph',
  'heap',
  'heap_scan',
  'owners',
  'recording_file',
  'reports',
]

foreach unit : units
  executable('test_' + unit, 'test_' + unit + '.c', include_directories: include,
             link_with: core, dependencies: [libraries, dependency('cmocka')])
endforeach

# These link the engine's decoder.
on_processor = files('claims.c', 'processor.c', 'survey.c', '../../src/inside/engine/x86/access.c')
decoder_units = {
  'effects': on_processor,
  'forms': [],
  'rules': on_processor + rule_sources + files('doubts.c', 'propagate.c'),
}

foreach unit, more : decoder_units
  executable('test_' + unit, 'test_' + unit + '.c', more, decoder_sources,
             include_directories: inside, link_with: core,
             dependencies: [libraries, dependency('cmocka')])
endforeach
