/* Runs classic BPF, as far as seccomp accepts it. */
#pragma once

#include "base/seccomp.h"

/** What @code returns for @data. The kernel must have accepted the code. */
uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *data);
