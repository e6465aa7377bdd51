project('dowse', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['c_std=gnu11', 'optimization=2', 'debug=true', 'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wmissing-prototypes', '-Wformat=2', '-mpopcnt',
                      '-DDOWSE_VERSION="@0@"'.format(meson.project_version()), language: 'c')
if get_option('b_sanitize') != 'none'
  add_project_arguments('-DCHECKS_INVARIANTS=true', language: 'c')
endif
# Each world sees its own folder and what both share, so neither can include the other.
inside = include_directories('src', 'src/inside', 'include')
include = include_directories('src', 'src/outside', 'include')
subdir('src')

core = static_library('core', sources, include_directories: include, dependencies: libraries)
dowse = executable('dowse', 'src/outside/cli/main.c', include_directories: include, link_with: core,
                   dependencies: libraries, install: true)

custom_target(output: 'dowse-valgrind', command: ['ln', '-sf', 'dowse', '@OUTPUT@'], depends: dowse,
              build_by_default: true)
install_symlink('dowse-valgrind', install_dir: get_option('bindir'), pointing_to: 'dowse')

# The tracker runs inside other programs, so it is always optimised and never sanitized. Joining two
# words that it has just stored into one vector load would stall its unwinder.
shared_module('dowse-tracker', tracker_sources, process_sources,
              include_directories: inside, gnu_symbol_visibility: 'hidden',
              c_args: ['-fno-plt', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-builtin-malloc',
                       '-fno-builtin-calloc', '-fno-builtin-realloc', '-fno-tree-slp-vectorize'],
              link_args: ['-Wl,-z,now,-z,initfirst,-z,nodelete,-z,separate-code'],
              override_options: ['optimization=2', 'b_sanitize=none'],
              install: true, install_dir: 'lib/dowse')

# So does the engine. It must not call libc, so the compiler must not turn its code into calls.
no_added_calls = (cc.get_id() == 'clang' ? ['-mllvm', '-disable-loop-idiom-all', '-fno-builtin-bcmp']
                                         : ['-fno-tree-loop-distribute-patterns'])
# A vector load of two words that were just stored waits for all earlier stores, which miss caches.
engine_options = {
  'include_directories': inside, 'dependencies': cc.find_library('Zydis'),
  'gnu_symbol_visibility': 'hidden', 'pie': true,
  'c_args': ['-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-strict-aliasing',
             '-fno-tree-slp-vectorize', no_added_calls],
  'link_args': ['-Wl,-z,now'], 'override_options': ['optimization=2', 'b_sanitize=none'],
}
engine = executable('dowse-engine', 'src/inside/probes/main.c', engine_sources, process_sources,
                    kwargs: engine_options, install: true, install_dir: 'lib/dowse')

# The agent is the tracker as `dowse attach` loads it, with no help from the program's loader. It has
# its own __tls_get_addr, and needs the compiler's tail calls.
# A newer compiler may be set up to use TLS descriptors, and an older clang-tidy lacks the flag.
tls_by_calls = (cc.version().version_compare('>=15')
                ? cc.get_supported_arguments('-mtls-dialect=gnu') : [])
shared_module('dowse-agent', agent_sources, process_sources,
              include_directories: inside, gnu_symbol_visibility: 'hidden',
              c_args: ['-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-tree-slp-vectorize',
                       no_added_calls, '-ffunction-sections', '-fdata-sections',
                       '-foptimize-sibling-calls', '-fasynchronous-unwind-tables',
                       '-DTHREAD_LOCAL=__thread', '-ftls-model=local-dynamic',
                       tls_by_calls],
              link_args: ['-nostdlib', '-Wl,--entry=agent_enter,--gc-sections',
                          '-Wl,--wrap=folder_open,--wrap=footprint_has_own_limit',
                          '-Wl,-Bsymbolic,-z,defs,-z,norelro,-z,noseparate-code'],
              override_options: ['optimization=2', 'b_sanitize=none'],
              install: true, install_dir: 'lib/dowse')

subdir('packaging')
if get_option('tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
  subdir('tests/probes')
endif
