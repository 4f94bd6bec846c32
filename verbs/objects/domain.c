/* Protection domains and XRC domains. */
#include <fcntl.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"

static int check_pd_unused(struct uobject *object, struct refusal *why)
{
	return nic_check_pd_unused(object->uctx->dev->nic, ((struct upd *)object)->pdn, why);
}

static void destroy_pd(struct uobject *object)
{
	struct upd *pd = container_of(object, struct upd, base);

	nic_free_pd(object->uctx->dev->nic, pd->pdn, NULL);
	free(pd);
}

int cmd_alloc_pd(struct command *cmd)
{
	struct ib_uverbs_alloc_pd_resp *resp = cmd->core.out;
	struct upd *pd = calloc(1, sizeof(*pd));
	int err;

	if (!pd)
		return refuse_memory(&cmd->why, "a PD");
	err = nic_alloc_pd(cmd->dev->nic, &pd->pdn, &cmd->why);
	if (err) {
		free(pd);
		return err;
	}
	pd->base.release = check_pd_unused;
	pd->base.destroy = destroy_pd;
	pd->base.uctx = cmd->uctx;
	err = cmd->dev->driver->alloc_pd(cmd, pd);
	if (!err)
		err = uobject_add(cmd, &pd->base, OBJECT_PD);
	resp->pd_handle = pd->base.handle;
	if (err)
		destroy_pd(&pd->base);
	return err;
}

int cmd_dealloc_pd(struct command *cmd)
{
	const struct ib_uverbs_dealloc_pd *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_PD, req->pd_handle);
}

static void destroy_xrcd(struct uobject *object)
{
	struct uxrcd *handle = container_of(object, struct uxrcd, base);

	if (!--handle->xrcd->refs) {
		nic_free_xrcd(object->uctx->dev->nic, handle->xrcd->xrcdn, NULL);
		if (handle->xrcd->shared)
			LIST_REMOVE(handle->xrcd, link);
		free(handle->xrcd);
	}
	free(handle);
}

static struct xrcd *find_shared(const struct device *dev, const struct stat *file)
{
	struct xrcd *xrcd;

	LIST_FOREACH(xrcd, &dev->shared_xrcds, link)
		if (xrcd->file_dev == file->st_dev && xrcd->file_inode == file->st_ino)
			return xrcd;
	return NULL;
}

static int find_or_create(struct command *cmd, int fd, uint32_t oflags, struct xrcd **xrcd)
{
	struct stat file = { 0 };
	int err;

	if (fd != -1) {
		/* Its file system may be slow. */
		nic_unlock(cmd->dev->nic);
		err = call_fstat(cmd->call, fd, &file);
		nic_lock(cmd->dev->nic);
		if (err)
			return refuse(&cmd->why, "bad-descriptor", EBADF,
				      "descriptor %d is not open", fd);
		*xrcd = find_shared(cmd->dev, &file);
		if (*xrcd && oflags & O_EXCL)
			return refuse(&cmd->why, "xrcd-exists", EINVAL,
				      "the file has an XRC domain, and O_EXCL is set");
		if (*xrcd)
			return 0;
		if (!(oflags & O_CREAT))
			return refuse(&cmd->why, "no-such-xrcd", EAGAIN,
				      "the file has no XRC domain, and O_CREAT is not set");
	}
	*xrcd = calloc(1, sizeof(**xrcd));
	if (!*xrcd)
		return refuse_memory(&cmd->why, "an XRC domain");
	**xrcd = (struct xrcd){ .shared = fd != -1,
				.file_dev = file.st_dev,
				.file_inode = file.st_ino };
	err = nic_alloc_xrcd(cmd->dev->nic, &(*xrcd)->xrcdn, &cmd->why);
	if (err) {
		free(*xrcd);
		*xrcd = NULL;
	} else if ((*xrcd)->shared) {
		LIST_INSERT_HEAD(&cmd->dev->shared_xrcds, *xrcd, link);
	}
	return err;
}

int cmd_open_xrcd(struct command *cmd)
{
	const struct ib_uverbs_open_xrcd *req = cmd->core.in;
	struct ib_uverbs_open_xrcd_resp *resp = cmd->core.out;
	struct xrcd *xrcd = NULL;
	struct uxrcd *handle;
	int err = require_feature(cmd, FEATURE_XRC, "XRC");

	if (err)
		return err;
	handle = calloc(1, sizeof(*handle));
	if (!handle)
		return refuse_memory(&cmd->why, "an XRC domain");
	err = find_or_create(cmd, (int)req->fd, req->oflags, &xrcd);
	if (err || !xrcd) {
		free(handle);
		return err;
	}
	handle->base.destroy = destroy_xrcd;
	handle->xrcd = xrcd;
	xrcd->refs++;
	err = uobject_add(cmd, &handle->base, OBJECT_XRCD);
	resp->xrcd_handle = handle->base.handle;
	if (err)
		destroy_xrcd(&handle->base);
	return err;
}

int cmd_close_xrcd(struct command *cmd)
{
	const struct ib_uverbs_close_xrcd *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_XRCD, req->xrcd_handle);
}
