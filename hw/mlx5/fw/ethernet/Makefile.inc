libnic_a_SOURCES += \
	hw/mlx5/fw/ethernet/compression.c \
	hw/mlx5/fw/ethernet/ethernet.h \
	hw/mlx5/fw/ethernet/flow_counters.c \
	hw/mlx5/fw/ethernet/flow_tables.c \
	hw/mlx5/fw/ethernet/interfaces.c \
	hw/mlx5/fw/ethernet/receive.c \
	hw/mlx5/fw/ethernet/rings.c \
	hw/mlx5/fw/ethernet/rss.c \
	hw/mlx5/fw/ethernet/send.c \
	hw/mlx5/fw/ethernet/steering.c \
	hw/mlx5/fw/ethernet/work_queues.c
