#include "verbs/abi/context.h"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "hw/faults.h"
#include "util/shm.h"
#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/abi/progress.h"
#include "verbs/doorbell.h"
#include "verbs/driver.h"
#include "verbs/objects/event_file.h"

static struct ucontext *context_of(struct file *file)
{
	return container_of(file, struct ucontext, file);
}

struct command command_begin(struct file *file, struct call *call, const char *verb)
{
	struct ucontext *uctx = context_of(file);
	struct nic *nic = uctx->dev->nic;

	nic_lock(nic);
	/* Hardware would have started on these long before a system call got this far. */
	if (uctx->allocated && context_answer_doorbells(uctx))
		nic_run(nic);
	return (struct command){
		.call = call,
		.uctx = uctx,
		.dev = uctx->dev,
		.model = uctx->dev->model,
		.library = "ibv_",
		.verb = verb,
	};
}

void command_end(struct command *cmd)
{
	if (cmd->why.name && !cmd->call->wanted_fd)
		command_report(cmd, &cmd->why);
	nic_unlock(cmd->dev->nic);
}

static size_t shared_size(const struct ucontext *uctx)
{
	return UAR_BASE + uctx->dev->driver->uar_pages * getpagesize();
}

static void free_shared(struct ucontext *uctx)
{
	munmap(uctx->doorbell_page, shared_size(uctx));
	close(uctx->doorbell_fd);
}

static int allocate_context(struct command *cmd)
{
	struct ucontext *uctx = cmd->uctx;
	struct device *dev = cmd->dev;
	int err;

	if (uctx->allocated)
		return refuse(&cmd->why, "context-exists", EINVAL,
			      "the file has a context already");
	uctx->doorbell_page =
		shm_create("rnicemu-doorbells", shared_size(uctx), &uctx->doorbell_fd);
	if (!uctx->doorbell_page)
		return refuse_descriptor(&cmd->why, errno);
	uctx->uar = (uint8_t *)uctx->doorbell_page + UAR_BASE;
	uctx->doorbell_page->faulty = fault_count(dev->nic) > 0;
	uctx->doorbell_page->nic_index = dev->index;
	/* A provider under test gets its memory from where it would on hardware, unzeroed. */
	if (!dev->config.nic.strict)
		uctx->doorbell_page->ring_allocator = dev->driver->ring_allocator;
	if (cmd->model->features & FEATURE_TIMESTAMPS)
		uctx->doorbell_page->clock_khz = cmd->model->hca_core_clock;
	err = nic_alloc_uar(dev->nic, cmd->call->process->id, &uctx->uar_number, &cmd->why);
	if (err)
		goto unmap;
	err = dev->driver->alloc_context(cmd);
	if (err)
		goto free_uar;
	err = doorbells_init(uctx, &cmd->why);
	if (err)
		goto free_driver;
	uctx->doorbells.opener = cmd->call->process->id;
	id_table_init(&uctx->handles, 0, HANDLE_LIMIT);
	for (int type = 0; type < OBJECT_TYPES; type++)
		id_table_init(&uctx->objects[type], 0, HANDLE_LIMIT);
	LIST_INSERT_HEAD(&dev->contexts, uctx, link);
	uctx->allocated = true;
	return 0;

free_driver:
	if (dev->driver->free_context)
		dev->driver->free_context(uctx);
free_uar:
	nic_free_uar(dev->nic, uctx->uar_number, NULL);
unmap:
	free_shared(uctx);
	return err;
}

static int get_context(struct command *cmd)
{
	int err;

	/* libmlx5 tries again with older requests, whose refusal would hide the real cause. */
	if (cmd->uctx->shortage)
		return -cmd->uctx->shortage;
	err = allocate_context(cmd);
	if (err && cmd->why.name && cmd->why.kind == NOTE_EMULATOR)
		cmd->uctx->shortage = -err;
	return err;
}

/* The first such file gets the events of objects that name none. */
static void adopt_async_file(struct ucontext *uctx, struct event_file *events)
{
	if (!uctx->async)
		uctx->async = event_file_get(events);
	uctx->async_files++;
}

int cmd_get_context(struct command *cmd)
{
	struct ib_uverbs_get_context_resp *resp = cmd->core.out;
	struct event_file *events;
	int err = event_file_new(cmd, FILE_ASYNC_EVENTS,
				 cmd->core.out_address +
					 offsetof(struct ib_uverbs_get_context_resp, async_fd),
				 sizeof(resp->async_fd), &events);

	if (!err)
		err = get_context(cmd);
	if (!err)
		adopt_async_file(cmd->uctx, events);
	resp->num_comp_vectors = COMP_VECTORS;
	return err;
}

/* The methods that get and that query a context give these attributes the same ids. */
static int describe_core(struct command *cmd)
{
	const uint64_t support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
	const uint32_t vectors = COMP_VECTORS;
	int err = 0;

	if (attr_present(cmd, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS))
		err = attr_write(cmd, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, &vectors,
				 sizeof(vectors));
	if (!err && attr_present(cmd, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT))
		err = attr_write(cmd, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, &support,
				 sizeof(support));
	return err;
}

static int method_get_context(struct command *cmd)
{
	return describe_core(cmd) ?: get_context(cmd);
}

static int query_context(struct command *cmd)
{
	const struct driver *driver = cmd->dev->driver;

	if (!driver->query_context)
		return refuse(&cmd->why, "no-context-import", EOPNOTSUPP,
			      "the %s driver cannot share a context", driver->vendor);
	return describe_core(cmd) ?: driver->query_context(cmd);
}

static int alloc_async_file(struct command *cmd)
{
	struct event_file *events;
	int err = event_file_new(cmd, FILE_ASYNC_EVENTS,
				 attr_address(cmd, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE),
				 sizeof(uint64_t), &events);

	if (!err)
		adopt_async_file(cmd->uctx, events);
	return err;
}

static int list_handles(struct command *cmd)
{
	static const uint16_t ids[] = {
		[OBJECT_AH] = UVERBS_OBJECT_AH,	    [OBJECT_MW] = UVERBS_OBJECT_MW,
		[OBJECT_QP] = UVERBS_OBJECT_QP,	    [OBJECT_SRQ] = UVERBS_OBJECT_SRQ,
		[OBJECT_MR] = UVERBS_OBJECT_MR,	    [OBJECT_CQ] = UVERBS_OBJECT_CQ,
		[OBJECT_XRCD] = UVERBS_OBJECT_XRCD, [OBJECT_PD] = UVERBS_OBJECT_PD,
	};
	uint64_t id = attr_value(cmd, UVERBS_ATTR_INFO_OBJECT_ID);
	size_t room = attr_length(cmd, UVERBS_ATTR_INFO_HANDLES_LIST), type = 0;
	uint32_t handles[UINT16_MAX / sizeof(uint32_t)], count = 0;
	const struct uobject *object;
	int err;

	while (type < ARRAY_SIZE(ids) && (!id || ids[type] != id))
		type++;
	if (!room || room % sizeof(*handles) || type == ARRAY_SIZE(ids))
		return refuse(&cmd->why, "handle-list-arguments", EINVAL,
			      "cannot list objects of type %llu in %zu bytes",
			      (unsigned long long)id, room);
	ID_TABLE_FOREACH(object, &cmd->uctx->objects[type])
		if (count < room / sizeof(*handles))
			handles[count++] = object->handle;
	err = attr_write(cmd, UVERBS_ATTR_INFO_HANDLES_LIST, handles, count * sizeof(*handles));
	return err ? err : attr_write(cmd, UVERBS_ATTR_INFO_TOTAL_HANDLES, &count, sizeof(count));
}

const struct method context_methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, "ibv_open_device", method_get_context,
	  ATTRS(ATTR_OUT(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, uint32_t, OPTIONAL),
		ATTR_OUT(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, uint64_t, OPTIONAL),
		ATTR_DRIVER_DATA),
	  METHOD_NEEDS_NO_CONTEXT },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "ibv_import_device", query_context,
	  ATTRS(ATTR_OUT(UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, uint32_t, OPTIONAL),
		ATTR_OUT(UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, uint64_t, OPTIONAL)),
	  0 },
	{ UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, "ibv_cmd_alloc_async_fd",
	  alloc_async_file, ATTRS(ATTR_FD(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, MANDATORY)), 0 },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES, "INFO_HANDLES", list_handles,
	  ATTRS(ATTR_CONST(UVERBS_ATTR_INFO_OBJECT_ID, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_INFO_TOTAL_HANDLES, uint32_t, OPTIONAL),
		ATTR_OUT_BUFFER(UVERBS_ATTR_INFO_HANDLES_LIST, sizeof(uint32_t), OPTIONAL)),
	  0 },
	{ 0 },
};

int64_t context_doorbell_page(struct file *file, struct call *call)
{
	struct ucontext *uctx = context_of(file);
	int fd;

	if (!uctx->allocated)
		return -EINVAL;
	fd = fcntl(uctx->doorbell_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return refuse_descriptor(&call->why, errno);
	call_give_fd(call, fd, 0, 0);
	nic_lock(uctx->dev->nic);
	doorbells_set_stock(uctx, !uctx->doorbells.swept_count);
	nic_unlock(uctx->dev->nic);
	return (int64_t)shared_size(uctx);
}

int context_drain(struct file *file, struct call *call)
{
	struct command cmd = command_begin(file, call, "post");

	command_end(&cmd);
	return 0;
}

int context_raw_queue(struct file *file, struct call *call, uint32_t kind, uint32_t handle)
{
	struct command cmd = command_begin(file, call, "init_obj");
	int err = -EINVAL;

	cmd.library = "mlx5dv_";
	if (cmd.uctx->allocated)
		err = doorbells_take_over(cmd.uctx, kind, handle, &cmd.why);
	command_end(&cmd);
	return err;
}

static int give_mapping(struct command *cmd)
{
	int fd = file_open_for_mapping(&cmd->uctx->file, cmd->uctx->doorbell_fd);

	if (fd < 0)
		return refuse_descriptor(&cmd->why, -fd);
	call_give_fd(cmd->call, fd, 0, 0);
	return 0;
}

static int64_t context_mmap(struct file *file, struct call *call, uint64_t offset, uint64_t length)
{
	struct command cmd = command_begin(file, call, "open_device");
	int64_t uar_offset =
		cmd.uctx->allocated ? cmd.dev->driver->mmap(&cmd, offset, length) : -EINVAL;
	int err = uar_offset < 0 ? (int)uar_offset : give_mapping(&cmd);

	command_end(&cmd);
	return err ? err : (int64_t)UAR_BASE + uar_offset;
}

static void process_gone(struct file *file, const struct process *process)
{
	struct ucontext *uctx = context_of(file);

	if (!uctx->allocated)
		return;
	nic_lock(uctx->dev->nic);
	progress_forget(uctx, process->id);
	uobjects_destroy(uctx, process->id);
	nic_unlock(uctx->dev->nic);
}

static void release(struct file *file)
{
	struct ucontext *uctx = context_of(file);
	struct device *dev = uctx->dev;

	if (uctx->allocated) {
		nic_lock(dev->nic);
		progress_forget(uctx, 0);
		uobjects_destroy(uctx, 0);
		for (int type = 0; type < OBJECT_TYPES; type++)
			id_table_fini(&uctx->objects[type]);
		id_table_fini(&uctx->handles);
		if (dev->driver->free_context)
			dev->driver->free_context(uctx);
		nic_free_uar(dev->nic, uctx->uar_number, NULL);
		doorbells_fini(uctx);
		LIST_REMOVE(uctx, link);
		if (uctx->async)
			event_file_put(uctx->async);
		nic_unlock(dev->nic);
		free_shared(uctx);
	}
	file_fini(file);
	free(uctx);
}

int context_open(struct call *call, struct device *dev)
{
	static const struct file_ops ops = {
		.ioctl = context_ioctl,
		.mmap = context_mmap,
		.process_gone = process_gone,
		.release = release,
	};
	struct ucontext *uctx = calloc(1, sizeof(*uctx));
	int fd;

	if (!uctx)
		return refuse_memory(&call->why, "a context");
	fd = file_init(&uctx->file, call->kernel, FILE_UVERBS, &ops, &call->why);
	if (fd < 0) {
		free(uctx);
		return fd;
	}
	uctx->dev = dev;
	uctx->ibdev_index = dev->ibdev_index;
	call_give_fd(call, fd, 0, 0);
	return 0;
}
