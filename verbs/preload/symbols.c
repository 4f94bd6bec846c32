#include "verbs/preload/preload.h"

#include <errno.h>
#include <string.h>

/* RTLD_NEXT misses a library that a plugin loaded privately, and may give a function's old form. */
static const struct {
	const char *prefix, *library, *version;
} rdma_symbols[] = {
	{ "ibv_qp_to_qp_ex", "libibverbs.so.1", "" },
	{ "ibv_reg_mr_iova", "libibverbs.so.1", "" },
	{ "ibv_reg_dmabuf_mr", "libibverbs.so.1", "" },
	{ "ibv_import_", "libibverbs.so.1", "" },
	{ "ibv_", "libibverbs.so.1", "IBVERBS_1.1" },
	{ "mlx5dv_init_obj", "libmlx5.so.1", "MLX5_1.2" },
	{ "mlx5dv_", "libmlx5.so.1", "" },
	{ "hnsdv_", "libhns.so.1", "" },
};

static void *look_up(void *handle, const char *name, const char *version)
{
	return *version ? dlvsym(handle, name, version) : dlsym(handle, name);
}

void *next_symbol(const char *name)
{
	const char *library = NULL, *version = "";
	int saved_errno = errno;
	void *symbol, *handle;

	for (size_t i = 0; !library && i < sizeof(rdma_symbols) / sizeof(rdma_symbols[0]); i++) {
		if (!strncmp(name, rdma_symbols[i].prefix, strlen(rdma_symbols[i].prefix))) {
			library = rdma_symbols[i].library;
			version = rdma_symbols[i].version;
		}
	}
	symbol = look_up(RTLD_NEXT, name, version);
	if (!symbol && library && (handle = dlopen(library, RTLD_LAZY)))
		symbol = look_up(handle, name, version);
	errno = saved_errno;
	return symbol;
}
