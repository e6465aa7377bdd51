/* Memcheck's XML, in version 4 of its protocol, 5 if descriptors are tracked, or 6 with summaries.
 */
#pragma once

#include <stdio.h>

#include "formats/valgrind/valgrind_findings.h"

/** Both have the errors as bytes, and their contexts as blocks. */
struct valgrind_error_summary {
    struct amount errors, suppressed;
};

/** A document that is written piece by piece, each perhaps from another recording. */
struct valgrind_xml {
    FILE *out;
    const struct recording *recording;
    const struct valgrind_style *style;
    /* How often each finding so far was made, by its number. A loss record has 0. */
    struct u64_vector *counts;
    const struct valgrind_error_summary *summary; /* for its end, or NULL */
};

struct valgrind_opening {
    const char *tool;
    const char *comment;             /* XML, which is copied as it is; or NULL */
    const struct text_vector *flags; /* or NULL */
    const struct text_vector *notes; /* sentences for the preamble, or NULL */
    bool tracks_descriptors, has_summaries;
};

void valgrind_xml_open(const struct valgrind_xml *xml, const struct valgrind_opening *opening);

/** Returns its number. @entry is the text of a suppression, or NULL. */
uint32_t valgrind_xml_finding(const struct valgrind_xml *xml, struct valgrind_finding *finding,
                              const char *entry);

/** What the program asks to print, with the @stack unless that is NULL. */
void valgrind_xml_message(const struct valgrind_xml *xml, uint32_t thread, const char *text,
                          const struct valgrind_part *stack);

/** Each becomes an error. */
void valgrind_xml_doubts(const struct valgrind_xml *xml, struct valgrind_doubts doubts);

/** The fatal signal, if there was one, and the status. The loss records come after this. */
void valgrind_xml_finish(const struct valgrind_xml *xml);
void valgrind_xml_close(const struct valgrind_xml *xml);

/** Version 6 has these before and after the loss records. What is not known is left out. */
void valgrind_xml_heap_summary(const struct valgrind_xml *xml, bool has_doubts);
void valgrind_xml_leak_summary(const struct valgrind_xml *xml);

/** A whole document: the errors, and all that is lost, with whole stacks. */
void valgrind_xml_write(FILE *out, const struct recording *recording);
