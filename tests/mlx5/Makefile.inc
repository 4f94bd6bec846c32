MLX5_TESTS = tests/mlx5/cqe tests/mlx5/limits tests/mlx5/rings tests/mlx5/umr
check_PROGRAMS += $(MLX5_TESTS)
TESTS += $(MLX5_TESTS)
MLX5_TEST_LIBS = $(VERBS_TEST_LIBS) $(MLX5_LIBS)

tests_mlx5_cqe_SOURCES = tests/mlx5/cqe.c
tests_mlx5_cqe_LDADD = $(MLX5_TEST_LIBS)
tests_mlx5_limits_SOURCES = tests/mlx5/limits.c
tests_mlx5_limits_LDADD = $(MLX5_TEST_LIBS)
tests_mlx5_rings_SOURCES = tests/mlx5/rings.c tests/mlx5/raw.c tests/mlx5/raw.h
tests_mlx5_rings_LDADD = $(MLX5_TEST_LIBS)
tests_mlx5_umr_SOURCES = tests/mlx5/umr.c tests/mlx5/raw.c
tests_mlx5_umr_LDADD = $(MLX5_TEST_LIBS)
