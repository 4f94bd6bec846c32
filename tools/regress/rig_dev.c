/* The rig's devices and memory. */
#include "tools/regress/rig.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Addresses fill a GID table from its start, and each query is a system call. */
#define GIDS_SEARCHED 16

void rig_ok(int err, const char *call)
{
	if (err)
		rig_fail("%s: %s", call, strerror(err < 0 ? errno : err));
}

void *rig_new(void *object, const char *call)
{
	if (!object)
		rig_fail("%s: %s", call, strerror(errno));
	return object;
}

struct ibv_device *rig_find(const char *name)
{
	for (struct ibv_device **list = RIG_NEW(ibv_get_device_list(NULL)); *list; list++)
		if (!name || !strcmp(ibv_get_device_name(*list), name))
			return *list;
	rig_fail("libibverbs finds no device%s%s", name ? " named " : "", name ?: "");
}

/* The kernel lists an address's RoCE v2 entry after its v1 entry, so the last match wins. */
static void choose_gid(struct rig_dev *dev)
{
	bool have_ipv4 = false;

	for (int i = 0; i < MIN(dev->port.gid_tbl_len, GIDS_SEARCHED); i++) {
		struct in6_addr address;
		union ibv_gid gid;

		if (ibv_query_gid(dev->context, RIG_PORT, i, &gid))
			continue;
		memcpy(&address, gid.raw, sizeof(address));
		if (!gid.global.interface_id || (have_ipv4 && !IN6_IS_ADDR_V4MAPPED(&address)))
			continue;
		have_ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
		dev->gid_index = i;
		dev->gid = gid;
	}
}

struct rig_dev *rig_adopt(struct ibv_context *context)
{
	struct rig_dev *dev = xzalloc(sizeof(*dev));

	dev->context = context;
	RIG_OK(ibv_query_device(context, &dev->attr));
	RIG_OK(ibv_query_port(context, RIG_PORT, &dev->port));
	dev->pd = RIG_NEW(ibv_alloc_pd(context));
	choose_gid(dev);
	return dev;
}

struct rig_dev *rig_open(const char *name)
{
	return rig_adopt(RIG_NEW(ibv_open_device(rig_find(name))));
}

struct ibv_cq *rig_cq(struct rig_dev *dev, int entries)
{
	return RIG_NEW(ibv_create_cq(dev->context, entries, NULL, NULL, 0));
}

struct ibv_srq *rig_srq(struct rig_dev *dev, uint32_t max_wr, uint32_t max_sge)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = max_wr, .max_sge = max_sge } };

	return RIG_NEW(ibv_create_srq(dev->pd, &init));
}

struct ibv_ah_attr rig_path(const struct rig_dev *from, const struct rig_dev *to)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = to->gid, .sgid_index = from->gid_index, .hop_limit = 64 },
		.dlid = to->port.lid,
		.is_global = 1,
		.port_num = RIG_PORT,
	};
}

struct ibv_ah *rig_try_ah(const struct rig_dev *from, const struct rig_dev *to)
{
	struct ibv_ah_attr path = rig_path(from, to);

	return ibv_create_ah(from->pd, &path);
}

struct rig_buf rig_buf(struct rig_dev *dev, size_t size, int access)
{
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (data == MAP_FAILED)
		rig_fail("mapping %zu bytes: %s", size, strerror(errno));
	/* The macro of this name would need a symbol that rdma-core 27 lacks. */
	return (struct rig_buf){ data, size, RIG_NEW((ibv_reg_mr)(dev->pd, data, size, access)) };
}

struct ibv_sge rig_sge(const struct rig_buf *buf, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)buf->data + offset, length, buf->mr->lkey };
}

void rig_fill(void *data, size_t size, uint64_t seed)
{
	uint64_t state = random_next(&seed);

	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word = random_next(&state) | 0x0101010101010101;

		memcpy((uint8_t *)data + done, &word, MIN(sizeof(word), size - done));
	}
}

void rig_check_same(const char *what, const void *data, const void *expected, size_t size)
{
	const uint8_t *got = data, *want = expected;
	size_t first = 0, wrong = 0;

	if (!memcmp(got, want, size))
		return;
	while (got[first] == want[first])
		first++;
	for (size_t i = first; i < size; i++)
		wrong += got[i] != want[i];
	rig_fail("%s: %zu of %zu bytes are wrong; byte %zu is 0x%02x, expected 0x%02x", what, wrong,
		 size, first, got[first], want[first]);
}

void rig_check_fill(const void *data, size_t size, uint64_t seed)
{
	void *expected = xzalloc(size + 1);

	rig_fill(expected, size, seed);
	rig_check_same("the pattern", data, expected, size);
	free(expected);
}

void rig_check_zero(const void *data, size_t size)
{
	void *expected = xzalloc(size + 1);

	rig_check_same("memory that should be untouched", data, expected, size);
	free(expected);
}
