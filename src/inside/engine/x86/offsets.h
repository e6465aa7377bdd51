/* Where switch.S finds the fields of `struct engine_thread`. thread.c checks them. */
#pragma once

#define THREAD_RFLAGS 128
#define THREAD_RESUME 144
#define THREAD_STACK_TOP 152
#define THREAD_SELF 168
#define THREAD_HAS_SIGNAL 180
#define THREAD_IS_UNARMED 181
#define THREAD_XMM 320

/** What switch_system_call returns for a call that was not made, or has to be made again. No call
 *  returns it: it is the kernel's own ERESTARTSYS. */
#define SYSTEM_CALL_RESTART (-512)

#define FLAG_ZERO 0x40
#define FLAG_DIRECTION 0x400
#define FLAG_ALIGNMENT_CHECK 0x40000
