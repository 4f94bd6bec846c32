/* What the parts of the firmware share. */
#pragma once

#include "hw/core/nic.h"
#include "hw/mlx5/fw/ifc.h"
#include "hw/mlx5/fw/objects.h"

/* The NIC's one port. */
#define PORT_NUMBER 1
/* The firmware's MTUs count the Ethernet header, a VLAN tag and the FCS. */
#define MTU_OVERHEAD 22
#define NODE_DESCRIPTION_SIZE 64

enum {
	LOG_MAX_EQ_SIZE = 22,
	LOG_MAX_COUNTER_BULK = 7,
};

enum fw_stage {
	STAGE_DISABLED,
	STAGE_ENABLED, /* by ENABLE_HCA */
	STAGE_RUNNING, /* by INIT_HCA */
};

/* The kinds of capabilities that it has, by their numbers in QUERY_HCA_CAP. */
enum cap_type {
	CAP_GENERAL = 0,
	CAP_ETHERNET = 1,
	CAP_ODP = 2,
	CAP_ATOMIC = 3,
	CAP_ROCE = 4,
	CAP_FLOW_TABLE = 7,
	CAP_QOS = 0xc,
	CAP_DEVICE_MEMORY = 0xf,
	CAP_GENERAL_2 = 0x20,
	CAP_TYPES,
};

/* No capability of ours lies further into its block. */
#define CAP_SIZE (2 * IFC_SIZE(cmd_hca_cap))

enum cast {
	UNICAST,
	MULTICAST,
	BROADCAST,
	CASTS,
};

struct traffic {
	uint64_t packets, octets;
};

struct fw_port {
	uint8_t mac[ETH_ALEN]; /* the permanent one */
	bool enabled;	       /* by the driver */
	uint8_t vport[IFC_SIZE(nic_vport_context)];
	uint8_t description[NODE_DESCRIPTION_SIZE];
	struct traffic sent[CASTS], received[CASTS]; /* frames that are not RoCE */
};

struct fw_cq {
	struct fw_object object; /* uses its EQ, in a guest */
	uint8_t context[IFC_SIZE(cqc)];
};

struct fw_qp {
	struct fw_object object;
	bool has_receive_ring;
	bool flushing;
	TAILQ_ENTRY(fw_qp) flushing_link;
	uint8_t context[IFC_SIZE(qpc)]; /* as created, with its latest address path */
};

struct firmware {
	struct nic *nic;
	struct pci_slot *slot;	      /* NULL for processes */
	struct fw_listener *listener; /* NULL for a guest */
	struct link_ops link_ops;
	enum fw_stage stage;
	uint8_t max_caps[CAP_TYPES][CAP_SIZE], current_caps[CAP_TYPES][CAP_SIZE];
	struct fw_port port;

	struct id_table tables[FW_OWN_KINDS];
	void *records; /* a tsearch() tree of those of the other kinds */
	LIST_HEAD(, fw_object) objects;
	uint8_t *device_memory;

	/* The QPs in ERR that have a receive ring. */
	TAILQ_HEAD(, fw_qp) flushing;
	struct timer flush_timer;
	uint64_t flush_interval;

	uint32_t rate_limits[RATE_LIMITS];
	uint32_t root_flow_tables[TABLE_TYPES]; /* their numbers, or 0 */
	uint8_t frame[(1U << LOG_MAX_LSO) + ETH_HLEN];
};

void fw_caps_reset(struct firmware *fw);
void fw_check_leaks(struct firmware *fw);
/* Destroys every object, as TEARDOWN_HCA does. */
void fw_tear_down(struct firmware *fw);

/* From now on the frames that are not RoCE reach its flow tables. */
int fw_open_ethernet(struct firmware *fw, struct refusal *why);
void fw_port_reset(struct firmware *fw);
bool fw_port_is_up(const struct firmware *fw);
/* Tells the driver whether it is. */
void fw_announce_port(struct firmware *fw);
/* Fills in one group of the PPCNT register. */
int fw_read_port_counters(const struct firmware *fw, uint32_t group, uint8_t *counters,
			  struct refusal *why);
/* From now on the set, if there is one of this number, shows the NIC's RoCE counters. */
void fw_count_roce_in(struct firmware *fw, uint32_t counter_set);
void fw_count_out_of_buffer(struct firmware *fw, uint32_t counter_set);

void fw_eq_post(struct firmware *fw, struct fw_object *eq, const struct eqe *eqe);
/* The EQ that has asked for events of this type, or NULL. */
struct fw_object *fw_eq_for(const struct firmware *fw, enum eqe_type type);
/* `doorbell` is the EQ's number above its consumer index. */
void fw_eq_ring(struct firmware *fw, uint32_t uar, uint32_t doorbell, bool arm);

void fw_announce_drained(struct firmware *fw, uint32_t dctn);
/* The function of `flush_timer`. */
void fw_poll_flushing_qps(struct timer *timer);
