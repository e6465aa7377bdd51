libraries = [dependency('threads'), cc.find_library('m'), cc.find_library('iberty'),
             cc.find_library('Zydis')]
foreach name : ['libdeflate', 'libdw', 'libedit', 'libelf', 'liblzma', 'libprotobuf-c', 'libxxhash',
                'libzstd']
  libraries += dependency(name)
endforeach

foreach folder : ['analysis', 'capture', 'cli', 'formats', 'heaps', 'names', 'recording', 'report',
                  'sym', 'target', 'types']
  subdir(folder)
endforeach
