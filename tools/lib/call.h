/* Carries a verb of librnicemu to the NIC, as an ioctl method on the context's descriptor. */
#pragma once

#include <infiniband/verbs.h>

/* The input is attribute 0 and the output attribute 1. Returns 0 or a positive errno. */
int device_call(struct ibv_context *context, uint16_t object, uint16_t method, const void *in,
		size_t in_size, void *out, size_t out_size);
