/* When the tree is written. Most of it waits until it is wanted, since it would slow every start.
 */
#include "verbs/host/sysfs.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>

#include "util/log.h"
#include "verbs/host/layout.h"
#include "verbs/preload/host/path_tree.h"

static struct folder open_root(const struct kernel *kernel, int *error)
{
	int fd = open(kernel->root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	*error = fd < 0 ? -errno : 0;
	return (struct folder){ fd, error };
}

static void close_root(const struct kernel *kernel, struct folder root)
{
	folder_close(root);
	if (*root.error)
		log_line("cannot write in %s: %s", kernel->root, strerror(-*root.error));
}

static bool is_complete(struct folder root)
{
	return !faccessat(root.fd, &TREE_COMPLETE[1], F_OK, 0);
}

static void complete(struct folder root, const struct kernel *kernel)
{
	if (is_complete(root))
		return;
	for (unsigned int i = 0; i < kernel->device_count; i++)
		if (kernel->devices[i]->present)
			layout_write_device(root, kernel->devices[i]);
	layout_write_common(root);
}

static void on_refresh_due(evutil_socket_t fd, short what, void *arg)
{
	struct device *dev = arg;
	int err;
	struct folder root = open_root(dev->kernel, &err);

	if (dev->present)
		layout_update_port(root, dev);
	close_root(dev->kernel, root);
}

/* For programs that read the tree without the preload, and so never ask. */
static void start_refreshing(struct device *dev)
{
	uint64_t period = dev->config.sysfs_refresh;

	dev->sysfs_timer = event_new(dev->kernel->base, -1, EV_PERSIST, on_refresh_due, dev);
	event_add(dev->sysfs_timer,
		  &(struct timeval){ (time_t)(period / SEC), (suseconds_t)(period % SEC / USEC) });
}

int sysfs_create(struct kernel *kernel, struct refusal *why)
{
	struct folder root;
	int err;

	tree_remove(kernel->root);
	if (mkdir(kernel->root, 0755))
		return refuse(why, "cannot-write-sysfs", errno, "cannot make %s: %s", kernel->root,
			      strerror(errno));
	root = open_root(kernel, &err);
	layout_write_aliases(root, kernel);
	for (unsigned int i = 0; i < kernel->device_count; i++) {
		if (kernel->devices[i]->config.sysfs_refresh) {
			complete(root, kernel);
			start_refreshing(kernel->devices[i]);
		}
	}
	folder_close(root);
	if (err)
		refuse(why, "cannot-write-sysfs", -err, "cannot write in %s: %s", kernel->root,
		       strerror(-err));
	return err;
}

void sysfs_remove(struct kernel *kernel)
{
	for (unsigned int i = 0; i < kernel->device_count; i++)
		if (kernel->devices[i]->sysfs_timer)
			event_free(kernel->devices[i]->sysfs_timer);
	tree_remove(kernel->root);
}

void sysfs_refresh(struct kernel *kernel, const char *path)
{
	int err;
	struct folder root = open_root(kernel, &err);

	complete(root, kernel);
	for (unsigned int i = 0; i < kernel->device_count; i++)
		if (kernel->devices[i]->present)
			layout_update_file(root, kernel->devices[i], path);
	close_root(kernel, root);
}

void sysfs_add_device(struct device *dev)
{
	int err;
	struct folder root = open_root(dev->kernel, &err);

	if (is_complete(root))
		layout_write_device(root, dev);
	layout_write_aliases(root, dev->kernel);
	close_root(dev->kernel, root);
}

void sysfs_remove_device(struct device *dev)
{
	int err;
	struct folder root = open_root(dev->kernel, &err);

	layout_remove_device(dev->kernel->root, dev);
	layout_write_aliases(root, dev->kernel);
	close_root(dev->kernel, root);
}

void sysfs_update_gids(struct device *dev)
{
	int err;
	struct folder root = open_root(dev->kernel, &err);

	if (is_complete(root))
		layout_update_gids(root, dev);
	layout_write_aliases(root, dev->kernel);
	close_root(dev->kernel, root);
}
