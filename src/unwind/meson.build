unwind_sources = files('cfi.c', 'ghc_stack.c', 'short_rule.c', 'stack_memory.c', 'step.c')
sources += unwind_sources
