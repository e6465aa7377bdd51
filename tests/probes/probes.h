/* Probes that check what the engine's services tell them. They report to nobody: a wrong answer
 * ends the process with a message. */
#pragma once

#include "engine/engine.h"
#include "engine/load/modules.h"

extern const struct probe buffers_probe, frames_probe, returns_probe, stops_probe, writes_probe;

#define EXPECT(condition) test_expect(condition, #condition)
void test_expect(bool holds, const char *text);

/** An `ending` that prints how often EXPECT has held. */
void test_print_count(struct engine_thread *thread, const struct engine_ending *ending);

/** Hooks @symbol, if it is a function whose name starts with @prefix. */
void test_hook(const struct module_symbol *symbol, const char *prefix, callout_function *function);
