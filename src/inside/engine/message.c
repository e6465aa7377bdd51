#include "engine/message.h"

#include <string.h>
#include <sys/uio.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/load/modules.h"
#include "ledger/layout/command.h"

enum {
    EXIT_ENGINE_FAILED = 125
};

void message_add_place(struct message *message, uint64_t address)
{
    const struct engine_module *module = modules_find(address);
    if (module)
        message_format(message, "%s+", module->path);
    message_format(message, "0x%lx", module ? address - module->bias : address);
}

static void print(const char *text)
{
    struct iovec parts[] = {{"dowse: ", 7}, {(char *)text, strlen(text)}, {"\n", 1}};
    RAW_SYSCALL(writev, 2, (long)parts, ARRAY_COUNT(parts));
}

void message_warn(const struct message *message)
{
    print(message->text);
    PROBE_TELL(warn, message->text);
}

void message_exit(const char *text, int status)
{
    print(text);
    for (;;)
        RAW_SYSCALL(exit_group, status);
}

void message_fatal(const char *text)
{
    const char *sentence = MESSAGE(ENGINE_FAILURE "%s.", text)->text;
    PROBE_TELL(warn, sentence);
    message_exit(sentence, EXIT_ENGINE_FAILED);
}
