libnic_a_SOURCES += \
	util/base.c util/base.h \
	util/fair_queue.c util/fair_queue.h \
	util/field.c util/field.h \
	util/id_table.c util/id_table.h \
	util/log.c util/log.h \
	util/message.h \
	util/parse.c util/parse.h \
	util/prefetch.h \
	util/refusal.c util/refusal.h \
	util/shared_copy.c \
	util/shared_copy.h \
	util/shm.c util/shm.h \
	util/shortage.c util/shortage.h \
	util/stream.h \
	util/text.c util/text.h \
	util/thread.c util/thread.h \
	util/timer.c util/timer.h \
	util/writer.c util/writer.h
