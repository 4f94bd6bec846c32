/* A small driver for a ConnectX's PCI function, whose guest memory is a byte array. */
#pragma once

#include "hw/mlx5/fw/ifc.h"
#include "hw/mlx5/queues.h"
#include "hw/pci_function.h"
#include "tests/support/host.h"

#define CARD_MEMORY (512 * KiB)
#define PAGE 4096
#define MESSAGE_MAX 4624
/* Of every ring that the card_create functions make. */
#define LOG_DEPTH 4
#define DEPTH (1U << LOG_DEPTH)
#define CARD_VECTOR 5

enum {
	BAR_QUEUE_HIGH = 0x10,
	BAR_QUEUE_LOW = 0x14,
	BAR_DOORBELL = 0x18,
	/* The command queue is at this bus address, and its one slot in use at its start. */
	COMMAND_QUEUE = PAGE,
	IN_MAILBOXES = 2 * PAGE,
	OUT_MAILBOXES = 5 * PAGE,
};

struct queue {
	uint32_t number;
	uint64_t ring, record;
	uint32_t produced, consumed;
};

struct card {
	struct test_host host;
	struct pci_slot slot;
	struct pci_function *function;
	uint8_t *memory;
	uint64_t next_page;
	unsigned int interrupts; /* of CARD_VECTOR */

	uint8_t in[MESSAGE_MAX], out[MESSAGE_MAX];
	size_t in_size, out_size;

	/* From card_boot(). The EQ takes every event but those of commands. */
	uint32_t uar, pd, lkey;
	struct queue eq;
};

/* An SQ and an RQ on one CQ, and a flow table whose one entry gives the RQ what is for `mac`. */
struct netdev {
	struct queue cq, sq, rq;
	uint32_t counter_set, tir, table;
};

struct card *card_new(const struct model *model, struct ethernet_switch *sw);
struct card *card_new_as(const struct nic_config *config, struct ethernet_switch *sw);
void card_free(struct card *card);
void card_reset(struct card *card);
/* From any state to ENABLE_HCA; and on past INIT_HCA. */
void card_enable(struct card *card);
void card_boot(struct card *card);

uint32_t card_read(struct card *card, uint64_t offset);
void card_store(struct card *card, uint64_t offset, const void *data, size_t size);
void card_write(struct card *card, uint64_t offset, uint32_t value);
/* Lets time pass, and takes what the switch has brought. */
void card_wait(struct card *card, uint64_t duration);
void card_fault(struct card *card, const char *rule);
/* The bus address of a zeroed page. */
uint64_t card_page(struct card *card);

/* Clears `in` and `out` for a command, with room for a short list in each. Returns `in`. */
uint8_t *card_begin(struct card *card, uint16_t opcode);
/* The two halves of card_try(). The second gives the status of the delivery. */
void card_lay_out(struct card *card);
int card_ring(struct card *card);
/* Gives the command's status. */
int card_try(struct card *card);
/* Aborts if it fails. Gives the number of the object that it made, if any. */
uint32_t card_do(struct card *card);

/* Each of these only fills in the command, so that a test can change it. */
struct queue card_begin_eq(struct card *card, uint64_t types);
struct queue card_begin_cq(struct card *card);
struct queue card_begin_qp(struct card *card, uint8_t service, uint32_t cqn);
struct queue card_begin_rmp(struct card *card);
/* For a transition with the layout of RST2INIT, to the QP itself over GID 0. Gives the context. */
uint8_t *card_begin_transition(struct card *card, uint16_t opcode, uint32_t qpn);

struct queue card_create_cq(struct card *card);
/* An RC QP in RTS that is connected to itself. Its send ring follows a page of receives. */
struct queue card_create_looped_qp(struct card *card, uint32_t cqn);
struct netdev card_create_netdev(struct card *card);

void card_arm_eq(struct card *card, const struct queue *eq);
void card_arm_cq(struct card *card, const struct queue *cq);
/* The next entry of an EQ or a CQ, or NULL. */
const uint8_t *card_poll_eq(struct card *card, struct queue *eq);
const struct mlx5_cqe64 *card_poll_cq(struct card *card, struct queue *cq);

void card_post_receive(struct card *card, struct queue *queue, uint64_t address, uint32_t length);
/* Posts one signalled block at `ring`: a control segment, `middle`, and one data segment. */
void card_post_send(struct card *card, struct queue *queue, uint64_t ring, uint8_t opcode,
		    const void *middle, struct mlx5_wqe_data_seg data);
