/* A line on the terminal that says what long work is at. Short work shows nothing, and so does any
 * work whose standard error is no terminal. For the main thread only. */
#pragma once

/** @work, such as "Finding the pointers", must stay valid until the next call. */
void progress_stage(const char *work);

/** Wipes the line. Call it before anything else is printed. */
void progress_end(void);
