/* The QP state machine: which transitions exist, and which attributes each needs and allows. */
#include <stdio.h>

#include "verbs/abi/handlers.h"

/* Columns of the table. The caller has removed the attributes that XRC QPs ignore. */
enum {
	UD,
	UC,
	RC,
	XRC_SEND,
	XRC_RECV,
	TYPES
};

#define ALL(mask)                                      \
	{                                              \
		(mask), (mask), (mask), (mask), (mask) \
	}
#define UD_OR_CONNECTED(ud, connected)                                   \
	{                                                                \
		(ud), (connected), (connected), (connected), (connected) \
	}

#define PORT (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define PATHS (IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE)
#define RUNNING (IBV_QP_CUR_STATE | PATHS)
#define DRAINED (IBV_QP_AV | IBV_QP_PKEY_INDEX | PATHS)

#define FOR_INIT UD_OR_CONNECTED(PORT | IBV_QP_QKEY, PORT | IBV_QP_ACCESS_FLAGS)
#define FOR_RTS                                                                                   \
	{                                                                                         \
		IBV_QP_CUR_STATE | IBV_QP_QKEY, RUNNING, RUNNING | IBV_QP_MIN_RNR_TIMER, RUNNING, \
			RUNNING | IBV_QP_MIN_RNR_TIMER                                            \
	}

static const struct transition {
	enum ibv_qp_state from, to;
	unsigned int required[TYPES], optional[TYPES];
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, ALL(0) },
	{ IBV_QPS_INIT, IBV_QPS_INIT, ALL(0), FOR_INIT },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { 0, PEER, PEER | RESPONDER, PEER, PEER | RESPONDER },
	  UD_OR_CONNECTED(IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
			  IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS) },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN | REQUESTER,
	    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	  FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS, ALL(0), FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_SQD, ALL(0), ALL(IBV_QP_EN_SQD_ASYNC_NOTIFY) },
	{ IBV_QPS_SQD, IBV_QPS_RTS, ALL(0), FOR_RTS },
	{ IBV_QPS_SQD,
	  IBV_QPS_SQD,
	  ALL(0),
	  { IBV_QP_PKEY_INDEX | IBV_QP_QKEY, DRAINED, DRAINED | IBV_QP_PORT | REQUESTER | RESPONDER,
	    DRAINED | IBV_QP_PORT | REQUESTER,
	    DRAINED | IBV_QP_PORT | IBV_QP_TIMEOUT | RESPONDER } },
	{ IBV_QPS_SQE,
	  IBV_QPS_RTS,
	  ALL(0),
	  { IBV_QP_CUR_STATE | IBV_QP_QKEY, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS } },
};

static const struct transition *find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const struct transition bare;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return &bare;
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to)
			return &transitions[i];
	return NULL;
}

static int column(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_UD:
		return UD;
	case IBV_QPT_UC:
		return UC;
	case IBV_QPT_RC:
		return RC;
	case IBV_QPT_XRC_SEND:
		return XRC_SEND;
	default:
		return XRC_RECV;
	}
}

static void name_attributes(unsigned int mask, char *text, size_t size)
{
	static const char *const names[32] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
	};
	FILE *out = fmemopen(text, size, "w");

	for (; mask; mask &= mask - 1) {
		const char *name = names[__builtin_ctz(mask)];

		fprintf(out, "IBV_QP_%s%s", name ? name : "?", is_pow2(mask) ? "" : " | ");
	}
	fclose(out);
}

int check_transition(struct command *cmd, const struct qp *qp, enum ibv_qp_state from,
		     enum ibv_qp_state to, unsigned int mask)
{
	const struct transition *transition = find_transition(from, to);
	unsigned int required, missing, extra;
	char names[512];

	if (!transition)
		return refuse(&cmd->why, "no-such-transition", EINVAL,
			      "QP %#x cannot go from %s to %s", qp->qpn, qp_state_name(from),
			      qp_state_name(to));
	required = transition->required[column(qp->type)];
	missing = required & ~mask;
	extra = mask & ~(required | transition->optional[column(qp->type)] | IBV_QP_STATE);
	if (!missing && !extra)
		return 0;
	name_attributes(missing ? missing : extra, names, sizeof(names));
	return refuse(&cmd->why, "transition-attributes", EINVAL, "%s QP %#x from %s to %s %s %s",
		      qp_type_name(qp->type), qp->qpn, qp_state_name(from), qp_state_name(to),
		      missing ? "also needs" : "does not take", names);
}
