FUZZERS += tests/verbs/abi/fuzz_uverbs
tests_verbs_abi_fuzz_uverbs_LDADD = libsim.a $(NIC_LIBS)

C_TESTS += tests/verbs/abi/methods
tests_verbs_abi_methods_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/objects/events
tests_verbs_objects_events_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/objects/limits
tests_verbs_objects_limits_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/objects/states
tests_verbs_objects_states_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/mem/keys
tests_verbs_mem_keys_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/mem/on_demand
tests_verbs_mem_on_demand_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/mem/regions
tests_verbs_mem_regions_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/mem/pgsz
tests_verbs_mem_pgsz_LDADD = $(TEST_LIBS)

# tests/e2e/rxe.sh runs it.
check_PROGRAMS += tests/verbs/mem/hugetlb
tests_verbs_mem_hugetlb_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/fastreg/fastreg
tests_verbs_fastreg_fastreg_LDADD = librnicemu.la $(VERBS_TEST_LIBS) $(MLX5_LIBS)
tests_verbs_fastreg_fastreg_LDFLAGS = -no-install

C_TESTS += tests/verbs/cm/mad
tests_verbs_cm_mad_LDADD = $(TEST_LIBS)

C_TESTS += tests/verbs/cm/protocol
tests_verbs_cm_protocol_SOURCES = tests/verbs/cm/protocol.c tests/verbs/cm/ids.c tests/verbs/cm/ids.h
tests_verbs_cm_protocol_LDADD = $(VERBS_TEST_LIBS) $(RDMACM_LIBS)

C_TESTS += tests/verbs/cm/rdma_cm
tests_verbs_cm_rdma_cm_SOURCES = tests/verbs/cm/rdma_cm.c tests/verbs/cm/ids.c
tests_verbs_cm_rdma_cm_LDADD = $(VERBS_TEST_LIBS) $(RDMACM_LIBS)

FUZZERS += tests/verbs/cm/fuzz_cm
tests_verbs_cm_fuzz_cm_LDADD = libsim.a $(NIC_LIBS)

SCRIPT_TESTS += tests/verbs/host/sysfs.sh

C_TESTS += tests/verbs/explain/hangs
tests_verbs_explain_hangs_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/host/hotplug
tests_verbs_host_hotplug_SOURCES = tests/verbs/host/hotplug.c tests/verbs/cm/ids.c
tests_verbs_host_hotplug_LDADD = librnicemu.la $(VERBS_TEST_LIBS) $(RDMACM_LIBS)
tests_verbs_host_hotplug_LDFLAGS = -no-install

C_TESTS += tests/verbs/netlink/netlink
tests_verbs_netlink_netlink_LDADD = $(VERBS_TEST_LIBS)
SCRIPT_TESTS += tests/verbs/netlink/rdma.sh

C_TESTS += tests/verbs/explain/refusals
tests_verbs_explain_refusals_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/explain/numbers
tests_verbs_explain_numbers_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/mlx5/limits
tests_verbs_mlx5_limits_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/mlx5/dc
tests_verbs_mlx5_dc_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/mlx5/devx
tests_verbs_mlx5_devx_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/mlx5/ethernet
tests_verbs_mlx5_ethernet_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/mlx5/sharing
tests_verbs_mlx5_sharing_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/hns/limits
tests_verbs_hns_limits_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/preload/libc
tests_verbs_preload_libc_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/preload/walks
tests_verbs_preload_walks_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/preload/host_program
tests_verbs_preload_host_program_LDADD = $(VERBS_TEST_LIBS)
check_PROGRAMS += tests/verbs/preload/clear_environment
tests_verbs_preload_clear_environment_LDADD = $(VERBS_LIBS)

C_TESTS += tests/verbs/preload/doorbells
tests_verbs_preload_doorbells_SOURCES = tests/verbs/preload/doorbells.c tests/hw/mlx5/raw.c
tests_verbs_preload_doorbells_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/verbs/preload/rings
tests_verbs_preload_rings_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/verbs/preload/loading
tests_verbs_preload_loading_SOURCES = tests/verbs/preload/loading.c \
	tests/verbs/preload/by_handle.c tests/verbs/preload/by_handle.h
tests_verbs_preload_loading_LDADD = libverbstest.a librig.a $(NIC_LIBS) $(CHECK_LIBS)

SCRIPT_TESTS += tests/verbs/preload/allocators.sh
