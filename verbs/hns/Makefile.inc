libnic_a_SOURCES += \
	verbs/hns/abi.h \
	verbs/hns/cq.c \
	verbs/hns/driver.c \
	verbs/hns/hns.h \
	verbs/hns/key.c \
	verbs/hns/qp.c \
	verbs/hns/releases.c verbs/hns/releases.h \
	verbs/hns/srq.c
