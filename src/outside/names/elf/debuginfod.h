/* Downloads debug files from the servers that DEBUGINFOD_URLS names. */
#pragma once

#include "base/bytes.h"

/** Sets @path to the downloaded file, to be released with free(). It is left alone, without an
 *  error, if no server is named. Only then is the client library loaded: with libcurl behind it,
 *  it takes longer to start than most of dowse's commands take to run. */
struct error *debuginfod_fetch(struct bytes build_id, char **path);
