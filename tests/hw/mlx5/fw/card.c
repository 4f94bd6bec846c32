#include "tests/hw/mlx5/fw/card.h"

#include <err.h>
#include <stdlib.h>

#include "emu/config/rule.h"

#define LIST_ROOM 256
#define TOKEN 0x5a
#define MAILBOX_SPACING 1024
#define EQE_SIZE 64
#define RECEIVE_SHIFT 4

static void count_interrupt(struct pci_slot *slot, unsigned int vector)
{
	container_of(slot, struct card, slot)->interrupts += vector == CARD_VECTOR;
}

struct card *card_new_as(const struct nic_config *config, struct ethernet_switch *sw)
{
	struct card *card = xzalloc(sizeof(*card));
	struct refusal why;

	card->host.memory = card->memory = xzalloc(CARD_MEMORY);
	card->host.size = CARD_MEMORY;
	card->slot.raise = count_interrupt;
	test_host_start(&card->host, config,
			&(struct link_config){ .kind = LINK_GUEST, .ethernet_switch = sw });
	if (pci_function_find(&config->model)(card->host.nic, &card->slot, &card->function, &why))
		errx(1, "%s", why.text);
	return card;
}

struct card *card_new(const struct model *model, struct ethernet_switch *sw)
{
	return card_new_as(&(struct nic_config){ .name = "mlx5_0", .model = *model }, sw);
}

void card_reset(struct card *card)
{
	nic_lock(card->host.nic);
	card->function->ops->reset(card->function);
	nic_unlock(card->host.nic);
}

void card_free(struct card *card)
{
	card_reset(card);
	card->function->ops->destroy(card->function);
	test_host_stop(&card->host);
	free(card->memory);
	free(card);
}

uint32_t card_read(struct card *card, uint64_t offset)
{
	__be32 word = 0;

	nic_lock(card->host.nic);
	card->function->ops->bar_read(card->function, 0, offset, &word, sizeof(word));
	nic_unlock(card->host.nic);
	return be32toh(word);
}

void card_store(struct card *card, uint64_t offset, const void *data, size_t size)
{
	nic_lock(card->host.nic);
	card->function->ops->bar_write(card->function, 0, offset, data, size);
	nic_run(card->host.nic);
	nic_unlock(card->host.nic);
}

void card_write(struct card *card, uint64_t offset, uint32_t value)
{
	card_store(card, offset, &(__be32){ htobe32(value) }, sizeof(__be32));
}

void card_wait(struct card *card, uint64_t duration)
{
	sim_now += duration;
	nic_lock(card->host.nic);
	nic_poll(card->host.nic);
	nic_run(card->host.nic);
	nic_unlock(card->host.nic);
}

void card_fault(struct card *card, const char *text)
{
	struct fault_rule rule;
	struct refusal why;

	if (fault_rule_parse(text, &rule, &why))
		errx(1, "%s", why.text);
	nic_lock(card->host.nic);
	if (fault_add(card->host.nic, &rule, 0, &why))
		errx(1, "%s", why.text);
	nic_unlock(card->host.nic);
}

uint64_t card_page(struct card *card)
{
	uint64_t page = card->next_page;

	card->next_page += PAGE;
	if (card->next_page > CARD_MEMORY)
		errx(1, "the guest is out of memory");
	memset(card->memory + page, 0, PAGE);
	return page;
}

static void put32(uint8_t *at, uint32_t value)
{
	store_dword(at, 0, htobe32(value));
}

static void put64(uint8_t *at, uint64_t value)
{
	put32(at, value >> 32);
	put32(at + 4, value);
}

uint8_t *card_begin(struct card *card, uint16_t opcode)
{
	static const struct {
		uint16_t opcode, in_bits, out_bits;
	} layouts[] = {
#define COMMAND(name, opcode, layout, handler, stage) \
	{ opcode, IFC_BITS_##layout##_in, IFC_BITS_##layout##_out },
#include "hw/mlx5/fw/commands.def"
#undef COMMAND
	};

	memset(card->in, 0, sizeof(card->in));
	memset(card->out, 0, sizeof(card->out));
	card->in_size = card->out_size = LIST_ROOM;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		if (layouts[i].opcode == opcode) {
			card->in_size += layouts[i].in_bits / 8;
			card->out_size += layouts[i].out_bits / 8;
		}
	}
	IFC_SET(nop_in, card->in, opcode, opcode);
	return card->in;
}

/* The offsets here are those of Linux's mlx5_cmd_layout and mlx5_cmd_prot_block. */
static void lay_out_chain(struct card *card, uint64_t first, const uint8_t *message, size_t size)
{
	for (size_t i = 0; 16 + i * 512 < size; i++) {
		uint8_t *mailbox = card->memory + first + i * MAILBOX_SPACING;

		memcpy(mailbox, message + 16 + i * 512, 512);
		put64(mailbox + 560, first + (i + 1) * MAILBOX_SPACING);
		put32(mailbox + 568, i);
		mailbox[573] = TOKEN;
	}
}

void card_lay_out(struct card *card)
{
	uint8_t *slot = card->memory + COMMAND_QUEUE;

	slot[0] = 7;
	put32(slot + 4, card->in_size);
	put64(slot + 8, IN_MAILBOXES);
	memcpy(slot + 16, card->in, 16);
	put64(slot + 48, OUT_MAILBOXES);
	put32(slot + 56, card->out_size);
	slot[60] = TOKEN;
	slot[63] = 1;
	lay_out_chain(card, IN_MAILBOXES, card->in, card->in_size);
	lay_out_chain(card, OUT_MAILBOXES, card->out, card->out_size);
}

int card_ring(struct card *card)
{
	const uint8_t *slot = card->memory + COMMAND_QUEUE;

	card_write(card, BAR_DOORBELL, 1);
	memcpy(card->out, slot + 32, 16);
	for (size_t i = 0; 16 + i * 512 < card->out_size; i++)
		memcpy(card->out + 16 + i * 512, card->memory + OUT_MAILBOXES + i * MAILBOX_SPACING,
		       512);
	return slot[63] & 1 ? -1 : slot[63] >> 1;
}

int card_try(struct card *card)
{
	card_lay_out(card);
	return card_ring(card) ? -1 : (int)IFC_GET(nop_out, card->out, status);
}

uint32_t card_do(struct card *card)
{
	if (card_try(card))
		errx(1, "%s", card->host.last_line);
	return IFC_GET(alloc_pd_out, card->out, pd);
}

static uint32_t simply(struct card *card, uint16_t opcode)
{
	card_begin(card, opcode);
	return card_do(card);
}

void card_enable(struct card *card)
{
	card->next_page = (uint64_t)8 * PAGE;
	card_write(card, BAR_QUEUE_HIGH, 0);
	card_write(card, BAR_QUEUE_LOW, COMMAND_QUEUE);
	simply(card, OP_ENABLE_HCA);
}

static void set_gid(struct card *card)
{
	uint8_t *address =
		IFC_AT(set_roce_address_in, card_begin(card, OP_SET_ROCE_ADDRESS), roce_address);
	struct gid gid;

	gid_parse("192.0.2.1", &gid);
	memcpy(IFC_AT(roce_addr_layout, address, source_l3_address), &gid, sizeof(gid));
	memcpy(IFC_AT(roce_addr_layout, address, source_mac_47_32), link_info(card->host.link)->mac,
	       ETH_ALEN);
	IFC_SET(roce_addr_layout, address, roce_version, 2);
	card_do(card);
}

void card_boot(struct card *card)
{
	uint8_t *key;

	card_enable(card);
	simply(card, OP_INIT_HCA);
	card->uar = simply(card, OP_ALLOC_UAR);
	card->pd = simply(card, OP_ALLOC_PD);
	card->eq = card_begin_eq(card, ~(UINT64_C(1) << 0xa));
	card->eq.number = card_do(card);
	key = IFC_AT(create_mkey_in, card_begin(card, OP_CREATE_MKEY), memory_key_mkey_entry);
	IFC_SET(mkc, key, length64, 1);
	IFC_SET(mkc, key, lw, 1);
	IFC_SET(mkc, key, pd, card->pd);
	card->lkey = card_do(card) << 8;
	set_gid(card);
}

static struct queue new_queue(struct card *card, uint8_t *page_list)
{
	struct queue queue = { .record = card_page(card) };

	queue.ring = card_page(card);
	put64(page_list, queue.ring);
	return queue;
}

struct queue card_begin_eq(struct card *card, uint64_t types)
{
	uint8_t *in = card_begin(card, OP_CREATE_EQ);
	uint8_t *context = IFC_AT(create_eq_in, in, eq_context_entry);
	struct queue eq = new_queue(card, IFC_AT(create_eq_in, in, pas));

	memset(card->memory + eq.ring, 1, PAGE);
	IFC_SET(eqc, context, log_eq_size, LOG_DEPTH);
	IFC_SET(eqc, context, uar_page, card->uar);
	IFC_SET(eqc, context, intr, CARD_VECTOR);
	IFC_SET64(create_eq_in, in, event_bitmask, types);
	return eq;
}

struct queue card_begin_cq(struct card *card)
{
	uint8_t *in = card_begin(card, OP_CREATE_CQ),
		*context = IFC_AT(create_cq_in, in, cq_context);
	struct queue cq = new_queue(card, IFC_AT(create_cq_in, in, pas));

	memset(card->memory + cq.ring, MLX5_CQE_INVALID << 4 | 1, PAGE);
	IFC_SET(cqc, context, log_cq_size, LOG_DEPTH);
	IFC_SET(cqc, context, uar_page, card->uar);
	IFC_SET(cqc, context, c_eqn_or_apu_element, card->eq.number);
	IFC_SET64(cqc, context, dbr_addr, cq.record);
	return cq;
}

struct queue card_create_cq(struct card *card)
{
	struct queue cq = card_begin_cq(card);

	cq.number = card_do(card);
	return cq;
}

struct queue card_begin_qp(struct card *card, uint8_t service, uint32_t cqn)
{
	uint8_t *in = card_begin(card, OP_CREATE_QP), *context = IFC_AT(create_qp_in, in, qpc);
	struct queue qp = new_queue(card, IFC_AT(create_qp_in, in, pas));

	put64(IFC_AT(create_qp_in, in, pas) + 8, card_page(card));
	IFC_SET(qpc, context, st, service);
	IFC_SET(qpc, context, pd, card->pd);
	IFC_SET(qpc, context, uar_page, card->uar);
	IFC_SET(qpc, context, cqn_snd, cqn);
	IFC_SET(qpc, context, cqn_rcv, cqn);
	IFC_SET(qpc, context, log_rq_size, ilog2(PAGE) - RECEIVE_SHIFT);
	IFC_SET(qpc, context, log_sq_size, LOG_DEPTH);
	IFC_SET64(qpc, context, dbr_addr, qp.record);
	return qp;
}

static struct queue fill_in_ring(struct card *card, uint8_t *wq, uint8_t type, uint8_t shift)
{
	struct queue queue = new_queue(card, IFC_AT(wq, wq, pas));

	IFC_SET(wq, wq, wq_type, type);
	IFC_SET(wq, wq, pd, card->pd);
	IFC_SET(wq, wq, uar_page, card->uar);
	IFC_SET(wq, wq, log_wq_sz, LOG_DEPTH);
	IFC_SET(wq, wq, log_wq_stride, shift);
	IFC_SET64(wq, wq, dbr_addr, queue.record);
	return queue;
}

struct queue card_begin_rmp(struct card *card)
{
	uint8_t *context = IFC_AT(create_rmp_in, card_begin(card, OP_CREATE_RMP), ctx);

	return fill_in_ring(card, IFC_AT(rmpc, context, wq), 0, RECEIVE_SHIFT + 1);
}

uint8_t *card_begin_transition(struct card *card, uint16_t opcode, uint32_t qpn)
{
	uint8_t *in = card_begin(card, opcode), *context = IFC_AT(rst2init_qp_in, in, qpc);
	uint8_t *path = IFC_AT(qpc, context, primary_address_path);
	struct gid gid;

	gid_parse("192.0.2.1", &gid);
	IFC_SET(rst2init_qp_in, in, qpn, qpn);
	IFC_SET(qpc, context, mtu, IBV_MTU_1024);
	IFC_SET(qpc, context, remote_qpn, qpn);
	IFC_SET(qpc, context, rwe, 1);
	IFC_SET(ads, path, vhca_port_num, 1);
	memcpy(IFC_AT(ads, path, rgid_rip), &gid, sizeof(gid));
	memcpy(IFC_AT(ads, path, rmac_47_32), link_info(card->host.link)->mac, ETH_ALEN);
	return context;
}

struct queue card_create_looped_qp(struct card *card, uint32_t cqn)
{
	static const uint16_t steps[] = { OP_RST2INIT_QP, OP_INIT2RTR_QP, OP_RTR2RTS_QP };
	struct queue qp = card_begin_qp(card, 0, cqn);

	qp.number = card_do(card);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		card_begin_transition(card, steps[i], qp.number);
		card_do(card);
	}
	return qp;
}

static void create_work_queues(struct card *card, struct netdev *netdev, uint32_t tis)
{
	uint8_t *context = IFC_AT(create_sq_in, card_begin(card, OP_CREATE_SQ), ctx);

	netdev->sq = fill_in_ring(card, IFC_AT(sqc, context, wq), 1, MLX5_SEND_WQE_SHIFT);
	IFC_SET(sqc, context, cqn, netdev->cq.number);
	IFC_SET(sqc, context, flush_in_error_en, 1);
	IFC_SET(sqc, context, tis_lst_sz, 1);
	IFC_SET(sqc, context, tis_num_0, tis);
	netdev->sq.number = card_do(card);
	IFC_SET(modify_sq_in, card_begin(card, OP_MODIFY_SQ), sqn, netdev->sq.number);
	IFC_SET(sqc, IFC_AT(modify_sq_in, card->in, ctx), state, 1);
	card_do(card);

	context = IFC_AT(create_rq_in, card_begin(card, OP_CREATE_RQ), ctx);
	netdev->rq = fill_in_ring(card, IFC_AT(rqc, context, wq), 1, RECEIVE_SHIFT);
	IFC_SET(rqc, context, cqn, netdev->cq.number);
	IFC_SET(rqc, context, counter_set_id, netdev->counter_set);
	netdev->rq.number = card_do(card);
	IFC_SET(modify_rq_in, card_begin(card, OP_MODIFY_RQ), rqn, netdev->rq.number);
	IFC_SET(rqc, IFC_AT(modify_rq_in, card->in, ctx), state, 1);
	card_do(card);
}

static void create_steering(struct card *card, struct netdev *netdev)
{
	uint32_t group;
	uint8_t *context;

	netdev->table = simply(card, OP_CREATE_FLOW_TABLE);
	IFC_SET(destroy_flow_table_in, card_begin(card, OP_SET_FLOW_TABLE_ROOT), table_id,
		netdev->table);
	card_do(card);

	IFC_SET(destroy_flow_table_in, card_begin(card, OP_CREATE_FLOW_GROUP), table_id,
		netdev->table);
	IFC_SET(create_flow_group_in, card->in, match_criteria_enable, 1);
	memset(IFC_AT(fte_match_set_lyr_2_4, IFC_AT(create_flow_group_in, card->in, match_criteria),
		      dmac_47_16),
	       0xff, ETH_ALEN);
	group = card_do(card);

	context = IFC_AT(set_fte_in, card_begin(card, OP_SET_FLOW_TABLE_ENTRY), flow_context);
	IFC_SET(destroy_flow_table_in, card->in, table_id, netdev->table);
	IFC_SET(flow_context, context, group_id, group);
	IFC_SET(flow_context, context, action, 4);
	IFC_SET(flow_context, context, destination_list_size, 1);
	memcpy(IFC_AT(fte_match_set_lyr_2_4, IFC_AT(flow_context, context, match_value),
		      dmac_47_16),
	       link_info(card->host.link)->mac, ETH_ALEN);
	put32(IFC_AT(flow_context, context, destination), 2U << 24 | netdev->tir);
	card_do(card);
}

struct netdev card_create_netdev(struct card *card)
{
	struct netdev netdev = { .cq = card_create_cq(card) };
	uint32_t domain = simply(card, OP_ALLOC_TRANSPORT_DOMAIN);
	uint8_t *context;

	netdev.counter_set = simply(card, OP_ALLOC_Q_COUNTER);
	context = IFC_AT(create_tis_in, card_begin(card, OP_CREATE_TIS), ctx);
	IFC_SET(tisc, context, transport_domain, domain);
	create_work_queues(card, &netdev, card_do(card));
	context = IFC_AT(create_tir_in, card_begin(card, OP_CREATE_TIR), ctx);
	IFC_SET(tirc, context, transport_domain, domain);
	IFC_SET(tirc, context, inline_rqn, netdev.rq.number);
	netdev.tir = card_do(card);
	create_steering(card, &netdev);
	return netdev;
}

void card_arm_eq(struct card *card, const struct queue *eq)
{
	card_write(card, (uint64_t)card->uar * PAGE + 0x40, eq->number << 24 | eq->consumed);
}

void card_arm_cq(struct card *card, const struct queue *cq)
{
	uint8_t doorbell[8];

	put64(doorbell, (uint64_t)cq->consumed << 32 | cq->number);
	card_store(card, (uint64_t)card->uar * PAGE + MLX5_CQ_DOORBELL, doorbell, sizeof(doorbell));
}

static const uint8_t *poll_ring(struct card *card, struct queue *queue)
{
	const uint8_t *entry =
		card->memory + queue->ring + (size_t)queue->consumed % DEPTH * EQE_SIZE;

	if ((entry[EQE_SIZE - 1] & 1) != queue->consumed / DEPTH % 2)
		return NULL;
	put32(card->memory + queue->record, ++queue->consumed);
	return entry;
}

const uint8_t *card_poll_eq(struct card *card, struct queue *eq)
{
	return poll_ring(card, eq);
}

const struct mlx5_cqe64 *card_poll_cq(struct card *card, struct queue *cq)
{
	return (const void *)poll_ring(card, cq);
}

void card_post_receive(struct card *card, struct queue *queue, uint64_t address, uint32_t length)
{
	uint32_t posted = be32toh(load_dword(card->memory + queue->record, MLX5_RCV_DBR));

	mlx5dv_set_data_seg((void *)(card->memory + queue->ring + (posted << RECEIVE_SHIFT)),
			    length, card->lkey, address);
	store_dword(card->memory + queue->record, MLX5_RCV_DBR, htobe32(posted + 1));
}

void card_post_send(struct card *card, struct queue *queue, uint64_t ring, uint8_t opcode,
		    const void *middle, struct mlx5_wqe_data_seg data)
{
	uint8_t *wqe = card->memory + ring + (size_t)queue->produced % DEPTH * MLX5_SEND_WQE_BB;
	size_t segments = middle ? 3 : 2;

	mlx5dv_set_ctrl_seg((void *)wqe, queue->produced, opcode, 0, queue->number,
			    MLX5_WQE_CTRL_CQ_UPDATE, segments, 0, 0);
	if (middle)
		memcpy(wqe + MLX5_DS, middle, MLX5_DS);
	memcpy(wqe + (segments - 1) * MLX5_DS, &data, sizeof(data));
	store_dword(card->memory + queue->record, MLX5_SND_DBR, htobe32(++queue->produced));
	card_store(card, (uint64_t)card->uar * PAGE + MLX5_BFREG_OFFSET, wqe, sizeof(uint64_t));
}
