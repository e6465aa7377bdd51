#include <elf.h>
#include <string.h>

#include "engine/cache/hooks.h"
#include "engine/message.h"
#include "ledger/layout/command.h"
#include "probes.h"

static _Atomic uint64_t checks;

void test_expect(bool holds, const char *text)
{
    checks++;
    if (holds)
        return;
    struct message message = {0};
    message_add(&message, text);
    message_add(&message, " is false at ");
    message_add_place(&message, thread_current()->rip);
    message_fatal(message.text);
}

void test_print_count(struct engine_thread *thread, const struct engine_ending *ending)
{
    (void)thread, (void)ending;
    struct message message = {0};
    message_add_number(&message, checks, 10);
    message_add(&message, " checks");
    message_warn(&message);
}

void test_hook(const struct module_symbol *symbol, const char *prefix, callout_function *function)
{
    if (symbol->type == STT_FUNC && starts_with(symbol->name, prefix))
        hooks_add(symbol->address, function, NULL);
}

static const struct {
    const char *name;
    const struct probe *probe;
} probes[] = {{"buffers", &buffers_probe},
              {"frames", &frames_probe},
              {"returns", &returns_probe},
              {"stops", &stops_probe},
              {"writes", &writes_probe}};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > ENGINE_ARGUMENT_PROBE && i < ARRAY_COUNT(probes); i++)
        if (strcmp(argv[ENGINE_ARGUMENT_PROBE], probes[i].name) == 0)
            engine_run(probes[i].probe, argc, argv);
    message_exit("there is no such probe", 2);
}
