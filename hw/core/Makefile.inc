libnic_a_SOURCES += \
	hw/core/counters.c \
	hw/core/cq.c hw/core/cq.h \
	hw/core/group.c \
	hw/core/model.c \
	hw/core/nic.c \
	hw/core/port.c hw/core/port.h \
	hw/core/qp.c hw/core/qp.h \
	hw/core/srq.c hw/core/srq.h \
	hw/core/trace.c hw/core/trace.h \
	hw/core/work.c hw/core/work.h
