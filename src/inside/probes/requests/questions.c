#include "probes/requests/questions.h"

#include "base/syscall.h"
#include "engine/engine.h"
#include "probes/common.h"

letters_chore *questions_monitor_chore;

uint32_t questions_thread_number(const struct engine_thread *thread)
{
    uint32_t number = 0;
    for (; thread; thread = thread->older)
        number++;
    return number;
}

struct request_section *questions_begin(const struct engine_thread *thread)
{
    engine_lock();
    if (!process.has_ledger)
        return NULL;
    struct request_section *section = &process.ledger.header->request;
    section->tid = RAW_SYSCALL(gettid, 0);
    section->thread_number = questions_thread_number(thread);
    section->thread_pointer = thread_fs_base();
    dwarf_registers_from_machine(section->registers, thread->registers, thread->rip);
    section->text[0] = '\0';
    section->frame_count = 0;
    section->answer = 0;
    return section;
}

void questions_end(void)
{
    engine_unlock();
}

void questions_add_stack(const struct engine_thread *thread)
{
    struct request_section *section = &process.ledger.header->request;
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    for (uint32_t count = 0; count < ARRAY_COUNT(section->frames);) {
        uint64_t pc = unwind_frame_pc(&frame);
        const struct engine_module *module = modules_find(pc);
        section->frames[count] = probe_frame(module, pc);
        section->frame_count = ++count;
        struct cfi_row row;
        if (!module || !cfi_find_row(&module->tables, pc, &row) ||
            unwind_step(&frame, &row) != UNWIND_STEPPED)
            break;
    }
}

bool questions_ask(enum client_question question)
{
    process.ledger.header->request.is_served = false;
    letters_ask_and_work(&process.ledger, LETTER_REQUEST, question, NULL,
                         question == QUESTION_MONITOR ? questions_monitor_chore : NULL);
    return process.ledger.header->request.is_served;
}
