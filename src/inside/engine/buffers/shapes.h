/* The shapes that the tables name: see walk.h. A *count* is the value of the rule's counter. */
#pragma once

#include "engine/buffers/walk.h"

/* shapes.c: those that many calls share. */

buffer_shape shape_one;     /* an item */
buffer_shape shape_many;    /* a count of items */
buffer_shape shape_some;    /* room for a count of items, of which the result says how many came */
buffer_shape shape_data;    /* a count of bytes, of which the result says how many moved */
buffer_shape shape_vectors; /* the same, in a count of iovecs */
buffer_shape shape_text;    /* up to a NUL, or to the size of an item if the rule has one */
buffer_shape shape_texts;   /* a list of texts, up to a NULL */
buffer_shape shape_sized;   /* room whose length the count points to, and the kernel replaces */
buffer_shape shape_self_sized;       /* a structure that starts with its size, or 0 for an item's */
buffer_shape shape_event_attributes; /* the same, with the size where perf_event_open has it */

/* structures.c: those of which the kernel uses or writes only some fields. */

buffer_shape shape_descriptor_set, shape_polls, shape_mask_and_size;
buffer_shape shape_signal_action, shape_signal_stack, shape_signal_event, shape_sent_signal;
buffer_shape shape_child_state, shape_clone_arguments, shape_futex_waiters;
buffer_shape shape_file_times, shape_file_lock, shape_file_handle, shape_mount_id;
buffer_shape shape_mount_state, shape_attribute_value, shape_clock_tuning;
buffer_shape shape_capability_header, shape_capabilities, shape_filter_program;
buffer_shape shape_page_states, shape_nodes, shape_spliced_vectors, shape_remote_vectors;

/* sockets.c */

buffer_shape shape_socket_address, shape_received_data, shape_message, shape_messages;
buffer_shape shape_new_option, shape_option;

/** The fields that a socket address of @bytes has in its family. */
void walk_socket_address(const struct buffer_walk *walk, uint64_t address, uint64_t bytes);

/* ipc.c */

buffer_shape shape_queued_message, shape_queue_limits;

/* aio.c */

buffer_shape shape_aio_requests, shape_aio_events;

/* ring_requests.c */

buffer_shape shape_ring_parameters, shape_ring_requests, shape_ring_wait;
