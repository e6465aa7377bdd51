/* Brings gdb to the processes of a run that stop for it. It has a thread of its own, so the run is
 * served meanwhile. docs/gdb.md says what the user sees. */
#pragma once

#include "capture/run/run_folder.h"
#include "formats/suppress/suppressions.h"
#include "names/symbolizer.h"

/** Zeroed, it asks for no gdb. */
struct gdb_wish {
    bool is_wanted;
    bool starts_gdb;      /* else dowse waits for the user's */
    const char *socket;   /* or NULL, for one in the run's folder */
    uint32_t first_error; /* of a process, at which it stops; 0 for its first instruction */
};

/** All of it must outlive the server. */
struct gdb_setting {
    const struct gdb_wish *wish;
    struct run_folder *folder;
    const struct suppressions *suppressions;
    const struct debug_search *search;
    void (*on_notice)(void *context, const char *sentence); /* called in the server's thread */
    void *context;
};

struct gdb_server;

/** Before the program starts. *@out stays NULL if no gdb is wanted, and the others accept that. */
struct error *gdb_server_create(struct gdb_setting setting, struct gdb_server **out);

/** Once the program has started. */
void gdb_server_start(struct gdb_server *server);

/** Lets no further process stop. Returns whether the last has been dealt with, and gdb has ended.
 *  The folder's doorbell rings when that comes to be so. */
bool gdb_server_retire(struct gdb_server *server);

/** Waits for that. */
void gdb_server_destroy(struct gdb_server *server);
