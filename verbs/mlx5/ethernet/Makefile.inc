libnic_a_SOURCES += \
	verbs/mlx5/ethernet/counters.c \
	verbs/mlx5/ethernet/ethernet.h \
	verbs/mlx5/ethernet/flow_specs.c \
	verbs/mlx5/ethernet/flows.c \
	verbs/mlx5/ethernet/queues.c \
	verbs/mlx5/ethernet/rate_limits.c \
	verbs/mlx5/ethernet/raw_qp.c \
	verbs/mlx5/ethernet/steering.c \
	verbs/mlx5/ethernet/steering.h \
	verbs/mlx5/ethernet/wq.c
