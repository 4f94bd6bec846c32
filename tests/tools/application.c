/* Does each step that its arguments name. Some are mistakes, and it exits with 0 all the same. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tools/regress/rig.h"

#define BLOCK_SIZE 256
#define NOBODY 65534

void rig_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	_Exit(EXIT_FAILURE);
}

static struct rig_pair open_pair(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = rig_open(NULL);

	if (getenv("USE_IBV_WR"))
		config.init.send_ops_flags = rig_send_ops(IBV_QPT_RC);
	return rig_pair(dev, dev, &config);
}

static void write_with_event(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = rig_open(NULL);
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct rig_pair pair;

	config.init.send_cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.a->buf.data, pair.a->buf.size, 1);
	RIG_OK(ibv_req_notify_cq(pair.a->cq, 0));
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, pair.a->buf.size);
	rig_expect(rig_wait_cq_event(channel), IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, pair.b->buf.size, 1);
}

/* It takes whatever status comes, as a program does that is ready for a failing network. */
static void try_write(void)
{
	struct rig_pair pair = open_pair();

	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_wait(pair.a->cq);
}

static void use_wrong_lkey(void)
{
	struct rig_pair pair = open_pair();

	pair.a->buf.mr->lkey ^= 1;
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, IBV_WC_LOC_PROT_ERR);
}

static __attribute__((noinline)) void read_into_heap(uint32_t length, bool is_freed)
{
	struct rig_pair pair = open_pair();
	void *block = RIG_NEW(malloc(BLOCK_SIZE));
	const struct ibv_mr *mr = RIG_NEW(ibv_reg_mr(pair.a->dev->pd, block, length, RIG_ACCESS));
	struct ibv_sge sge = { (uintptr_t)block, length, mr->lkey };
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_READ, &sge, 1);

	if (is_freed)
		free(block);
	rig_post(pair.a, &wr);
	rig_wait(pair.a->cq);
}

static void read_into_block(void)
{
	read_into_heap(BLOCK_SIZE, false);
}

static void read_into_freed_block(void)
{
	read_into_heap(BLOCK_SIZE, true);
}

static void read_past_block(void)
{
	read_into_heap(BLOCK_SIZE + 1, false);
}

static void unmap_registered_memory(void)
{
	struct rig_pair pair = open_pair();

	RIG_OK(munmap(pair.b->buf.data, pair.b->buf.size));
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_wait(pair.a->cq);
}

static void become_undumpable(void)
{
	RIG_OK(prctl(PR_SET_DUMPABLE, 0));
}

static void require_undumpable(void)
{
	RIG_OK(prctl(PR_GET_DUMPABLE));
}

static void drop_root(void)
{
	RIG_OK(setgid(NOBODY) || setuid(NOBODY));
}

/* Until its standard input ends. */
static void stay(void)
{
	puts("staying");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

static const struct {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "write", write_with_event },
	{ "try-write", try_write },
	{ "wrong-lkey", use_wrong_lkey },
	{ "read", read_into_block },
	{ "read-freed", read_into_freed_block },
	{ "read-past", read_past_block },
	{ "unmap", unmap_registered_memory },
	{ "undumpable", become_undumpable },
	{ "still-undumpable", require_undumpable },
	{ "drop-root", drop_root },
	{ "stay", stay },
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		size_t step = 0;

		while (strcmp(steps[step].name, argv[i]) != 0)
			if (++step == ARRAY_SIZE(steps))
				rig_fail("there is no step '%s'\n", argv[i]);
		steps[step].run();
	}
	/* The rig frees nothing, which a leak check at exit() would report. */
	_Exit(EXIT_SUCCESS);
}
