libnic_a_SOURCES += \
	hw/hns/cqe.c \
	hw/hns/decode.c \
	hw/hns/engine.c \
	hw/hns/format.h \
	hw/hns/models.c \
	hw/hns/print.c \
	hw/hns/queues.c hw/hns/queues.h \
	hw/hns/recv.c \
	hw/hns/rings.h \
	hw/hns/send.c \
	hw/hns/strict.c \
	hw/hns/wqe.h
