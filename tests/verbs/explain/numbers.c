/*
 * An explaining line works a provider's limit out afresh. Here a search on the provider itself
 * finds each limit, and the line for one more must name the same number.
 */
#include <regex.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/emu.h"
#include "verbs/preload/protocol.h"

#define CAP(member) offsetof(struct ibv_qp_cap, member)
#define MOST_SGES 256
#define MOST_INLINE 4096

/* The depths are lowered, to keep the searches short, and are not all powers of two. */
static const char *const nics[] = {
	"connectx4,max_qp_wr=2048,max_srq_wr=1023,max_cqe=1023",
	"connectx6,max_qp_wr=1000,max_srq_wr=700,max_cqe=511,max_send_wqe=512,max_recv_wqe=256",
	"hip08,max_qp_wr=2048,max_cqe=1024",
	"hip09,max_qp_wr=2048,max_srq_wr=1024,max_cqe=1024",
	"hip09,max_qp_wr=1000,max_srq_wr=700,max_cqe=900,max_sge=12,max_srq_sge=7",
};

struct limit {
	const char *name;
	bool (*accepts)(struct rig_dev *dev, const struct limit *limit, uint32_t value);
	enum ibv_qp_type type;
	uint64_t send_ops;
	size_t cap;
};

static struct rig_config config_for(const struct limit *limit)
{
	struct rig_config config = rig_defaults(limit->type);

	config.init.send_ops_flags = limit->send_ops;
	config.buf_size = MOST_INLINE;
	return config;
}

static bool creates_qp(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct rig_config config = config_for(limit);
	struct rig_end *end;

	config.init.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	memcpy((char *)&config.init.cap + limit->cap, &value, sizeof(value));
	end = rig_try_end(dev, &config);
	if (end)
		rig_end_destroy(end);
	return end;
}

static bool creates_cq(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct ibv_cq *cq = ibv_create_cq(dev->context, (int)value, NULL, NULL, 0);

	return cq && !ibv_destroy_cq(cq);
}

static bool creates_srq(struct rig_dev *dev, struct ibv_srq_attr attr)
{
	struct ibv_srq *srq = ibv_create_srq(dev->pd, &(struct ibv_srq_init_attr){ .attr = attr });

	return srq && !ibv_destroy_srq(srq);
}

static bool creates_deep_srq(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	return creates_srq(dev, (struct ibv_srq_attr){ .max_wr = value, .max_sge = 1 });
}

static bool creates_wide_srq(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	return creates_srq(dev, (struct ibv_srq_attr){ .max_wr = 1, .max_sge = value });
}

/* The SGEs have one byte each. The pair is the caller's to post to once. */
static struct rig_pair pair_and_sges(struct rig_dev *dev, const struct rig_config *config,
				     struct ibv_sge sges[MOST_SGES])
{
	struct rig_pair pair = rig_pair(dev, dev, config);

	for (int i = 0; i < MOST_SGES; i++)
		sges[i] = rig_sge(&pair.a->buf, 0, 1);
	return pair;
}

static bool posts_sges(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct rig_config config = config_for(limit);
	struct ibv_sge sges[MOST_SGES];
	struct rig_end *end = pair_and_sges(dev, &config, sges).a;
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, sges, (int)value);

	return value <= MOST_SGES && !rig_try_post(end, &wr);
}

static bool posts_inline(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct rig_config config = config_for(limit);
	struct ibv_sge sges[MOST_SGES];
	struct ibv_send_wr wr;
	struct rig_end *end;

	config.init.cap.max_inline_data = 32;
	end = pair_and_sges(dev, &config, sges).a;
	sges[0].length = value;
	wr = rig_wr(end, IBV_WR_RDMA_WRITE, sges, 1);
	wr.send_flags |= IBV_SEND_INLINE;
	return value <= MOST_INLINE && !rig_try_post(end, &wr);
}

static bool posts_receive(struct rig_dev *dev, const struct rig_config *config, uint32_t count)
{
	struct ibv_sge sges[MOST_SGES];
	struct rig_end *end = pair_and_sges(dev, config, sges).a;
	struct ibv_recv_wr wr = { .sg_list = sges, .num_sge = (int)count }, *bad;

	return count <= MOST_SGES && !rig_try_post_recv(end, &wr, &bad);
}

static bool posts_recv_sges(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct rig_config config = config_for(limit);

	return posts_receive(dev, &config, value);
}

static bool posts_srq_sges(struct rig_dev *dev, const struct limit *limit, uint32_t value)
{
	struct rig_config config = config_for(limit);

	config.own_srq = true;
	return dev->attr.max_srq && posts_receive(dev, &config, value);
}

#define QP_LIMIT(member, type, send_ops)                                                \
	{                                                                               \
#member " of " #type, creates_qp, IBV_QPT_##type, send_ops, CAP(member) \
	}
#define SEND_QUEUE_LIMITS(type, send_ops)                                              \
	QP_LIMIT(max_send_wr, type, send_ops), QP_LIMIT(max_send_sge, type, send_ops), \
		QP_LIMIT(max_inline_data, type, send_ops)

static const struct limit limits[] = {
	SEND_QUEUE_LIMITS(RC, 0),
	SEND_QUEUE_LIMITS(RC, IBV_QP_EX_WITH_SEND),
	SEND_QUEUE_LIMITS(RC, IBV_QP_EX_WITH_RDMA_WRITE),
	SEND_QUEUE_LIMITS(RC, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD),
	SEND_QUEUE_LIMITS(UC, 0),
	SEND_QUEUE_LIMITS(UD, 0),
	SEND_QUEUE_LIMITS(XRC_SEND, 0),
	QP_LIMIT(max_recv_wr, RC, 0),
	QP_LIMIT(max_recv_sge, RC, 0),
	{ .name = "a CQ's entries", .accepts = creates_cq },
	{ .name = "an SRQ's max_wr", .accepts = creates_deep_srq },
	{ .name = "an SRQ's max_sge", .accepts = creates_wide_srq },
	{ "SGEs of ibv_post_send", posts_sges, IBV_QPT_RC, 0, 0 },
	{ "SGEs of ibv_wr_complete", posts_sges, IBV_QPT_RC, IBV_QP_EX_WITH_RDMA_WRITE, 0 },
	{ "inline bytes of ibv_post_send", posts_inline, IBV_QPT_RC, 0, 0 },
	{ "inline bytes of ibv_wr_complete", posts_inline, IBV_QPT_RC, IBV_QP_EX_WITH_RDMA_WRITE,
	  0 },
	{ "SGEs of ibv_post_recv", posts_recv_sges, IBV_QPT_RC, 0, 0 },
	{ "SGEs of ibv_post_srq_recv", posts_srq_sges, IBV_QPT_RC, 0, 0 },
};

/* The most that is accepted. 0 if the NIC lacks the thing, or grants less in place of refusing. */
static uint32_t search(struct rig_dev *dev, const struct limit *limit)
{
	uint32_t accepted = 0, refused = 1;

	for (; limit->accepts(dev, limit, refused); refused *= 2) {
		accepted = refused;
		if (accepted > 4 * MOST_INLINE)
			return 0;
	}
	while (refused - accepted > 1) {
		uint32_t middle = accepted + (refused - accepted) / 2;

		*(limit->accepts(dev, limit, middle) ? &accepted : &refused) = middle;
	}
	return accepted;
}

/* The first limit that the text names. */
static uint32_t limit_named(const char *text)
{
	static const char pattern[] =
		"(can have|allows 1 to|allows|takes|created for|was granted|bytes,) ([0-9]+)";
	regmatch_t match[3];
	regex_t regex;

	RIG_OK(regcomp(&regex, pattern, REG_EXTENDED));
	ck_assert_msg(!regexec(&regex, text, ARRAY_SIZE(match), match, 0), "no limit in: %s", text);
	regfree(&regex);
	return strtoul(text + match[2].rm_so, NULL, 10);
}

/* Lines that repeat are folded, so each that counts comes from a process of its own. */
static const char *line_for(const struct limit *limit, uint32_t value)
{
	size_t earlier = strlen(emu_stderr());
	pid_t child = fork();
	int status;

	if (!child) {
		unsetenv(QUIET_ENV);
		_exit(limit->accepts(rig_open(NULL), limit, value));
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	return emu_stderr() + earlier;
}

START_TEST(each_line_names_the_limit_that_the_provider_has)
{
	size_t compared = 0;

	emu_start("--nic %s", nics[_i]);
	setenv(QUIET_ENV, "1", true);
	struct rig_dev *dev = rig_open(NULL);

	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		uint32_t most = search(dev, limit);
		const char *line = most ? line_for(limit, most + 1) : NULL;

		if (!line)
			continue;
		ck_assert_msg(limit_named(line) == most, "%s: the limit is %u, but: %s",
			      limit->name, most, line);
		compared++;
	}
	ck_assert_uint_ge(compared, ARRAY_SIZE(limits) / 2);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("numbers");

	ADD_ROWS(suite, each_line_names_the_limit_that_the_provider_has, nics);
	return suite;
}
