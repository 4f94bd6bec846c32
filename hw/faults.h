/* The commands for fault rules. */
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
	FAULT_ECN,
	FAULT_DELAY,
	FAULT_RATE,
	/* Events, which a packet may set off. */
	FAULT_PORT_DOWN,
	FAULT_DEVICE_REMOVE,
	FAULT_PORT_UP,
	FAULT_DEVICE_ADD,
	FAULT_FATAL_QP,
	FAULT_FATAL_CQ,
	FAULT_FATAL_SRQ,
	FAULT_FATAL_DEVICE,
	/* On the NIC's own work. */
	FAULT_SEND_STATUS,
	FAULT_RECV_STATUS,
	FAULT_RNR,
	FAULT_LATE_COMPLETION,
	FAULT_LATE_READ,
	FAULT_LATE_PLACEMENT,
	/* For the front end, which alone knows what their `name` and `value` mean. */
	FAULT_CALL,
	FAULT_SETTING,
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
	const char *name; /* a string literal: of the call or the setting */

	/* Which of those it hits. In all but `chance`, 0 means that the key was not given. */
	uint64_t chance; /* out of FAULT_CERTAIN */
	uint64_t nth, every, count;
	uint64_t after, duration;
	bool on_packet; /* an event waits for a packet that is hit */

	/* What it does. */
	uint64_t delay, jitter;
	uint64_t rate; /* bits a second */
	enum ibv_wc_status status;
	bool drops_gids; /* a port that is down loses its address */
	int value;	 /* not 0 */
};

static inline bool fault_rule_is_event(const struct fault_rule *rule)
{
	return rule->kind >= FAULT_PORT_DOWN && rule->kind <= FAULT_FATAL_DEVICE;
}

static inline bool fault_rule_stops_nic(const struct fault_rule *rule)
{
	return rule->kind == FAULT_PORT_DOWN || rule->kind == FAULT_DEVICE_REMOVE ||
	       rule->kind == FAULT_FATAL_DEVICE;
}

struct fault_status {
	const char *text; /* it lasts until the lock is dropped */
	owner_t owner;
	uint64_t seen, hits;
};

/* Whether the NIC has what a rule of a FAULT_FATAL kind would fail now. */
bool fault_has_victim(struct nic *nic, const struct fault_rule *rule, owner_t owner);
/*
 * The caller keeps the NIC within MAX_FAULTS. An event that waits for nothing happens now. With an
 * owner, the rule watches that owner's work alone unless it names a QP.
 */
int fault_add(struct nic *nic, const struct fault_rule *rule, owner_t owner, struct refusal *why);
unsigned int fault_count(const struct nic *nic);
/* `index` is below fault_count(). */
struct fault_status fault_query(const struct nic *nic, unsigned int index);
/* The first removes every rule, and the second those of one owner. */
void faults_clear(struct nic *nic);
void faults_forget(struct nic *nic, owner_t owner);

/* Counts one call of that name. A FAULT_CALL rule that hits it refuses with its value. */
int fault_call(struct nic *nic, owner_t owner, const char *name, struct refusal *why);
/* Whether any rule is for a call whose name starts like this. */
bool fault_watches_calls(const struct nic *nic, const char *prefix);
/* The value of the newest FAULT_SETTING rule of that name that is in force, or 0. */
int fault_setting(const struct nic *nic, const char *name);
