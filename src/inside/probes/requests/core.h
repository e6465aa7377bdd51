/* The client requests of valgrind.h, as far as they mean the same under every tool. */
#pragma once

#include "engine/services/client_requests.h"

/** The requests of one tool start at its two letters. */
#define TOOL_REQUESTS(first, second) ((first) << 24 | (second) << 16)

enum core_request {
    REQUEST_RUNNING_ON_VALGRIND = 0x1001,
    REQUEST_DISCARD_TRANSLATIONS = 0x1002,
    REQUEST_VALGRIND_REPLACES_MALLOC = 0x1003,
    REQUEST_VALGRIND_GET_TOOLNAME = 0x1004,
    REQUEST_CLIENT_CALL0 = 0x1101,
    REQUEST_CLIENT_CALL1 = 0x1102,
    REQUEST_CLIENT_CALL2 = 0x1103,
    REQUEST_CLIENT_CALL3 = 0x1104,
    REQUEST_COUNT_ERRORS = 0x1201,
    REQUEST_GDB_MONITOR_COMMAND = 0x1202,
    REQUEST_CLO_CHANGE = 0x1203,
    REQUEST_MALLOCLIKE_BLOCK = 0x1301,
    REQUEST_FREELIKE_BLOCK = 0x1302,
    REQUEST_CREATE_MEMPOOL = 0x1303,
    REQUEST_DESTROY_MEMPOOL = 0x1304,
    REQUEST_MEMPOOL_ALLOC = 0x1305,
    REQUEST_MEMPOOL_FREE = 0x1306,
    REQUEST_MEMPOOL_TRIM = 0x1307,
    REQUEST_MOVE_MEMPOOL = 0x1308,
    REQUEST_MEMPOOL_CHANGE = 0x1309,
    REQUEST_MEMPOOL_EXISTS = 0x130a,
    REQUEST_RESIZEINPLACE_BLOCK = 0x130b,
    REQUEST_PRINTF = 0x1401,
    REQUEST_PRINTF_BACKTRACE = 0x1402,
    REQUEST_PRINTF_VALIST_BY_REF = 0x1403,
    REQUEST_PRINTF_BACKTRACE_VALIST_BY_REF = 0x1404,
    REQUEST_STACK_REGISTER = 0x1501,
    REQUEST_STACK_DEREGISTER = 0x1502,
    REQUEST_STACK_CHANGE = 0x1503,
    REQUEST_LOAD_PDB_DEBUGINFO = 0x1601,
    REQUEST_MAP_IP_TO_SRCLOC = 0x1701,
    REQUEST_CHANGE_ERR_DISABLEMENT = 0x1801,
    REQUEST_VEX_INIT_FOR_IRI = 0x1901,
    REQUEST_INNER_THREADS = 0x1902,
};

/** The tool of Valgrind's that the program is told it runs under. NULL if it is to seem to run
 *  alone, as it does under `dowse calls` and `dowse usage`. */
const char *core_requests_tool(void);

/** A probe's `client_request`, or what that passes on the requests that are not its own to. Those
 *  of other tools keep their default answer, as under Valgrind. */
void core_requests_serve(struct engine_thread *thread, struct client_request *request);

/** Lists a request as unchecked. @name is its macro, or NULL if that is unknown. */
void core_requests_note_unserved(const struct client_request *request, const char *name);

/** The stack with @address that the program has registered, or an empty range. Needs the engine's
 *  lock. */
struct range core_requests_find_stack(uint64_t address);
