/* What each request of a client does. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "config.h"
#include "emu/clients.h"
#include "emu/control/control.h"
#include "emu/mem/alias.h"
#include "emu/mem/hostmem.h"
#include "emu/mem/watch.h"
#include "emu/notes.h"
#include "emu/process_machine.h"
#include "emu/releases.h"
#include "emu/workers.h"
#include "util/shm.h"
#include "util/shortage.h"
#include "verbs/abi/context.h"
#include "verbs/host/hotplug.h"
#include "verbs/host/sysfs.h"
#include "verbs/netlink/netlink.h"

static int hello(struct client *client, struct exchange *exchange)
{
	client->greeted = !strcmp(exchange->request_text, PACKAGE_VERSION);
	if (client->greeted)
		return 0;
	exchange->reply_length = snprintf(
		exchange->reply_text, sizeof(exchange->reply_text),
		"rnicemu: this client is version %.32s and the daemon (pid %d) is version %s; stop that daemon, or use the rnicemu that started it\n",
		exchange->request_text, getpid(), PACKAGE_VERSION);
	return -EPROTO;
}

/* Any other file could make a read of it wait. */
static bool is_in_proc(int fd)
{
	struct statfs fs;

	return !fstatfs(fd, &fs) && fs.f_type == PROC_SUPER_MAGIC;
}

static int64_t attach(struct client *client, struct exchange *exchange, struct refusal *why)
{
	struct daemon *daemon = client->daemon;
	struct client_page *page;
	struct process *process;

	if (client->process || !is_in_proc(exchange->request_fd))
		return -EINVAL;
	if (descriptor_is_reserved(exchange->request_fd, RESERVE_FROM_OBJECTS))
		return refuse_descriptor(why, EMFILE);
	exchange->reply_fds[0] = fcntl(workers_fd(daemon->workers), F_DUPFD_CLOEXEC, 0);
	if (exchange->reply_fds[0] < 0)
		return refuse_descriptor(why, errno);
	page = shm_create("rnicemu-client", sizeof(*page), &exchange->reply_fds[1]);
	if (!page) {
		exchange->reply_fds[1] = -1;
		return refuse_descriptor(why, errno);
	}
	process = process_new(client->id, client->pid, exchange->request_fd, page);
	if (!process) {
		munmap(page, sizeof(*page));
		return refuse_memory(why, "a process");
	}
	process->exec_guard = exchange->request.address;
	exchange->request_fd = -1;
	if (notes_open(daemon->notes, process)) {
		process_put(process);
		return refuse_memory(why, "a process");
	}
	client->process = process;
	return client->id;
}

static int identify(struct process *process, struct exchange *exchange, struct refusal *why)
{
	/* The kernel drops a descriptor for which the daemon has no room. */
	if (exchange->request_fd < 0)
		return refuse_descriptor(why, EMFILE);
	if (!process || process->proc_fd >= 0 || process->watch ||
	    !is_in_proc(exchange->request_fd))
		return -EINVAL;
	process->proc_fd = exchange->request_fd;
	process->own_pid = (pid_t)exchange->request.id;
	process->run = exchange->request.address;
	exchange->request_fd = -1;
	return 0;
}

static int start_watch(struct client *client, struct exchange *exchange, struct refusal *why)
{
	int error = (int)(exchange->request.length % 4096), fd = exchange->request_fd;

	if (!client->process || client->process->watch)
		return -EINVAL;
	exchange->request_fd = -1;
	/* The kernel drops a descriptor for which the daemon has no room. */
	if (fd < 0)
		fd = error ? -error : -EMFILE;
	return releases_watch(client->daemon, client->process, fd, why);
}

static int share_watch(struct watch *watch, const struct request *request)
{
	if (!watch)
		return -EINVAL;
	if (request->op == REQUEST_YIELD)
		watch_yield(watch, request->address, request->address + request->length);
	else
		watch_reclaim(watch, request->address, request->address + request->length);
	return 0;
}

static int add_alias(const struct client *client, const struct request *request,
		     struct refusal *why)
{
	const struct daemon *daemon = client->daemon;
	uint64_t end = request->address + request->length;
	struct alias *alias;

	if (end < request->address || (request->address | end | request->alias) % HOST_PAGE)
		return -EINVAL;
	alias = alias_new(client->process, request->address, request->alias, request->length);
	if (!alias)
		return refuse_memory(why, "protected pages");
	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct device *dev = daemon->kernel.devices[i];
		uint64_t locked_since = monotonic_now();

		nic_lock(dev->nic);
		for (uint64_t at = request->address; at < end;
		     device_share_lock(dev, &locked_since))
			at = hostmem_attach_alias(machine_memory(daemon->machines[i]), alias, at);
		nic_unlock(dev->nic);
	}
	alias_put(alias);
	return 0;
}

/* A refusal needs no line, since the process then keeps its rings in private memory. */
static int give_ring_arena(struct call *call, uint64_t address)
{
	int fd = process_open_rings(call->process, address);

	if (fd >= 0)
		call_give_fd(call, fd, 0, 0);
	return MIN(fd, 0);
}

static int64_t call_context(struct call *call, struct file *file, const struct request *request)
{
	switch (request->op) {
	case REQUEST_IOCTL:
		call->errand = request->errand;
		call->attempt_id = request->attempt_id;
		return file->ops->ioctl(file, call, request->address);
	case REQUEST_MMAP:
		return file->ops->mmap(file, call, request->address, request->length);
	case REQUEST_DOORBELL_PAGE:
		return context_doorbell_page(file, call);
	case REQUEST_DRAIN:
		return context_drain(file, call);
	case REQUEST_RAW_QUEUE:
		return context_raw_queue(file, call, request->kind, request->address);
	case REQUEST_POSTING:
		return context_posting(file, call, request->verb);
	case REQUEST_FAILED:
		return context_explain(file, call, request->address);
	default:
		return -EINVAL;
	}
}

/* A context that has mapped a register, or begun to ring one by itself, may need the sweep. */
static int64_t context_call(const struct client *client, struct call *call, struct file *file,
			    const struct request *request)
{
	const struct ucontext *uctx = container_of(file, struct ucontext, file);
	size_t swept = uctx->doorbells.swept_count;
	int64_t result = call_context(call, file, request);

	if (request->op == REQUEST_MMAP || request->op == REQUEST_RAW_QUEUE ||
	    uctx->doorbells.swept_count != swept)
		machine_sweep_soon(client->daemon->machines[uctx->dev->index]);
	return result;
}

static int trace_post(const struct client *client, const struct file *file,
		      const struct exchange *exchange)
{
	nic_trace(container_of(file, struct ucontext, file)->dev->nic,
		  (struct trace_event){ .point = TRACE_POST,
					.owner = client->id,
					.qpn = (uint32_t)exchange->request.address,
					.text = exchange->request_text });
	return 0;
}

static int64_t system_call(const struct client *client, struct call *call,
			   const struct exchange *exchange)
{
	const struct request *request = &exchange->request;
	struct file *file;

	switch (request->op) {
	case REQUEST_NOTES:
		return 0;
	case REQUEST_OPEN:
		return kernel_open(call, exchange->request_text);
	case REQUEST_UNMAP_BEGIN:
	case REQUEST_UNMAP_END:
		return releases_announce(client->daemon, client->process, request);
	case REQUEST_ALIAS:
		return add_alias(client, request, &call->why);
	case REQUEST_RING_ARENA:
		return give_ring_arena(call, request->address);
	case REQUEST_YIELD:
	case REQUEST_RECLAIM:
		return share_watch(client->process->watch, request);
	default:
		break;
	}
	file = kernel_file(call->kernel, request->inode, FILE_FOREIGN);
	if (request->op == REQUEST_CLOSED) {
		if (file)
			kernel_file_closed(file);
		return 0;
	}
	/* It was a file of an earlier daemon. */
	if (!file)
		return -EIO;
	call->described_count =
		MIN(exchange->request_length / sizeof(*call->described), DESCRIBED_FDS_MAX);
	memcpy(call->described, exchange->request_text,
	       call->described_count * sizeof(*call->described));
	if (request->op == REQUEST_WRITE && file->ops->write)
		return file->ops->write(file, call, request->address, request->length);
	if (file->kind != FILE_UVERBS)
		return -EINVAL;
	return request->op == REQUEST_TRACE_POST ? trace_post(client, file, exchange) :
						   context_call(client, call, file, request);
}

static int64_t dispatch(struct client *client, struct call *call, struct exchange *exchange)
{
	struct daemon *daemon = client->daemon;
	int64_t result;

	if (exchange->request.op == REQUEST_HELLO)
		return hello(client, exchange);
	if (!client->greeted)
		return -EPROTO;
	switch (exchange->request.op) {
	case REQUEST_CONTROL:
		exchange->reply_fds[0] =
			control_request(daemon, exchange->request_text, &call->why);
		return MIN(exchange->reply_fds[0], 0);
	case REQUEST_SYSFS:
		sysfs_refresh(&daemon->kernel, exchange->request_text);
		return 0;
	case REQUEST_NETLINK:
		exchange->reply_fds[0] = netlink_open(&daemon->kernel, &call->why);
		return MIN(exchange->reply_fds[0], 0);
	case REQUEST_ATTACH:
		return attach(client, exchange, &call->why);
	case REQUEST_IDENTIFY:
		return identify(client->process, exchange, &call->why);
	case REQUEST_RESUME:
		return client_resume(client, exchange->request.id, exchange->request.address);
	case REQUEST_WATCH:
		return start_watch(client, exchange, &call->why);
	default:
		break;
	}
	if (!client->process)
		return -EPROTO;
	result = system_call(client, call, exchange);
	if (result < 0 && call->wanted_fd) {
		exchange->reply.wanted_fd = call->wanted_fd;
		result = -EBADF;
	}
	exchange->reply_fds[0] = call->fd;
	exchange->reply.fd_address = call->fd_address;
	exchange->reply.fd_width = call->fd_width;
	return result;
}

void exchange_refuse(struct exchange *exchange, const struct refusal *why)
{
	exchange->reply.result = -why->code;
	exchange->reply_length = snprintf(exchange->reply_text, sizeof(exchange->reply_text),
					  "rnicemu: %s [%s]\n", why->text, why->name);
}

void client_serve(struct client *client, struct exchange *exchange)
{
	struct daemon *daemon = client->daemon;
	struct call call = { .kernel = &daemon->kernel, .process = client->process, .fd = -1 };

	exchange->reply = (struct reply){ 0 };
	exchange->reply_length = 0;
	memset(exchange->reply_fds, -1, sizeof(exchange->reply_fds));
	exchange->reply.result = dispatch(client, &call, exchange);
	hotplug_catch_up(&daemon->kernel);
	if (call.why.name)
		notes_add(daemon->notes, client->id, call.why.kind, call.why.name, call.why.text);
	/* Until it has attached, a client has no other way to get a line. */
	if (call.why.name && !client->process)
		exchange_refuse(exchange, &call.why);
	if (client->process)
		exchange->reply_length =
			notes_take(daemon->notes, client->process, exchange->reply_text,
				   sizeof(exchange->reply_text));
}
