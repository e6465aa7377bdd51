# The engine with probes that check its services, for tests/test_services.py and its kin.
executable('test-engine', 'buffers.c', 'frames.c', 'main.c', 'returns.c', 'stops.c', 'writes.c',
           objects: engine.extract_objects(engine_sources, process_sources), kwargs: engine_options)
