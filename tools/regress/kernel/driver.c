/* What the kernel's driver alone decides, whatever the provider or the consumer. */
#include <stdlib.h>

#include "tools/regress/kernel/system.h"

#define PCI_DRIVER "/sys/bus/pci/drivers/mlx5_core"
#define SGE_LENGTH 100

static struct ibv_qp_attr query(const struct rig_end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	RIG_OK(ibv_query_qp(end->qp, &attr,
			    IBV_QP_AV | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC,
			    &init));
	return attr;
}

/* The card counts them in powers of two, and a QP must get no fewer than it asks for. */
static void run_read_depths(const struct kernel_case *test)
{
	struct rig_dev *dev = rig_open(DEVICE);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	int most = MIN(dev->attr.max_qp_rd_atom, dev->attr.max_qp_init_rd_atom);

	config.buf_size = 0;
	for (int depth = 1; depth <= most; depth++) {
		struct ibv_qp_attr attr;
		struct rig_end *end;

		config.attr.max_rd_atomic = config.attr.max_dest_rd_atomic = depth;
		end = rig_end(dev, &config);
		rig_connect(end, end);
		attr = query(end);
		if (attr.max_rd_atomic < depth || attr.max_dest_rd_atomic < depth)
			rig_fail(
				"a QP asked for %d READs each way, and has max_rd_atomic %u and max_dest_rd_atomic %u",
				depth, attr.max_rd_atomic, attr.max_dest_rd_atomic);
		rig_end_destroy(end);
	}
}

/* A consumer sizes its QP by max_sge_rd, even where that is more than max_sge. */
static void run_read_sges(const struct kernel_case *test)
{
	struct rig_dev *dev = rig_open(DEVICE);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_sge *sges = xzalloc(dev->attr.max_sge_rd * sizeof(*sges));
	struct rig_end *end;

	config.init.cap.max_send_sge = dev->attr.max_sge_rd;
	end = rig_try_end(dev, &config);
	if (!end)
		skip_case("no QP can have the %d SGEs of max_sge_rd", dev->attr.max_sge_rd);
	rig_connect(end, rig_end(dev, &config));
	for (int count = 1; count <= dev->attr.max_sge_rd; count++) {
		size_t length = (size_t)count * SGE_LENGTH;
		struct ibv_send_wr wr;

		sges[count - 1] = rig_sge(&end->buf, length - SGE_LENGTH, SGE_LENGTH);
		wr = rig_wr(end, IBV_WR_RDMA_READ, sges, count);
		rig_fill(end->peer->buf.data, length, count);
		rig_post(end, &wr);
		rig_expect(end->cq, IBV_WC_SUCCESS);
		rig_check_fill(end->buf.data, length, count);
	}
	free(sges);
}

/* The hop limit is left out, since the kernel takes that from its routes. */
static void run_path(const struct kernel_case *test)
{
	struct rig_dev *dev = rig_open(DEVICE);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_ah_attr set = rig_path(dev, dev);
	struct ibv_ah_attr got = query(rig_pair(dev, dev, &config).a).ah_attr;

	if (!got.is_global || got.grh.sgid_index != set.grh.sgid_index)
		rig_fail("ibv_query_qp gives is_global %u and sgid_index %u, expected 1 and %u",
			 got.is_global, got.grh.sgid_index, set.grh.sgid_index);
	rig_check_same("ibv_query_qp's dgid", got.grh.dgid.raw, set.grh.dgid.raw,
		       sizeof(set.grh.dgid));
}

/* Only now does the NIC learn of leaks, including those of earlier cases in this guest. */
static void run_rebind(const struct kernel_case *test)
{
	const char *function = basename(RIG_NEW(realpath(DEVICE_FOLDER "/device", NULL)));

	/* The driver destroys thousands of keys, and makes them again. */
	rig_patience *= 3;
	write_text(PCI_DRIVER "/unbind", function);
	write_text(PCI_DRIVER "/bind", function);
	restore_network();
	run_path(test);
}

void add_driver_cases(void)
{
	add_case(run_read_depths, "driver/read-depths");
	add_case(run_read_sges, "driver/read-sges");
	add_case(run_path, "driver/path");
	add_case(run_rebind, "driver/rebind");
}
