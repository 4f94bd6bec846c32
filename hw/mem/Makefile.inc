libnic_a_SOURCES += \
	hw/mem/dm.c \
	hw/mem/dm.h \
	hw/mem/dma.c hw/mem/dma.h \
	hw/mem/key_list.c hw/mem/key_list.h \
	hw/mem/key_op.c hw/mem/key_op.h \
	hw/mem/mkey.c hw/mem/mkey.h \
	hw/mem/mkey_commands.c \
	hw/mem/mkey_table.c \
	hw/mem/page_checks.c hw/mem/page_checks.h \
	hw/mem/sgl.c hw/mem/sgl.h \
	hw/mem/words.c hw/mem/words.h
