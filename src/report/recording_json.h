/* The --json output of `report`, `top` and `leaks`. docs/reports.md gives every member. */
#pragma once

#include "report/json.h"
#include "report/listing.h"

void json_amount(struct json *json, const char *key, struct amount amount);

/** The members "process" and "warnings", which every reading command gives. */
void recording_json_members(struct json *json, const struct recording *recording);

void recording_json_report(FILE *out, const struct recording *recording);
void recording_json_top(FILE *out, const struct recording *recording,
                        const struct listing *listing);
void recording_json_leaks(FILE *out, const struct recording *recording,
                          const struct listing *listing);
