/* The text after --fault: FAULT[=VALUE][,key=value]... */
#pragma once

#include "hw/nic.h"

#define FAULT_TEXT_SIZE 160
#define FAULT_CERTAIN UINT64_C(1000000000000)

enum fault_kind {
	/* On packets as they leave. */
	FAULT_DROP,
	FAULT_DUPLICATE,
	FAULT_REORDER,
	FAULT_CORRUPT,
	FAULT_DELAY,
	FAULT_RATE,
	/* Events, which a packet may set off. */
	FAULT_PORT_DOWN,
	FAULT_PORT_UP,
	FAULT_FATAL_QP,
	FAULT_FATAL_CQ,
	FAULT_FATAL_SRQ,
	FAULT_FATAL_DEVICE,
	/* On the NIC's own work. */
	FAULT_VERB,
	FAULT_SEND_STATUS,
	FAULT_RECV_STATUS,
	FAULT_RNR,
	FAULT_LATE_COMPLETION,
	FAULT_LATE_READ,
	FAULT_LATE_PLACEMENT,
	FAULT_PGSZ,
};

struct fault_rule {
	char text[FAULT_TEXT_SIZE];
	enum fault_kind kind;

	/* What it watches. */
	char nic[NIC_NAME_SIZE]; /* empty: each NIC */
	uint64_t qpn;		 /* 0: any */
	uint64_t queue;		 /* the number of a CQ or an SRQ, if `has_queue` */
	bool has_queue;
	uint8_t spared_opcodes[256 / NBBY];
	const char *verb;

	/* Which of those it hits. 0 is unset, but for `chance`. */
	uint64_t chance; /* out of FAULT_CERTAIN */
	uint64_t nth, every, count;
	uint64_t after, duration;
	bool on_packet; /* an event waits for a packet that is hit */

	/* What it does. */
	uint64_t delay, jitter;
	uint64_t rate; /* bits a second */
	int error;
	enum ibv_wc_status status;
	unsigned int year;
};

/* -EINVAL, with a reason that quotes the rule and names the bad word. */
int fault_rule_parse(const char *text, struct fault_rule *rule, struct refusal *why);
/* Starts the reason as fault_rule_parse() does, and returns -EINVAL. */
int fault_rule_refuse(const struct fault_rule *rule, struct refusal *why, const char *format, ...)
	PRINTF(3, 4);

static inline bool fault_rule_is_event(const struct fault_rule *rule)
{
	return rule->kind >= FAULT_PORT_DOWN && rule->kind <= FAULT_FATAL_DEVICE;
}

/* It fails QPs, CQs or SRQs the moment it is set, so there must be some. */
static inline bool fault_rule_needs_victim(const struct fault_rule *rule)
{
	return rule->kind >= FAULT_FATAL_QP && rule->kind <= FAULT_FATAL_SRQ && !rule->on_packet &&
	       !rule->after;
}

static inline bool fault_rule_is_for(const struct fault_rule *rule, const char *nic)
{
	return !rule->nic[0] || !strcmp(rule->nic, nic);
}
