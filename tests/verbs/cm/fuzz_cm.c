/*
 * A libFuzzer target for rdma_cm commands and MADs. The input is a series of records: a kind, a
 * length and that many bytes. The NIC has no socket, so its packets only loop back.
 */
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/host.h"
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"

#define PORT 7471
#define MEMORY_SIZE 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct kernel kernel;
static struct process process = { .id = 1 };

/* The client's memory is a file that cannot grow, so every address in a command is safe. */
static void start(void)
{
	static struct test_host host;
	struct device_config config = { .nic = { .name = "nic" } };
	struct refusal why;

	config.nic.model = *model_find("mlx5");
	test_host_start(&host, &config.nic, NULL);
	kernel_init(&kernel, event_base_new());
	process.pid = getpid();
	process.proc_fd = open("/proc/self", O_PATH);
	process.mem_fd = memfd_create("memory", MFD_ALLOW_SEALING);
	if (ftruncate(process.mem_fd, MEMORY_SIZE) ||
	    fcntl(process.mem_fd, F_ADD_SEALS, F_SEAL_GROW) ||
	    kernel_add_device(&kernel, &config, host.nic, host.link, NULL, &why))
		abort();
}

static struct channel *open_channel(int *fd)
{
	struct call call = { .kernel = &kernel, .process = &process };

	if (cm_open(&call))
		abort();
	*fd = call.fd;
	return container_of(LIST_FIRST(&kernel.files), struct channel, file);
}

/* A listener and a request on its way to it, so that short inputs reach deep states. */
static void begin_connection(struct channel *channel, uint16_t space, enum ibv_qp_type type)
{
	struct endpoint server = { AF_INET, PORT, .addr = kernel.devices[0]->port->addr };
	struct refusal why;
	struct cm_id *listener = id_new(channel, 1, space, type, &why);
	struct cm_id *client = id_new(channel, 1, space, type, &why);

	listener->uid = client->uid = 1;
	id_bind(listener, &server, &why);
	id_listen(listener, 2, &why);
	id_resolve_addr(client, &(struct endpoint){}, &server, &why);
	id_resolve_route(client, &why);
	while (!TAILQ_EMPTY(&client->events))
		cm_event_free(TAILQ_FIRST(&client->events));
	connection_connect(client, &(struct rdma_ucm_conn_param){}, &(struct rdma_ucm_ece){}, &why);
}

/* The first byte names the command and the second an id, which goes wherever the third says. */
static void write_command(struct channel *channel, const uint8_t *data, size_t size)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		uint32_t words[256];
	} command = { .header = { data[0] % 32, sizeof(command.words), 1024 } };
	struct call call = { .kernel = &kernel, .process = &process };
	size_t length = sizeof(command);

	memcpy(command.words, data + 3, size - 3);
	command.words[data[2]] = data[1] % 16;
	if (data[0] & 0x80) {
		command.header.in = command.header.out = size;
		length = data[1];
	}
	process_write(&process, 0, &command, sizeof(command));
	channel->file.ops->write(&channel->file, &call, 0, length);
}

/* Communication IDs are random, so the first byte may name an id whose own are put in. */
static void receive_mad(const uint8_t *data, size_t size)
{
	struct device *dev = kernel.devices[0];
	struct cm_id *id = id_table_get(&kernel.cm->ids, data[0] % 16);
	struct route route = { .src = dev->port->addr, .dst = dev->port->addr };
	uint8_t bytes[MAD_SIZE];
	struct mad mad = {};

	if (id)
		mad_decode(id->conn.request, &mad);
	mad.attribute = MAD_REQ + data[1] % (MAD_SIDR_REP - MAD_REQ + 1);
	if (id && data[0] & 0x80) {
		mad.local_id = id->conn.remote_id;
		mad.remote_id = id->conn.local_id;
	}
	mad_encode(&mad, bytes);
	for (size_t i = 2; i + 1 < size; i += 2)
		bytes[data[i]] = data[i + 1];
	nic_lock(dev->nic);
	cm_receive(dev, &route, &(struct packet){ .payload = bytes, .length = MAD_SIZE });
	nic_unlock(dev->nic);
}

static void expire_timer(uint32_t handle)
{
	struct cm_id *id = id_table_get(&kernel.cm->ids, handle);

	if (id && id->conn.timer && evtimer_pending(id->conn.timer, NULL))
		evtimer_add(id->conn.timer, &(struct timeval){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct channel *channels[2];
	int fds[2];

	if (!kernel.base)
		start();
	kernel.cm = cm_new(&kernel);
	channels[0] = open_channel(&fds[0]);
	channels[1] = open_channel(&fds[1]);
	begin_connection(channels[0], RDMA_PS_TCP, IBV_QPT_RC);
	begin_connection(channels[1], RDMA_PS_UDP, IBV_QPT_UD);
	for (size_t length; size >= 5; data += 2 + length, size -= 2 + length) {
		length = MIN(MAX(data[1], 3U), size - 2);
		event_base_loop(kernel.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
		if (data[0] % 4 < 2)
			write_command(channels[data[0] % 4], data + 2, length);
		else if (data[0] % 4 == 2)
			receive_mad(data + 2, length);
		else
			expire_timer(data[2] % 16);
	}
	for (int i = 0; i < 2; i++) {
		close(fds[i]);
		kernel_file_closed(&channels[i]->file);
	}
	if (kernel.cm->ids.count || kernel.cm->memberships.count)
		abort();
	cm_free(kernel.cm);
	return 0;
}
