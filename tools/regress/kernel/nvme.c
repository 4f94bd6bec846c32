/* NVMe over RDMA: nvme-rdma and nvmet-rdma. */
#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/system.h"

#define NQN "nqn.2014-08.org.example:regress"
#define SUBSYSTEM CONFIGFS "/nvmet/subsystems/" NQN
#define NAMESPACE SUBSYSTEM "/namespaces/1"
#define PORT CONFIGFS "/nvmet/ports/1"
#define PORT_LINK PORT "/subsystems/" NQN
#define CONTROLLERS "/sys/class/nvme/nvme*"

/* A namespace on the file itself would have blocks of a page. The device goes with its last user.
 */
static int open_loop_device(void)
{
	int control = CHECKED(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
	long number = CHECKED(ioctl(control, LOOP_CTL_GET_FREE));
	int device = CHECKED(open(text_of("/dev/loop%ld", number), O_RDWR | O_CLOEXEC));
	int image = CHECKED(open(IMAGE, O_RDWR | O_CLOEXEC));
	struct loop_config config = { .fd = image, .info.lo_flags = LO_FLAGS_AUTOCLEAR };

	CHECKED(ioctl(device, LOOP_CONFIGURE, &config));
	close(image);
	close(control);
	return device;
}

static void start_target(const struct settings *settings)
{
	int device = open_loop_device();

	make_folder(NAMESPACE);
	set_attributes(SUBSYSTEM, "attr_allow_any_host=1");
	set_attributes(NAMESPACE, text_of("device_path=/proc/self/fd/%d enable=1", device));
	close(device);
	make_folder(PORT);
	/* A listener on every address outlives a device. */
	set_attributes(PORT,
		       "addr_adrfam=ipv4 addr_trtype=rdma addr_traddr=0.0.0.0 addr_trsvcid=4420");
	set_attributes(PORT, settings->target);
	CHECKED(symlink(SUBSYSTEM, PORT_LINK));
}

/* A guest on a busy machine can miss the usual keep-alive of five seconds. */
static const char *connect_initiator(const struct settings *settings)
{
	const char *path;

	write_text("/dev/nvme-fabrics",
		   text_of("transport=rdma,traddr=" ADDRESS ",trsvcid=4420,nqn=" NQN ",hostnqn=" NQN
			   "-host,hostid=00000000-0000-4000-8000-000000000001"
			   ",keep_alive_tmo=120,reconnect_delay=1,queue_size=%u,%s",
			   settings->depth ?: 32, settings->initiator ?: ""));
	WAIT_FOR((path = first_match("/dev/nvme*n1")), "the namespace's block device");
	return path;
}

static void disconnect(void)
{
	const char *controller = first_match(CONTROLLERS);

	/* It may be on its way out already. */
	if (controller)
		try_write(text_of("%s/delete_controller", controller), "1");
	WAIT_FOR(!first_match(CONTROLLERS), "the controller to go");
}

static void stop_target(void)
{
	CHECKED(unlink(PORT_LINK));
	CHECKED(rmdir(PORT));
	CHECKED(rmdir(NAMESPACE));
	CHECKED(rmdir(SUBSYSTEM));
}

static const struct mode modes[] = {
	{ "no-inline", { .target = "param_inline_data_size=0" } },
	{ "inline-16k", { .target = "param_inline_data_size=16384" } },
	{ "srq", { .module = "nvmet_rdma", .parameters = "use_srq=1 srq_size=256" } },
	{ "global-rkey", { .module = "nvme_rdma", .parameters = "register_always=0" } },
	{ "write-queues", { .initiator = "nr_write_queues=1,nr_poll_queues=1" } },
	{ 0 },
};

const struct consumer nvme_consumer = {
	.name = "nvme",
	.modules = "loop nvmet_rdma nvme_rdma",
	.rdma_modules = "nvme_rdma nvmet_rdma",
	.least_depth = 16,
	.most_depth = 128,
	.modes = modes,
	.start_target = start_target,
	.connect = connect_initiator,
	.disconnect = disconnect,
	.stop_target = stop_target,
};
