/* What several files of cases need. */
#include "tools/regress/cases/suite.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "tools/lib/rnicemu/fault.h"

/* Providers have no one way to say that they lack something. */
void skip_for_errno(const char *what)
{
	if (errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL || errno == EPROTONOSUPPORT)
		suite_skip("%s: %s", what, strerror(errno));
	rig_fail("%s: %s", what, strerror(errno));
}

static void require_end(struct rig_dev *dev, const struct rig_config *config, const char *what)
{
	struct rig_end *end;

	/* Old providers refuse without setting it. */
	errno = EINVAL;
	end = rig_try_end(dev, config);
	skip_if_lacking(end, what);
	rig_end_destroy(end);
}

/* A libibverbs that was built without libnl cannot resolve a MAC address for libhns. */
static void require_address_handles(struct rig_dev *dev)
{
	struct ibv_ah *ah = rig_try_ah(dev, dev);

	if (!ah && errno == ENOSYS)
		suite_skip("an address handle: %s", strerror(errno));
	RIG_OK(ibv_destroy_ah(rig_new(ah, "ibv_create_ah")));
}

/* Each step adds one feature to a modest QP, so that only the lack of that feature can skip. */
void require(struct rig_dev *dev, const struct setup *setup)
{
	static const char *const qp_names[] = {
		[IBV_QPT_UC] = "a UC QP",
		[IBV_QPT_UD] = "a UD QP",
		[IBV_QPT_XRC_SEND] = "an XRC QP",
	};
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.buf_size = 0;
	rig_end_destroy(rig_end(dev, &config));
	config.init.qp_type = setup->type;
	if (setup->type != IBV_QPT_RC)
		require_end(dev, &config, qp_names[setup->type]);
	if (setup->type == IBV_QPT_UD)
		require_address_handles(dev);
	if (setup->interface != POST_SEND) {
		config.init.send_ops_flags = setup_config(setup).init.send_ops_flags;
		require_end(dev, &config, "a QP for these ibv_wr_* calls");
	}
	if (setup->srq) {
		config = rig_mirror(&config);
		config.own_srq = true;
		require_end(dev, &config, "an SRQ");
	}
	if (setup->cq_ex) {
		struct ibv_cq *cq = setup_try_cq(setup, dev, NULL);

		skip_if_lacking(cq, "an extended CQ");
		RIG_OK(ibv_destroy_cq(cq));
	}
}

struct flow *open_flow(struct rig_dev *dev, const struct setup *setup)
{
	require(dev, setup);
	return flow_open(dev, dev, setup);
}

uint32_t inline_limit(struct rig_dev *dev, const struct setup *setup, uint32_t most)
{
	struct rig_config config = setup_config(setup);
	uint32_t good = 0, bad = most + 1;

	for (uint32_t asked = most; bad - good > 1; asked = (good + bad) / 2) {
		struct rig_end *end;

		config.init.cap.max_inline_data = asked;
		end = rig_try_end(dev, &config);
		/* Some providers grant less than was asked rather than refuse. */
		if (end && end->config.init.cap.max_inline_data >= asked)
			good = asked;
		else
			bad = asked;
		if (end)
			rig_end_destroy(end);
	}
	return good;
}

void expect_no_error_event(struct rig_dev *dev)
{
	struct ibv_async_event event;

	while (rig_readable(dev->context->async_fd, 0)) {
		RIG_OK(ibv_get_async_event(dev->context, &event));
		ibv_ack_async_event(&event);
		switch (event.event_type) {
		case IBV_EVENT_CQ_ERR:
		case IBV_EVENT_QP_FATAL:
		case IBV_EVENT_SRQ_ERR:
		case IBV_EVENT_DEVICE_FATAL:
			rig_fail("the device reported '%s'", ibv_event_type_str(event.event_type));
		default:
			break;
		}
	}
}

const struct flow_operation *operation_named(const char *name)
{
	for (const struct flow_operation *op = operations; op < operations + OPERATION_COUNT; op++)
		if (!strcmp(op->name, name))
			return op;
	rig_fail("there is no operation %s", name);
}

struct flow_request plain(const char *operation, uint32_t length)
{
	const struct flow_operation *op = operation_named(operation);

	return (struct flow_request){ op->opcode, op->flags | IBV_SEND_SIGNALED, length, 1, 1 };
}

void run_mix(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow_mix(flow, test->value ?: 6 * LAP);
	flow_close(flow);
}

void *require_function(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, name) : NULL;

	if (!function)
		suite_skip("the library lacks %s", name);
	return function;
}

bool is_under_linux(struct rig_dev *dev)
{
	return rnicemu_fault_clear(dev->context) == EOPNOTSUPP;
}

void require_fault(struct rig_dev *dev, const char *format, ...)
{
	char rule[128];
	va_list args;
	int err;

	va_start(args, format);
	vsnprintf(rule, sizeof(rule), format, args);
	va_end(args);
	err = rnicemu_fault(dev->context, rule);
	if (err == EOPNOTSUPP)
		suite_skip("the device takes no fault rules");
	rig_ok(err, rule);
}

void check_value(const char *what, uint64_t got, uint64_t want)
{
	if (got != want)
		rig_fail("%s is %#" PRIx64 ", expected %#" PRIx64, what, got, want);
}

void check_error(const char *what, int got, int want)
{
	if (got != want)
		rig_fail("%s gave error %d (%s), expected %d (%s)", what, got, strerror(got), want,
			 strerror(want));
}
