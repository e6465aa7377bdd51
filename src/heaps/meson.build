sources += files('address_index.c', 'glibc.c', 'heap.c', 'interior.c', 'roots.c', 'tracked.c')
