libnic_a_SOURCES += \
	verbs/mlx5/devx/commands.c \
	verbs/mlx5/devx/devx.h \
	verbs/mlx5/devx/events.c \
	verbs/mlx5/devx/kinds.c \
	verbs/mlx5/devx/umem.c
