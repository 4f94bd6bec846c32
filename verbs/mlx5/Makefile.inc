libnic_a_SOURCES += \
	verbs/mlx5/context.c \
	verbs/mlx5/cq.c \
	verbs/mlx5/dm.c \
	verbs/mlx5/driver.c \
	verbs/mlx5/firmware.c \
	verbs/mlx5/firmware.h \
	verbs/mlx5/limits.c \
	verbs/mlx5/methods.c \
	verbs/mlx5/mlx5.h \
	verbs/mlx5/qp.c \
	verbs/mlx5/srq.c \
	verbs/mlx5/uar.c \
	verbs/mlx5/umr.c
