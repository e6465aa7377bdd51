#include "probes/check/check_access.h"

#include "engine/x86/access.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/check/marks.h"
#include "probes/check/shadow.h"
#include "probes/heap/musl.h"
#include "probes/heap/redirect.h"
#include "probes/undefined/contents.h"

enum {
    /* The loader's own string routines read this far past the end of a string, and near the end of
     * a page this far before its start. */
    LOADER_OVERREAD_BYTES = 63,
};

bool check_access_is_wanted(const struct access *access)
{
    const struct operand_place *place = &access->place;
    if (access->is_stack || (place->base == RSP && !marks_cover_frames) || place->segment)
        return false;
    return place->base != NO_REGISTER || place->index != NO_REGISTER || shadow_covers_all;
}

static bool is_excused(const struct engine_thread *thread, const struct access *access,
                       struct range bytes, uint64_t bad_address)
{
    if (access->writes || access->shape != ACCESS_PLAIN)
        return false;
    const struct engine_module *module = modules_find(thread->rip);
    for (unsigned away = 1; module && module->is_loader && away <= LOADER_OVERREAD_BYTES; away++)
        if (shadow_allows(bad_address - away, 1) || shadow_allows(bad_address + away, 1))
            return true;
    /* A vector load that cannot cross a page is how fast code looks for the end of a string. */
    unsigned least_bytes = check_options.allows_partial_loads ? 8 : 16;
    if ((access->bytes < least_bytes && !musl_reads_words_at(thread->rip)) ||
        bytes.start % access->bytes)
        return false;
    for (uint64_t address = bytes.start; address < bytes.end; address++)
        if (shadow_allows(address, 1))
            return true;
    return false;
}

bool check_access_bytes(struct engine_thread *thread, const struct access *access,
                        struct range bytes)
{
    uint64_t bad_address = shadow_find(bytes);
    if (likely(bad_address == bytes.end) || !check_access_is_wanted(access) ||
        is_excused(thread, access, bytes, bad_address))
        return false;
    if (mirror_is_on && access->writes)
        contents_keep_forbidden(bytes);
    if (access->shape >= ACCESS_REPEATED && access->shape <= ACCESS_UNTIL_SAME)
        bytes.start = bad_address;
    if (!access->writes && access->bytes >= 16)
        redirect_doubt_vector_read(thread->rip);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    check_errors_report(thread, frame,
                        (struct mistake){MEMORY_WILD, access->writes ? MEMORY_WRITE : MEMORY_READ,
                                         bytes.start, bytes.end - bytes.start,
                                         .good_bytes = bad_address - bytes.start});
    return true;
}

static void check_range(struct engine_thread *thread, const struct access *access,
                        struct range bytes)
{
    check_access_bytes(thread, access, bytes);
}

void check_access_callout(struct engine_thread *thread, const void *access)
{
    access_each_range(thread, access, check_range);
}
