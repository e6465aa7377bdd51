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
    buffer_format(out, "0x%" PRIX64 ": ", location->offset);
    text_append_safe(out, name ? name : "???");
    if (frame->file && frame->line) {
        buffer_format(out, " (");
        text_append_safe(out, path_base(recording_text(recording, frame->file)));
        buffer_format(out, ":%u)", frame->line);
    } else if (module) {
        buffer_format(out, " (in ");
        text_append_safe(out, module);
        buffer_push(out, ')');
    }
}
