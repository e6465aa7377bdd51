#include "formats/valgrind/valgrind_text.h"

#include <inttypes.h>

#include "report/text.h"

void valgrind_append_frame(struct buffer *out, const struct recording *recording,
                           struct stack_place place)
{
    const struct location *location = place_location(recording, place);
    const struct frame *frame = place_frame(recording, place);
    const char *name = recording_text(recording, place_function(recording, place)->name);
    const char *module = module_path(recording, location->module);
    text_format_safe(out, "0x%" PRIX64 ": %s", location->offset, name ?: "???");
    if (frame->file && frame->line)
        text_format_safe(out, " (%s:%u)", path_base(recording_text(recording, frame->file)),
                         frame->line);
    else if (module)
        text_format_safe(out, " (in %s)", module);
}
