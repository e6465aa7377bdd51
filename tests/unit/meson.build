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

foreach unit : ['forms']
  executable('test_' + unit, 'test_' + unit + '.c', decoder_sources, include_directories: inside,
             link_with: core, dependencies: [libraries, dependency('cmocka')])
endforeach
