#include "tests/verbs/preload/by_handle.h"

#include <check.h>
#include <dlfcn.h>
#include <stdint.h>

static void *library;
static bool versioned;

void *load_verbs(const struct loading *loading)
{
	ck_assert_ptr_null(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD));
	library = dlopen(loading->library, loading->mode);
	ck_assert_msg(library, "%s", dlerror());
	versioned = loading->versioned;
	return library;
}

static void *find(const char *name)
{
	void *function = versioned ? dlvsym(library, name, "IBVERBS_1.1") : NULL;

	function = function ?: dlsym(library, name);
	ck_assert_msg(function, "%s", dlerror());
	return function;
}

/* Every verb here takes at most six words and returns at most one, so one form serves all. */
typedef uintptr_t verb_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

#define FORWARD(name)                                                                   \
	__attribute__((visibility("hidden"))) verb_t name;                              \
	uintptr_t name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, \
		       uintptr_t f)                                                     \
	{                                                                               \
		return ((verb_t *)find(#name))(a, b, c, d, e, f);                       \
	}

FORWARD(_ibv_query_gid_ex) /* NOLINT: the name is the library's */
FORWARD(ibv_ack_async_event)
FORWARD(ibv_ack_cq_events)
FORWARD(ibv_alloc_pd)
FORWARD(ibv_close_device)
FORWARD(ibv_create_ah)
FORWARD(ibv_create_comp_channel)
FORWARD(ibv_create_cq)
FORWARD(ibv_create_qp)
FORWARD(ibv_create_srq)
FORWARD(ibv_dealloc_pd)
FORWARD(ibv_dereg_mr)
FORWARD(ibv_destroy_ah)
FORWARD(ibv_destroy_cq)
FORWARD(ibv_destroy_qp)
FORWARD(ibv_destroy_srq)
FORWARD(ibv_event_type_str)
FORWARD(ibv_get_async_event)
FORWARD(ibv_get_cq_event)
FORWARD(ibv_get_device_list)
FORWARD(ibv_get_device_name)
FORWARD(ibv_modify_qp)
FORWARD(ibv_open_device)
FORWARD(ibv_qp_to_qp_ex)
FORWARD(ibv_query_device)
FORWARD(ibv_query_gid)
FORWARD(ibv_query_port)
FORWARD(ibv_query_qp)
FORWARD(ibv_reg_mr)
FORWARD(ibv_reg_mr_iova2)
FORWARD(ibv_wc_status_str)
