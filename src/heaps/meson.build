sources += files('address_index.c', 'glibc.c', 'heap.c', 'interior.c', 'roots.c', 'tracked.c')
sources += files('glibc_arena.c', 'glibc_caches.c', 'glibc_chunks.c', 'untracked.c')
sources += files('join.c')
subdir('ghc')
