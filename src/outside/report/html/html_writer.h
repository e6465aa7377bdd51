/* What the writers of the page's data share. html/data.js describes what they write. */
#pragma once

#include "analysis/sites/distinct_names.h"
#include "base/buffer.h"
#include "report/json.h"

struct html_frame {
    struct stack_place place; /* at an end for a note */
    uint32_t name;
};

DEFINE_VECTOR(html_frame_vector, struct html_frame)

struct html_writer {
    struct json json;
    struct recording *recording;
    bool quotes_source;
    unsigned thrift; /* each limit is halved this many times */
    struct strings left_out;
    struct roles roles;

    /* The stacks so far. Node 0 ends them all. */
    struct distinct_names names;
    struct strings texts;
    struct html_frame_vector frames;
    struct u32_vector node_frames, node_callers;
    struct map frames_by_place, nodes_by_place, notes;
};

struct html_writer html_writer_init(FILE *out, struct recording *recording);
void html_writer_deinit(struct html_writer *writer);

static inline size_t html_limit(const struct html_writer *writer, size_t most)
{
    return max_u64(most >> writer->thrift, 1);
}

/** Adds a sentence to those that say what the page leaves out. */
void html_left_out(struct html_writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

/** A name from the program, shortened to @most_bytes. null for NULL. */
void html_name(struct html_writer *writer, const char *key, const char *name, size_t most_bytes);

/** The node of the frame at @place and all its callers. */
uint32_t html_stack(struct html_writer *writer, struct stack_place place);

/** A new node: the frame at @place alone, called by the node @caller. */
uint32_t html_node(struct html_writer *writer, struct stack_place place, uint32_t caller);

/** A node with no caller, that has the words of @note in place of a frame. */
uint32_t html_note(struct html_writer *writer, const char *note);

/** An element of an array of stacks for the flame graph. */
void html_weight(struct html_writer *writer, uint32_t node, uint64_t weight);

/** Whether so many nodes and frames were made that no more whole stacks should be. */
bool html_stacks_are_full(const struct html_writer *writer);

/** The member "stacks", once all nodes have been made. */
void html_write_stacks(struct html_writer *writer);

/** The member "charts": one for each key that the recording's series or history can be split by. */
void html_write_charts(struct html_writer *writer);

/** The member "costs": the costliest functions, and stacks for the flame graph. Those share out
 * each function's callees among its callers in proportion, since a call graph has no more than
 * that. */
void html_write_costs(struct html_writer *writer);

/** The members "has_crashed" and "crashes", and "errors" and "advice" for a recording that has
 * them. */
void html_write_findings(struct html_writer *writer);

/** The member "profile". The stacks that do not fit lose their callers, and the least of those
 *  their frame too, so that every total stays exact. */
void html_write_profile(struct html_writer *writer);
