libnic_a_SOURCES += \
	verbs/fastreg/fast_mr.c \
	verbs/fastreg/fastreg.c verbs/fastreg/fastreg.h \
	verbs/fastreg/fastreg_abi.h \
	verbs/fastreg/fmr.c \
	verbs/fastreg/key_queue.c verbs/fastreg/key_queue.h \
	verbs/fastreg/page_list.c verbs/fastreg/page_list.h
