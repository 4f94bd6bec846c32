#include "verbs/hns/releases.h"

#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

static enum libhns_abi abi_of(const struct command *cmd)
{
	return hns_context(cmd->uctx)->abi;
}

enum libhns_abi libhns_abi_of_context(const struct command *cmd)
{
	if (cmd->driver.out_length <= offsetof(struct hns_context_response, srq_tab_size))
		return LIBHNS_27;
	return LIBHNS_39;
}

void libhns_set_qp_formats(struct command *cmd, struct hns_qp_config *config)
{
	struct hns_context *ctx = hns_context(cmd->uctx);
	bool has_only_cap_flags = cmd->driver.out_length <= sizeof(uint64_t);

	if (has_only_cap_flags)
		ctx->abi = MIN(ctx->abi, LIBHNS_35);
	config->list_end = libhns_list_end(cmd);
	config->bind_in_header = ctx->abi < LIBHNS_39;
	config->owner_bit_advice = LIBHNS_OWNER_BIT_ADVICE;
}

/* Commit 3daef9e54 brought the padding to release 36, and to stable updates of 30 and later. */
void libhns_check_ext_padding(struct command *cmd, uint32_t needed)
{
	uint32_t least = cmd->model->min_ext_sge;

	if (abi_of(cmd) == LIBHNS_27 && needed < least)
		nic_explain(
			cmd->dev->nic, cmd->call->process->id, NOTE_MISTAKE, "hns-ext-ring-padding",
			"ibv_create_qp: the extended SGE ring has %u entries, as under Linux 6.1, and a libhns without commit 3daef9e54 wraps it at %u; for such a one, add min_ext_sge=1 to --nic",
			least, needed);
}

enum hns_list_end libhns_list_end(const struct command *cmd)
{
	if (abi_of(cmd) == LIBHNS_27)
		return HNS_END_KEY;
	if (abi_of(cmd) >= LIBHNS_39 && cmd->model->quirks & QUIRK_SPARE_RECV_SGE)
		return HNS_END_SPARE;
	return HNS_END_ZEROS;
}

uint32_t libhns_spare_sges(const struct command *cmd)
{
	return libhns_list_end(cmd) == HNS_END_SPARE ? 1 : 0;
}

uint32_t libhns_spare_srq_slots(const struct command *cmd)
{
	return abi_of(cmd) == LIBHNS_27 ? 1 : 0;
}

bool libhns_takes_srq_sges(const struct command *cmd)
{
	return abi_of(cmd) >= LIBHNS_35;
}

uint32_t libhns_max_inline_data(const struct command *cmd)
{
	return abi_of(cmd) == LIBHNS_27 ? HNS_RC_INLINE : UINT32_MAX;
}
