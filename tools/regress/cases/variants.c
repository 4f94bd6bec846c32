/* Cases again, under a provider's environment switch or on other physical pages. */
#include "tools/regress/cases/suite.h"

static const char *const posting[] = {
	"mix/rc/post/single",
	"mix/rc/wr-list/single",
	"mix/ud/post/single",
	NULL,
};
static const char *const receiving[] = {
	"mix/rc/post/sig-all",
	"mix/rc/wr-list/batched",
	"mix/ud/post/batched",
	"sges/rc/post/send",
	"cq/rc/post/short-send",
	"mlx5dv/scatter/default",
	NULL,
};
static const char *const signing[] = {
	"slots/rc/post/write",
	"slots/rc/post/inline-write",
	"slots/rc/wr-list/read",
	"events/rc/post",
	"events/ud/wr",
	"cq/rc/post/short-send",
	NULL,
};
static const char *const sharing[] = {
	"srq/mix/rc/post/batched",
	"srq/sges/rc/post/send",
	"srq/out-of-order",
	"mix/xrc/post/batched",
	NULL,
};
static const char *const completing[] = {
	"mix/rc/post/batched",
	"mix/ud/post/batched",
	"cq/rc/post/short-send",
	"cq/rc/post/short-read",
	"cq/rc/post/short-fetch-add",
	"cq-ex/rc/post/short-send",
	"cq-ex/rc/post/short-read",
	"cq/rc/post/full",
	"cq/rc/post/resize",
	"cq/rc/post/bad-rkey",
	"srq/cq/rc/post/short-send",
	"destroy/rc/post/shared-cq",
	"srq/cq-ex/rc/post/short-send",
	"errors/rc/post/short-receive",
	NULL,
};
static const char *const polling[] = { "mix/rc/post/single", "cq-ex/rc/post/shared",
				       "polling/one-by-one", NULL };
static const char *const failing[] = { "cq/rc/post/bad-rkey", "lifetime/context/cycle", NULL };
static const char *const allocating[] = { "limits/rc/post/one-queue", NULL };
static const char *const forking[] = {
	"lengths/rc/post/pages",
	"geometry/rc/post/16-sges",
	"lifetime/qp/cycle",
	"lifetime/srq/cycle",
	NULL,
};
static const char *const paging[] = { "lengths/rc/post/pages", "geometry/rc/post/16-sges", NULL };

static const struct {
	const char *setting;
	uint32_t vendor_id;
	const char *const *cases;
	const char *depends_on; /* another setting, without which this one does nothing */
} switches[] = {
	{ "MLX5_CQE_SIZE=128", MELLANOX, completing, NULL },
	{ "MLX5_SCATTER_TO_CQE=0", MELLANOX, receiving, NULL },
	{ "MLX5_QP_SIGNATURE=1", MELLANOX, signing, NULL },
	{ "MLX5_SRQ_SIGNATURE=1", MELLANOX, sharing, NULL },
	{ "MLX5_SHUT_UP_BF=1", MELLANOX, posting, NULL },
	{ "MLX5_POST_SEND_PREFER_BF=0", MELLANOX, posting, NULL },
	{ "MLX5_SINGLE_THREADED=1", MELLANOX, posting, NULL },
	{ "MLX5_TOTAL_UUARS=8", MELLANOX, posting, NULL },
	{ "MLX5_NUM_LOW_LAT_UUARS=15", MELLANOX, posting, NULL },
	{ "MLX5_STALL_CQ_POLL=1", MELLANOX, polling, NULL },
	{ "MLX5_STALL_NUM_LOOP=-1", MELLANOX, polling, "MLX5_STALL_CQ_POLL=1" },
	{ "MLX_QP_ALLOC_TYPE=ALL", MELLANOX, allocating, NULL },
	{ "MLX_CQ_ALLOC_TYPE=PREFER_CONTIG", MELLANOX, allocating, NULL },
	{ "MLX_CQ_ALLOC_TYPE=PREFER_HUGE", MELLANOX, allocating, NULL },
	{ "MLX_CQ_ALLOC_TYPE=ANON", MELLANOX, allocating, NULL },
	{ "MLX5_DEBUG_MASK=1", MELLANOX, failing, "MLX5_DEBUG_FILE=/dev/null" },
	{ "RDMAV_FORK_SAFE=1", 0, forking, NULL },
};

static const char *const layouts[] = {
	"pages=contiguous",
	"pages=2M",
	"pages=1G",
	"pages=random",
	"pages=contiguous,page_sizes=4K",
	"pages=contiguous,max_segment=64K",
};

void add_variant_cases(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		for (const char *const *name = switches[i].cases; *name; name++) {
			struct test_case *test = suite_copy(switches[i].setting, *name);

			test->environment[0] = switches[i].setting;
			test->environment[1] = switches[i].depends_on;
			test->vendor_id = switches[i].vendor_id;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		for (const char *const *name = paging; *name; name++)
			suite_copy(layouts[i], *name)->nic_keys = layouts[i];
}
