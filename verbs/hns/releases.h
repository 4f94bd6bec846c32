/* What differs between the releases of libhns, from 27 on. It does not say which one it is. */
#pragma once

#include "hw/hns/queues.h"
#include "verbs/driver.h"

/* Each stands for the releases from that one up to the next. */
enum libhns_abi {
	/* Receive lists end with a key, an SRQ keeps a slot spare, and inline data is short. */
	LIBHNS_27,
	/* It takes hip08 for hip09, and has a window's rights in the header of a bind. */
	LIBHNS_35,
	LIBHNS_39,
};

/* For a message that is longer than its SGEs by the value of the owner bit. */
#define LIBHNS_OWNER_BIT_ADVICE "libhns 39 writes the owner bit into the first SGE's length"

/* By the length of the response that GET_CONTEXT asks for. That cannot tell 35 from 39. */
enum libhns_abi libhns_abi_of_context(const struct command *cmd);
/* At CREATE_QP, which can: updates the context's release, and sets the formats that follow. */
void libhns_set_qp_formats(struct command *cmd, struct hns_qp_config *config);
/* Gives a line if the library may not know that an extended SGE ring of `needed` was padded. */
void libhns_check_ext_padding(struct command *cmd, uint32_t needed);

enum hns_list_end libhns_list_end(const struct command *cmd);
/* SGEs that it adds to each receive WQE. */
uint32_t libhns_spare_sges(const struct command *cmd);
/* Slots of an SRQ that it leaves unused. With any, its doorbells count modulo the depth. */
uint32_t libhns_spare_srq_slots(const struct command *cmd);
/* Whether it takes the SRQ's max_sge from the response. */
bool libhns_takes_srq_sges(const struct command *cmd);
/* The most max_inline_data that it passes on to the driver. */
uint32_t libhns_max_inline_data(const struct command *cmd);
