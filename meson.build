project('dowse', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['c_std=gnu11', 'optimization=2', 'debug=true', 'warning_level=2',
                          'werror=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wmissing-prototypes', '-Wformat=2', '-mpopcnt',
                      '-DDOWSE_VERSION="@0@"'.format(meson.project_version()), language: 'c')
include = include_directories('src', 'include')

# Each folder adds its files to `sources` and the libraries that it needs to `libraries`.
sources = []
libraries = [dependency('threads'), cc.find_library('m')]
subdir('src/base')
subdir('src/unwind')
subdir('src/ledger')
subdir('src/stacks')
subdir('src/target')
subdir('src/names')
subdir('src/recording')
subdir('src/heaps')
subdir('src/types')
subdir('src/analysis')
subdir('src/capture')
subdir('src/formats')
subdir('src/report')
subdir('src/cli')
subdir('src/tracker')
subdir('src/engine')
subdir('src/probes')

core = static_library('core', sources, include_directories: include, dependencies: libraries)
dowse = executable('dowse', 'src/cli/main.c', include_directories: include, link_with: core,
                   dependencies: libraries, install: true)

custom_target(output: 'dowse-valgrind', command: ['ln', '-sf', 'dowse', '@OUTPUT@'], depends: dowse,
              build_by_default: true)
install_symlink('dowse-valgrind', install_dir: get_option('bindir'), pointing_to: 'dowse')

# The tracker runs inside other programs, so it is always optimised and never sanitized.
shared_module('dowse-tracker', tracker_sources, stack_sources, ledger_writer_sources,
              unwind_sources,
              include_directories: include, gnu_symbol_visibility: 'hidden',
              c_args: ['-fno-plt', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-builtin-malloc',
                       '-fno-builtin-calloc', '-fno-builtin-realloc'],
              link_args: ['-Wl,-z,now,-z,initfirst,-z,nodelete,-z,separate-code'],
              override_options: ['optimization=2', 'b_sanitize=none'],
              install: true, install_dir: 'lib/dowse')

# So does the engine. It must not call libc, so the compiler must not turn its loops into calls.
executable('dowse-engine', engine_sources, probe_sources, stack_sources, ledger_writer_sources,
              unwind_sources,
           include_directories: include, dependencies: cc.find_library('Zydis'),
           gnu_symbol_visibility: 'hidden', pie: true,
           c_args: ['-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-strict-aliasing',
                    '-fno-tree-loop-distribute-patterns'],
           link_args: ['-Wl,-z,now'], override_options: ['optimization=2', 'b_sanitize=none'],
           install: true, install_dir: 'lib/dowse')

subdir('packaging')
if get_option('tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
