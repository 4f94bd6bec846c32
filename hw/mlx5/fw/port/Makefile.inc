libnic_a_SOURCES += \
	hw/mlx5/fw/port/counters.c \
	hw/mlx5/fw/port/registers.c \
	hw/mlx5/fw/port/vport.c
