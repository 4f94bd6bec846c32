TEST_CARD = tests/hw/mlx5/fw/card.c tests/hw/mlx5/fw/card.h

C_TESTS += tests/hw/mlx5/fw/commands
tests_hw_mlx5_fw_commands_SOURCES = tests/hw/mlx5/fw/commands.c $(TEST_CARD)
tests_hw_mlx5_fw_commands_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/mlx5/fw/ethernet
tests_hw_mlx5_fw_ethernet_SOURCES = tests/hw/mlx5/fw/ethernet.c $(TEST_CARD)
tests_hw_mlx5_fw_ethernet_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/hw/mlx5/fw/strict
tests_hw_mlx5_fw_strict_SOURCES = tests/hw/mlx5/fw/strict.c $(TEST_CARD)
tests_hw_mlx5_fw_strict_LDADD = libsim.a $(TEST_LIBS)

FUZZERS += tests/hw/mlx5/fw/fuzz_function
tests_hw_mlx5_fw_fuzz_function_SOURCES = tests/hw/mlx5/fw/fuzz_function.c $(TEST_CARD)
tests_hw_mlx5_fw_fuzz_function_LDADD = libsim.a $(NIC_LIBS)

# Finding the header in the kernel's archive takes too long for `make check`.
EXTRA_DIST += tests/hw/mlx5/fw/layouts.sh
.PHONY: check-layouts
check-layouts:
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/hw/mlx5/fw/layouts.sh
