C_TESTS += tests/hw/core/guest_port
tests_hw_core_guest_port_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/transport/errors
tests_hw_transport_errors_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/hw/transport/flow_control
tests_hw_transport_flow_control_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/transport/lossy
tests_hw_transport_lossy_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/hw/transport/rc
tests_hw_transport_rc_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/hw/transport/transports
tests_hw_transport_transports_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/hw/transport/simulation
tests_hw_transport_simulation_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/transport/validation
tests_hw_transport_validation_LDADD = libsim.a $(TEST_LIBS)

FUZZERS += tests/hw/transport/fuzz_packets
tests_hw_transport_fuzz_packets_LDADD = libsim.a $(NIC_LIBS)

C_TESTS += tests/hw/fault/faults
tests_hw_fault_faults_LDADD = $(VERBS_TEST_LIBS) librnicemu.la

C_TESTS += tests/hw/fault/impairments
tests_hw_fault_impairments_LDADD = libsim.a $(TEST_LIBS)

FUZZERS += tests/hw/fault/fuzz_rules
tests_hw_fault_fuzz_rules_LDADD = libsim.a $(NIC_LIBS)

C_TESTS += tests/hw/commands
tests_hw_commands_SOURCES = tests/hw/commands.c tests/hw/driver.c tests/hw/driver.h
tests_hw_commands_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/mlx5/blueflame
tests_hw_mlx5_blueflame_SOURCES = tests/hw/mlx5/blueflame.c tests/hw/driver.c
tests_hw_mlx5_blueflame_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/engine/shortage
tests_hw_engine_shortage_SOURCES = tests/hw/engine/shortage.c tests/hw/driver.c
tests_hw_engine_shortage_LDADD = libsim.a $(TEST_LIBS)
tests_hw_engine_shortage_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=calloc,--wrap=malloc

C_TESTS += tests/hw/mem/keys
tests_hw_mem_keys_SOURCES = tests/hw/mem/keys.c tests/hw/driver.c
tests_hw_mem_keys_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/mlx5/kernel_umr
tests_hw_mlx5_kernel_umr_SOURCES = tests/hw/mlx5/kernel_umr.c tests/hw/driver.c
tests_hw_mlx5_kernel_umr_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/mlx5/cqe
tests_hw_mlx5_cqe_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/hw/mlx5/rings
tests_hw_mlx5_rings_SOURCES = tests/hw/mlx5/rings.c tests/hw/mlx5/raw.c tests/hw/mlx5/raw.h
tests_hw_mlx5_rings_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

C_TESTS += tests/hw/mlx5/umr
tests_hw_mlx5_umr_SOURCES = tests/hw/mlx5/umr.c tests/hw/mlx5/raw.c
tests_hw_mlx5_umr_LDADD = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

FUZZERS += tests/hw/mlx5/fuzz_wqe
tests_hw_mlx5_fuzz_wqe_SOURCES = tests/hw/mlx5/fuzz_wqe.c tests/hw/driver.c
tests_hw_mlx5_fuzz_wqe_LDADD = libsim.a $(NIC_LIBS)

C_TESTS += tests/hw/hns/engine
tests_hw_hns_engine_SOURCES = tests/hw/hns/engine.c tests/hw/hns/board.c tests/hw/hns/board.h
tests_hw_hns_engine_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/hns/queues
tests_hw_hns_queues_LDADD = $(VERBS_TEST_LIBS)

FUZZERS += tests/hw/hns/fuzz_wqe
tests_hw_hns_fuzz_wqe_SOURCES = tests/hw/hns/fuzz_wqe.c tests/hw/hns/board.c
tests_hw_hns_fuzz_wqe_LDADD = libsim.a $(NIC_LIBS)

C_TESTS += tests/hw/transport/shaper
tests_hw_transport_shaper_LDADD = $(TEST_LIBS)
