#include "tests/support/memory.h"

#include <stdlib.h>

struct rig_pair another_pair(struct rig_pair pair)
{
	return rig_pair(pair.a->dev, pair.b->dev, &pair.a->config);
}

struct rig_pair start_pair(const char *options)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev;

	emu_start("--nic %s", options);
	dev = rig_open(NULL);
	config.buf_size = MiB;
	return rig_pair(dev, dev, &config);
}

uint8_t *fresh_pages(size_t size)
{
	void *memory = mmap(NULL, size + 16 * MiB, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	ck_assert_ptr_ne(memory, MAP_FAILED);
	return (uint8_t *)align_up((uintptr_t)memory, 16 * MiB);
}

struct ibv_mr *register_memory(struct rig_pair pair, void *address, size_t size,
			       unsigned int access)
{
	return RIG_NEW(ibv_reg_mr(pair.b->dev->pd, address, size, access));
}

void expect_reg_error(struct rig_pair pair, void *address, size_t size, unsigned int access,
		      int err)
{
	int got = ibv_reg_mr(pair.b->dev->pd, address, size, access) ? 0 : errno;

	ck_assert_int_eq(got, err);
}

void rdma(struct rig_pair pair, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
	  uint32_t length, enum ibv_wc_status status)
{
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, length);
	struct ibv_send_wr wr = rig_wr(pair.a, opcode, &sge, 1);

	wr.wr.rdma.rkey = rkey;
	wr.wr.rdma.remote_addr = address;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, status);
}

void write_fill(struct rig_pair pair, uint32_t rkey, uint64_t address, uint32_t length,
		uint64_t seed)
{
	rig_fill(pair.a->buf.data, length, seed);
	rdma(pair, IBV_WR_RDMA_WRITE, rkey, address, length, IBV_WC_SUCCESS);
}

void read_fill(struct rig_pair pair, uint32_t rkey, uint64_t address, uint32_t length,
	       uint64_t seed)
{
	memset(pair.a->buf.data, 0, length);
	rdma(pair, IBV_WR_RDMA_READ, rkey, address, length, IBV_WC_SUCCESS);
	rig_check_fill(pair.a->buf.data, length, seed);
}

json_t *shown_key(uint32_t key)
{
	json_t *rows = emu_json("show mrs --json"), *row;
	size_t index;

	json_array_foreach(rows, index, row)
		if (strtoul(json_string_value(json_object_get(row, "key")), NULL, 0) == key)
			return row;
	rig_fail("key %#x is not shown", key);
}

uint64_t number_in(const json_t *row, const char *name)
{
	const json_t *value = json_object_get(row, name);

	ck_assert_msg(json_is_integer(value), "%s is no number", name);
	return json_integer_value(value);
}

uint64_t memory_status(pid_t pid, const char *field)
{
	return KiB * strtoull(emu_shell(NULL, "sed -n 's/^%s://p' /proc/%d/status", field, pid),
			      NULL, 10);
}
