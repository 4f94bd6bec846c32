/* Makes an emulated NIC fail on demand, from inside a test program. Link with -lrnicemu. */
#ifndef RNICEMU_FAULT_H
#define RNICEMU_FAULT_H

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Sets a rule, written as for --fault, on the context's NIC: "fail=reg_mr,nth=2,errno=ENOMEM".
 * Unless it names a QP it watches the calling process alone, and it ends with that process.
 *
 * Returns 0, or EINVAL for a bad rule, ENOSPC for too many, EOPNOTSUPP on a real device.
 */
int rnicemu_fault(struct ibv_context *context, const char *rule);

/* Removes the rules that this process has set on the context's NIC. Returns 0 or an errno. */
int rnicemu_fault_clear(struct ibv_context *context);

#ifdef __cplusplus
}
#endif

#endif
