/* The fault rules in force on a NIC. Each is the text after --fault: FAULT[=VALUE][,key=value]...
 */
#pragma once

#include "hw/nic.h"

#define MAX_FAULTS 64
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

struct fault_status {
	const char *text; /* it lasts until the lock is dropped */
	owner_t owner;
	uint64_t seen, hits;
};

/* Whether the NIC has what a rule with fault_rule_needs_victim() would fail. */
bool fault_has_victim(struct nic *nic, const struct fault_rule *rule, owner_t owner);
/*
 * The caller keeps the NIC within MAX_FAULTS. An event that waits for nothing happens now. With an
 * owner, the rule watches that owner's work alone unless it names a QP.
 */
void fault_add(struct nic *nic, const struct fault_rule *rule, owner_t owner);
unsigned int fault_count(const struct nic *nic);
/* `index` is below fault_count(). */
struct fault_status fault_query(const struct nic *nic, unsigned int index);
/* The first removes every rule, and the second those of one owner. */
void faults_clear(struct nic *nic);
void faults_forget(struct nic *nic, owner_t owner);

/* The errno with which this call of a verb, named as in libibverbs without "ibv_", fails; or 0. */
int fault_verb(struct nic *nic, owner_t owner, const char *verb);
/* Whether any rule is for a verb whose name starts like this. */
bool fault_watches_verbs(const struct nic *nic, const char *prefix);
/* The year of the page-size algorithm to use; 0 for today's. */
unsigned int fault_pgsz(const struct nic *nic);
