libnic_a_SOURCES += \
	hw/mlx5/fw/devx/contexts.c \
	hw/mlx5/fw/devx/device_memory.c \
	hw/mlx5/fw/devx/general_objects.c \
	hw/mlx5/fw/devx/layouts.def \
	hw/mlx5/fw/devx/scheduling.c \
	hw/mlx5/fw/devx/scheduling.h
