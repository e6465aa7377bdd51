process_sources = unwind_sources + ledger_writer_sources + files(
  'process/allocators.c', 'process/exec.c', 'process/mappings.c', 'process/pools.c', 'process/process.c',
  'process/inheritance.c', 'process/threads.c',
  'process/stacks/site_cache.c', 'process/stacks/walker.c',
)
tracker_sources = files(
  'tracker/actions.c', 'tracker/ending.c', 'tracker/entry_points.c', 'tracker/exec.c', 'tracker/exports.c',
  'tracker/filters.c', 'tracker/foreign.c', 'tracker/forks.c', 'tracker/limits.c',
  'tracker/malloc.c', 'tracker/mappings.c', 'tracker/modules.c',
  'tracker/namespaces.c', 'tracker/new.c', 'tracker/patches.c', 'tracker/pools.c', 'tracker/raw_exits.c', 'tracker/sampler.c', 'tracker/signals.c',
  'tracker/resident.c', 'tracker/stack_host.c', 'tracker/threads.c', 'tracker/tracker.c',
)
decoder_sources = files(
  'engine/x86/computation.c', 'engine/x86/decode.c', 'engine/x86/effects.c', 'engine/x86/forms.c',
  'engine/x86/operands.c', 'engine/x86/traits.c',
)
rule_sources = files(
  'probes/rules/arithmetic.c', 'probes/rules/bits.c', 'probes/rules/comparisons.c',
  'probes/rules/general.c', 'probes/rules/lanes.c', 'probes/rules/make.c', 'probes/rules/masks.c',
  'probes/rules/registers.c', 'probes/rules/shuffles.c', 'probes/rules/step.c', 'probes/rules/x87.c',
)
engine_sources = decoder_sources + rule_sources + files(
  'engine/cache/cache.c', 'engine/cache/copy.c', 'engine/cache/dispatch.c', 'engine/cache/fetch.c', 'engine/cache/hooks.c',
  'engine/cache/links.c', 'engine/cache/regions.c', 'engine/cache/translate.c',
  'engine/code/groups.c', 'engine/code/liveness.c', 'engine/code/loans.c', 'engine/code/ops.c',
  'engine/code/snippet.c',
  'engine/engine.c',
  'engine/linux/bpf.c', 'engine/linux/filters.c',
  'engine/linux/buffer_table.c', 'engine/linux/buffers.c', 'engine/linux/clone.c',
  'engine/linux/exec.c', 'engine/linux/limits.c', 'engine/linux/mappings.c', 'engine/linux/own_link.c',
  'engine/linux/signal_frame.c', 'engine/linux/signal_mask.c', 'engine/linux/signals.c',
  'engine/linux/space.c', 'engine/linux/system_calls.c',
  'engine/load/image.c', 'engine/load/loader.c', 'engine/load/modules.c', 'engine/load/start.c',
  'engine/message.c', 'engine/range_set.c', 'engine/strings.c', 'engine/thread.c',
  'engine/services/call_stack.c', 'engine/services/returns.c', 'engine/services/stops.c', 'engine/services/writes.c',
  'engine/x86/access.c', 'engine/x86/cpuid.c', 'engine/x86/emit.c',
  'engine/x86/switch.S', 'engine/x86/vectors.c',
  'probes/calls/calls.c', 'probes/calls/calls_code.c', 'probes/calls/calls_file.c',
  'probes/calls/calls_modules.c', 'probes/calls/calls_stack.c',
  'probes/check/check.c', 'probes/check/check_code.c', 'probes/check/check_errors.c',
  'probes/check/check_access.c', 'probes/check/check_faults.c',
  'probes/check/check_pools.c', 'probes/check/check_requests.c', 'probes/check/quarantine.c',
  'probes/check/shadow.c',
  'probes/heap/allocator.c', 'probes/heap/allocator_symbols.c', 'probes/heap/heap.c',
  'probes/heap/own_memory.c', 'probes/heap/private_heaps.c', 'probes/heap/redirect.c', 'probes/heap/routines.c', 'probes/heap/slots.c',
  'probes/heap/stack_host.c', 'probes/heap/statistics.c',
  'probes/common.c',
  'probes/undefined/batches.c', 'probes/undefined/causes.c', 'probes/undefined/code.c',
  'probes/undefined/contents.c', 'probes/undefined/detours.c', 'probes/undefined/follow.c',
  'probes/undefined/frames.c', 'probes/undefined/lessons.c', 'probes/undefined/library.c',
  'probes/undefined/mirror.c', 'probes/undefined/origins.c', 'probes/undefined/requests.c',
  'probes/undefined/undefined.c',
  'probes/usage/usage.c', 'probes/usage/usage_code.c', 'probes/usage/usage_counts.c',
)
