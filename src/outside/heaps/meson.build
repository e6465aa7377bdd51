sources += files(
  'address_index.c', 'earlier.c',
  'ghc/blocks.c', 'ghc/build.c', 'ghc/closure.c', 'ghc/contents.c', 'ghc/ghc.c',
  'ghc/leftovers.c', 'ghc/mark.c', 'ghc/memory.c', 'ghc/names.c', 'ghc/profiling.c',
  'ghc/provenance.c', 'ghc/roots.c', 'ghc/runtime.c', 'ghc/safe_point.c',
  'glibc/glibc_arena.c', 'glibc/glibc_caches.c', 'glibc/glibc_chunks.c',
  'glibc/glibc_threads.c',
  'heap.c', 'interior.c', 'join.c',
  'mapped/parts.c', 'mapped/regions.c', 'mapped/words.c',
  'mirror.c', 'pools.c', 'roots.c',
  'stacks/code.c', 'stacks/contexts.c', 'stacks/coroutines.c', 'stacks/frame_words.c',
  'stacks/stacks.c',
  'tracked.c', 'untracked.c', 'unwalked.c',
)
