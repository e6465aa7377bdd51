# `make fuzz` builds this with clang and libFuzzer, and `make test` with a driver of our own.
with_libfuzzer = get_option('fuzzer')
executable('fuzz', 'blocks.c', 'edits.c', 'large.c', 'packets.c', 'targets.c',
           with_libfuzzer ? [] : 'replay.c',
           include_directories: include, link_with: core, dependencies: libraries,
           link_args: with_libfuzzer ? '-fsanitize=fuzzer' : [])
