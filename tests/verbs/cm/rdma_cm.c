/* Stock librdmacm at both ends. The expected numbers are those of Linux and of rdma_cm(7). */
#include <fcntl.h>
#include <infiniband/ib.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/cm/ids.h"

#define PORT 7471
#define NICS "--nic mlx5 --nic hip09"
#define NO_LISTENER 8
#define CONSUMER_REJECT 28

struct ends {
	struct rdma_cm_id *listener, *client, *server;
};

static void send_request(struct rdma_cm_id *client, struct rdma_conn_param *param)
{
	give_qp(client);
	CM_OK(rdma_connect(client, param));
}

static struct rdma_cm_id *accept_request(struct rdma_cm_id *listener, struct rdma_cm_id *client)
{
	struct rdma_cm_id *server = expect_request(listener).event.id;

	give_qp(server);
	CM_OK(rdma_accept(server, NULL));
	expect_event(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	return server;
}

static struct ends connect_ends(const char *src, const char *dst)
{
	struct ends ends = { listening_id(RDMA_PS_TCP, "::", PORT), new_id(RDMA_PS_TCP), NULL };

	resolve(ends.client, src, dst, PORT);
	send_request(ends.client, NULL);
	ends.server = accept_request(ends.listener, ends.client);
	return ends;
}

static void check_message(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	static char sent[3000], received[sizeof(sent)];
	struct ibv_mr *source = RIG_NEW(rdma_reg_msgs(from, sent, sizeof(sent)));
	struct ibv_mr *sink = RIG_NEW(rdma_reg_msgs(to, received, sizeof(received)));

	rig_fill(sent, sizeof(sent), from->qp->qp_num);
	memset(received, 0, sizeof(received));
	CM_OK(rdma_post_recv(to, NULL, received, sizeof(received), sink));
	CM_OK(rdma_post_send(from, NULL, sent, sizeof(sent), source, 0));
	rig_expect(from->send_cq, IBV_WC_SUCCESS);
	rig_expect(to->recv_cq, IBV_WC_SUCCESS);
	rig_check_fill(received, sizeof(received), from->qp->qp_num);
}

static const char *named_address(const char *name)
{
	return name && strchr(name, '_') ? nic_address(name) : name;
}

static const struct {
	const char *src, *dst, *client_nic, *server_nic;
} routes[] = {
	{ NULL, "127.0.0.1", "mlx5_0", "mlx5_0" }, { NULL, "::1", "mlx5_0", "mlx5_0" },
	{ NULL, "0.0.0.0", "mlx5_0", "mlx5_0" },   { NULL, "hns_0", "hns_0", "hns_0" },
	{ "mlx5_0", "hns_0", "mlx5_0", "hns_0" },  { "hns_0", "127.0.0.1", "hns_0", "mlx5_0" },
};

START_TEST(addresses_choose_the_nics)
{
	emu_start(NICS);
	struct ends ends =
		connect_ends(named_address(routes[_i].src), named_address(routes[_i].dst));

	ck_assert_str_eq(ends.client->verbs->device->name, routes[_i].client_nic);
	ck_assert_str_eq(ends.server->verbs->device->name, routes[_i].server_nic);
	ck_assert_mem_eq(rdma_get_peer_addr(ends.server), rdma_get_local_addr(ends.client),
			 sizeof(struct sockaddr_in6));
	ck_assert_int_eq(ntohs(rdma_get_src_port(ends.server)), PORT);
	check_message(ends.client, ends.server);
	check_message(ends.server, ends.client);
	emu_expect_silence();
}
END_TEST

START_TEST(parameters_and_private_data_reach_the_peer)
{
	uint8_t data[196];
	struct rdma_conn_param request = { .private_data = data,
					   .private_data_len = 56,
					   .responder_resources = 3,
					   .initiator_depth = 5,
					   .retry_count = 10,
					   .rnr_retry_count = 2 };
	struct rdma_conn_param reply = { .private_data = data,
					 .private_data_len = 196,
					 .responder_resources = 4,
					 .initiator_depth = 1,
					 .rnr_retry_count = 6 };

	emu_start(NICS);
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);
	struct rdma_cm_id *client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT);

	rig_fill(data, sizeof(data), 1);
	send_request(client, &request);
	struct seen seen = expect_request(listener);
	struct rdma_cm_id *server = seen.event.id;

	ck_assert_int_eq(seen.event.param.conn.private_data_len, 56);
	rig_check_same("request", seen.data, data, 56);
	ck_assert_int_eq(seen.event.param.conn.responder_resources, 5);
	ck_assert_int_eq(seen.event.param.conn.initiator_depth, 3);
	ck_assert_int_eq(seen.event.param.conn.qp_num, client->qp->qp_num);
	give_qp(server);
	CM_OK(rdma_accept(server, &reply));
	seen = expect_event(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	rig_check_same("reply", seen.data, data, 196);

	ck_assert_int_eq(query_qp(client).max_rd_atomic, 4);
	ck_assert_int_eq(query_qp(client).max_dest_rd_atomic, 1);
	ck_assert_int_eq(query_qp(client).rnr_retry, 6);
	ck_assert_int_eq(query_qp(server).rnr_retry, 2);
	ck_assert_int_eq(query_qp(server).retry_cnt, 7);
	ck_assert_int_eq(query_qp(server).path_mtu, IBV_MTU_1024);
}
END_TEST

START_TEST(too_much_private_data_is_refused)
{
	static const uint8_t data[255];

	emu_start(NICS);
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);
	struct rdma_cm_id *client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT);

	CM_FAILS(rdma_connect(client, &(struct rdma_conn_param){ .private_data = data,
								 .private_data_len = 57 }),
		 EINVAL);
	emu_expect_line("rdma_connect with 57 bytes of private data: a REQ has room for 56");
	send_request(client, NULL);
	struct rdma_cm_id *server = expect_request(listener).event.id;

	CM_FAILS(rdma_reject(server, data, 149), EINVAL);
	emu_expect_line("a REJ has room for 148");
	CM_FAILS(rdma_accept(server, &(struct rdma_conn_param){ .private_data = data,
								.private_data_len = 197 }),
		 EINVAL);
	emu_expect_line("a REP has room for 196");
	expect_event(client, RDMA_CM_EVENT_REJECTED, CONSUMER_REJECT);
}
END_TEST

START_TEST(rejections_carry_their_reason)
{
	emu_start(NICS);
	struct rdma_cm_id *client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT);

	send_request(client, NULL);
	expect_event(client, RDMA_CM_EVENT_REJECTED, NO_LISTENER);

	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, nic_address("mlx5_0"), PORT);

	send_request(client = routed_id(RDMA_PS_TCP, nic_address("hns_0"), PORT), NULL);
	expect_event(client, RDMA_CM_EVENT_REJECTED, NO_LISTENER);

	send_request(client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT), NULL);
	CM_OK(rdma_reject(expect_request(listener).event.id, "busy", 5));
	ck_assert_str_eq((char *)expect_event(client, RDMA_CM_EVENT_REJECTED, CONSUMER_REJECT).data,
			 "busy");

	send_request(client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT), NULL);
	ck_assert(rig_readable(listener->channel->fd, rig_patience));
	CM_OK(rdma_destroy_id(listener));
	expect_event(client, RDMA_CM_EVENT_REJECTED, CONSUMER_REJECT);
}
END_TEST

START_TEST(disconnection_reaches_both_ends_and_time_wait_ends)
{
	emu_start(NICS);
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);
	struct rdma_cm_id *client = new_id(RDMA_PS_TCP);

	CM_OK(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){ 12 },
			      1));
	CM_OK(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){ 0x68 }, 1));
	resolve(client, NULL, "127.0.0.1", PORT);
	send_request(client, NULL);
	struct rdma_cm_id *server = accept_request(listener, client);

	ck_assert_int_eq(query_qp(client).timeout, 12);
	ck_assert_int_eq(query_qp(server).ah_attr.grh.traffic_class, 0x68);
	CM_OK(rdma_disconnect(client));
	expect_event(server, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_no_event(client);
	CM_OK(rdma_disconnect(server));
	expect_event(client, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	expect_event(server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}
END_TEST

START_TEST(a_killed_client_is_disconnected)
{
	emu_start(NICS);
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);
	pid_t child = fork();

	if (!child) {
		execlp("rping", "rping", "-c", "-a", "127.0.0.1", "-p", "7471", NULL);
		_exit(127);
	}
	struct rdma_cm_id *server = expect_request(listener).event.id;

	give_qp(server);
	CM_OK(rdma_accept(server, &(struct rdma_conn_param){ .rnr_retry_count = 7 }));
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	expect_event(server, RDMA_CM_EVENT_DISCONNECTED, 0);
}
END_TEST

static const struct {
	const char *first, *second;
	bool reuse;
	int error;
} clashes[] = {
	{ "mlx5_0", "mlx5_0", false, EADDRINUSE }, { "mlx5_0", "127.0.0.1", false, EADDRINUSE },
	{ "mlx5_0", "hns_0", false, 0 },	   { "0.0.0.0", "hns_0", false, EADDRNOTAVAIL },
	{ "::", "0.0.0.0", false, EADDRNOTAVAIL }, { "mlx5_0", "mlx5_0", true, 0 },
};

START_TEST(a_port_has_one_holder)
{
	emu_start(NICS);
	struct rdma_cm_id *first = new_id(RDMA_PS_TCP), *second = new_id(RDMA_PS_TCP);
	struct sockaddr *addr = address(named_address(clashes[_i].second), PORT);
	int reuse = clashes[_i].reuse;

	CM_OK(rdma_set_option(first, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse,
			      sizeof(int)));
	CM_OK(rdma_set_option(second, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse,
			      sizeof(int)));
	CM_OK(rdma_bind_addr(first, address(named_address(clashes[_i].first), PORT)));
	CM_OK(rdma_bind_addr(new_id(RDMA_PS_UDP), addr));
	if (clashes[_i].error) {
		CM_FAILS(rdma_bind_addr(second, addr), clashes[_i].error);
		CM_OK(rdma_destroy_id(first));
	}
	CM_OK(rdma_bind_addr(second, addr));
	if (reuse)
		CM_FAILS(rdma_listen(second, 0), EADDRINUSE);
}
END_TEST

START_TEST(af_only_keeps_the_families_apart)
{
	emu_start(NICS);
	struct rdma_cm_id *ipv6 = new_id(RDMA_PS_TCP), *client;

	CM_OK(rdma_set_option(ipv6, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){ 1 },
			      sizeof(int)));
	CM_OK(rdma_bind_addr(ipv6, address("::", PORT)));
	CM_OK(rdma_listen(ipv6, 0));
	struct rdma_cm_id *ipv4 = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);

	send_request(client = routed_id(RDMA_PS_TCP, "::1", PORT), NULL);
	accept_request(ipv6, client);
	send_request(client = routed_id(RDMA_PS_TCP, "127.0.0.1", PORT), NULL);
	accept_request(ipv4, client);
}
END_TEST

START_TEST(an_address_of_no_nic_is_explained)
{
	emu_start(NICS);
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);

	CM_FAILS(rdma_bind_addr(id, address("127.255.255.254", 0)), EADDRNOTAVAIL);
	CM_OK(rdma_resolve_addr(id, NULL, address("127.255.255.254", PORT), 1000));
	expect_event(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	emu_expect_line("cannot resolve 127.255.255.254: no NIC*localhost reaches the first NIC");
	resolve(id, NULL, "127.0.0.1", PORT);
	CM_FAILS(rdma_listen(id, 0), EINVAL);
	emu_expect_line("rdma_listen needs a new or a bound id, and this id has a resolved route");
}
END_TEST

START_TEST(a_datagram_service_is_looked_up)
{
	uint8_t data[180];

	emu_start(NICS);
	struct rdma_cm_id *client = routed_id(RDMA_PS_UDP, "127.0.0.1", PORT);

	send_request(client, NULL);
	expect_event(client, RDMA_CM_EVENT_UNREACHABLE, 1);

	struct rdma_cm_id *listener = listening_id(RDMA_PS_UDP, "0.0.0.0", PORT);

	send_request(client = routed_id(RDMA_PS_UDP, "127.0.0.1", PORT), NULL);
	CM_OK(rdma_reject(expect_request(listener).event.id, NULL, 0));
	expect_event(client, RDMA_CM_EVENT_UNREACHABLE, 2);

	rig_fill(data, sizeof(data), 2);
	client = routed_id(RDMA_PS_UDP, "127.0.0.1", PORT);
	send_request(client,
		     &(struct rdma_conn_param){ .private_data = data, .private_data_len = 180 });
	struct seen seen = expect_request(listener);
	struct rdma_cm_id *server = seen.event.id;

	rig_check_same("request", seen.data, data, 180);
	give_qp(server);
	CM_OK(rdma_accept(server, &(struct rdma_conn_param){ .private_data = data,
							     .private_data_len = 136 }));
	seen = expect_event(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	rig_check_same("reply", seen.data, data, 136);
	ck_assert_int_eq(seen.event.param.ud.qp_num, server->qp->qp_num);
	ck_assert_int_eq(seen.event.param.ud.qkey, RDMA_UDP_QKEY);
}
END_TEST

START_TEST(leaving_a_group_withdraws_its_event)
{
	struct sockaddr *group = address("239.1.2.3", 0);

	emu_start(NICS);
	struct rdma_cm_id *id = new_id(RDMA_PS_UDP);

	CM_FAILS(rdma_join_multicast(id, group, NULL), EINVAL);
	CM_OK(rdma_bind_addr(id, address("127.0.0.1", 0)));
	CM_FAILS(rdma_join_multicast(id, address("127.0.0.1", 0), NULL), EINVAL);
	CM_OK(rdma_join_multicast(id, group, NULL));
	CM_OK(rdma_leave_multicast(id, group));
	expect_no_event(id);

	CM_OK(rdma_join_multicast(id, group, NULL));
	struct rdma_ud_param ud = expect_event(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0).event.param.ud;

	ck_assert_int_eq(ud.qp_num, 0xffffff);
	ck_assert_mem_eq(&ud.ah_attr.grh.dgid.raw[10], "\xff\xff\xef\1\2\3", 6);
	CM_OK(rdma_destroy_id(id));
}
END_TEST

static void cause_event(struct rdma_cm_id *id)
{
	CM_OK(rdma_resolve_addr(id, NULL, address("127.0.0.1", PORT), 1000));
}

START_TEST(a_channel_is_readable_while_events_wait)
{
	struct epoll_event ready = { .events = EPOLLIN };
	struct rdma_cm_id *second, *third;
	struct rdma_cm_event *event;

	emu_start(NICS);
	struct rdma_cm_id *first = new_id(RDMA_PS_TCP);
	struct rdma_event_channel *channel = first->channel;
	int epoll = epoll_create1(0);

	CM_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &ready));
	CM_OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	CM_FAILS(rdma_get_cm_event(channel, &event), EAGAIN);
	CM_OK(rdma_create_id(channel, &second, NULL, RDMA_PS_TCP));
	CM_OK(rdma_create_id(channel, &third, NULL, RDMA_PS_TCP));
	cause_event(first);
	cause_event(second);
	cause_event(third);
	ck_assert_ptr_eq(expect_event(first, RDMA_CM_EVENT_ADDR_RESOLVED, 0).event.id, first);
	CM_OK(rdma_destroy_id(second));
	ck_assert_int_eq(epoll_wait(epoll, &ready, 1, 0), 1);
	CM_OK(rdma_migrate_id(third, RIG_NEW(rdma_create_event_channel())));
	ck_assert_int_eq(epoll_wait(epoll, &ready, 1, 0), 0);
	expect_event(third, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_no_event(third);
}
END_TEST

static void on_alarm(int number)
{
}

START_TEST(a_signal_interrupts_the_wait)
{
	struct itimerval often = { .it_interval.tv_usec = 10000, .it_value.tv_usec = 10000 };
	struct rdma_cm_event *event;

	emu_start(NICS);
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	CM_FAILS(rdma_get_cm_event(id->channel, &event), EINTR);
	setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
}
END_TEST

struct waiter {
	pthread_t thread;
	struct rdma_event_channel *channel;
	_Atomic pid_t tid;
};

static void *wait_for_event(void *arg)
{
	struct waiter *waiter = arg;
	struct rdma_cm_event *event;

	waiter->tid = gettid();
	return rdma_get_cm_event(waiter->channel, &event) ? NULL : event->id;
}

static void start_waiter(struct waiter *waiter, struct rdma_event_channel *channel)
{
	struct rig_timer timer = rig_timer(rig_patience);

	waiter->channel = channel;
	RIG_OK(pthread_create(&waiter->thread, NULL, wait_for_event, waiter));
	while (!waiter->tid || !strstr(emu_shell(NULL, "cat /proc/%d/stat", waiter->tid), ") S "))
		ck_assert(rig_tick(&timer));
}

static void *result_of(struct waiter *waiter)
{
	void *result;

	RIG_OK(pthread_join(waiter->thread, &result));
	return result;
}

START_TEST(waiting_threads_get_one_event_each_and_can_be_cancelled)
{
	struct waiter waiters[3] = {};
	struct rdma_cm_id *second;

	emu_start(NICS);
	struct rdma_cm_id *first = new_id(RDMA_PS_TCP);

	/* rdma_resolve_addr() writes to its id after the call, which would race with the waiters.
	 */
	CM_OK(rdma_create_id(first->channel, &second, NULL, RDMA_PS_TCP));
	cause_event(first);
	cause_event(second);
	for (int i = 0; i < 2; i++) {
		struct rdma_cm_event *event;

		CM_OK(rdma_get_cm_event(first->channel, &event));
		CM_OK(rdma_ack_cm_event(event));
	}
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		start_waiter(&waiters[i], first->channel);
	RIG_OK(pthread_cancel(waiters[0].thread));
	ck_assert_ptr_eq(result_of(&waiters[0]), PTHREAD_CANCELED);
	CM_OK(rdma_resolve_route(first, 1000));
	CM_OK(rdma_resolve_route(second, 1000));
	void *one = result_of(&waiters[1]), *other = result_of(&waiters[2]);

	ck_assert((one == first && other == second) || (one == second && other == first));
}
END_TEST

/* librdmacm passes AF_IB on only if it has chosen the commands that Linux has had since 3.11. */
START_TEST(the_library_takes_no_fallback)
{
	struct sockaddr_ib ib = { .sib_family = AF_IB };
	const struct ibv_sa_path_rec *sent, *received;
	struct rdma_cm_id *id;
	struct ends ends;

	emu_start(NICS);
	id = new_id(RDMA_PS_IB);
	CM_OK(rdma_bind_addr(id, (struct sockaddr *)&ib));
	ck_assert_int_eq(rdma_get_local_addr(id)->sa_family, AF_IB);
	CM_FAILS(rdma_listen(id, 1), EAFNOSUPPORT);
	emu_expect_line("AF_IB addresses are not modelled");

	ends = connect_ends(NULL, nic_address("hns_0"));
	sent = ends.client->route.path_rec;
	received = ends.server->route.path_rec;
	ck_assert_int_eq(ends.client->route.num_paths, 1);
	ck_assert_int_eq(ends.server->route.num_paths, 1);
	ck_assert_mem_eq(&sent->dgid, &rig_open("hns_0")->gid, sizeof(sent->dgid));
	ck_assert_mem_eq(&received->sgid, &sent->dgid, sizeof(sent->dgid));
	ck_assert_mem_eq(&ends.server->route.addr.addr.ibaddr.dgid, &sent->sgid,
			 sizeof(sent->sgid));
	ck_assert_uint_eq(sent->mtu, rig_open("hns_0")->port.active_mtu);
	ck_assert_uint_eq(sent->hop_limit, 64);
	ck_assert_uint_eq(sent->pkey, 0xffff);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rdma_cm");

	ADD_ROWS(suite, addresses_choose_the_nics, routes);
	ADD_TEST(suite, parameters_and_private_data_reach_the_peer);
	ADD_TEST(suite, too_much_private_data_is_refused);
	ADD_TEST(suite, rejections_carry_their_reason);
	ADD_TEST(suite, disconnection_reaches_both_ends_and_time_wait_ends);
	ADD_TEST(suite, a_killed_client_is_disconnected);
	ADD_ROWS(suite, a_port_has_one_holder, clashes);
	ADD_TEST(suite, af_only_keeps_the_families_apart);
	ADD_TEST(suite, an_address_of_no_nic_is_explained);
	ADD_TEST(suite, a_datagram_service_is_looked_up);
	ADD_TEST(suite, leaving_a_group_withdraws_its_event);
	ADD_TEST(suite, a_channel_is_readable_while_events_wait);
	ADD_TEST(suite, a_signal_interrupts_the_wait);
	ADD_TEST(suite, waiting_threads_get_one_event_each_and_can_be_cancelled);
	ADD_TEST(suite, the_library_takes_no_fallback);
	return suite;
}
