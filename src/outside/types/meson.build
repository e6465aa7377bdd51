sources += files(
  'allocated.c',
  'dwarf/dwarf_open.c', 'dwarf/location.c', 'dwarf/mentions.c', 'dwarf/module.c', 'dwarf/unit.c',
  'guess.c',
  'languages/cxx.c', 'languages/cxx_containers.c', 'languages/rust.c', 'languages/rust_pointers.c',
  'languages/storage.c',
  'leftovers.c',
  'origins/blocks.c', 'origins/described_file.c', 'origins/fields.c', 'origins/locals.c',
  'origins/passing.c', 'origins/receivers.c',
  'outline/allocas.c', 'outline/facts.c', 'outline/flow.c', 'outline/listing.c', 'outline/objects.c',
  'outline/outline.c', 'outline/variables.c',
  'parts.c', 'pointers.c', 'shape.c', 'spelling.c', 'type.c', 'types.c', 'variables.c', 'vtables.c', 'walk.c',
)
