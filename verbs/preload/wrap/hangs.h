/* Calls that block in libibverbs for ever when the program has forgotten a step. */
#pragma once

#include "verbs/preload/wrap/wrap.h"

/* A wait on its channel needs no watching until the next event. */
void note_arming(const struct wrapped *w, const struct ibv_cq *cq);
/* Each runs the library's function on the queue of that handle, and explains a long wait in it. */
int watched_destroy_qp(const struct wrapped *w, struct ibv_qp *qp, uint32_t handle);
int watched_destroy_cq(const struct wrapped *w, struct ibv_cq *cq, uint32_t handle);
int watched_destroy_srq(const struct wrapped *w, struct ibv_srq *srq, uint32_t handle);
