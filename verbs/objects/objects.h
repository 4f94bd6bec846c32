/* A verbs context and the objects made through it. */
#pragma once

#include "hw/queues.h"
#include "util/id_table.h"
#include "verbs/device.h"
#include "verbs/file.h"
#include "verbs/mem/record.h"
#include "verbs/mem/umem.h"
#include "verbs/preload/doorbell_page.h"

struct command;
struct event_file;
struct uqp;

/* In the order of destruction. */
enum object_type {
	OBJECT_FLOW,
	OBJECT_MATCHER,
	OBJECT_AH,
	OBJECT_MW,
	OBJECT_DEVX,
	OBJECT_QP,
	OBJECT_WQ_TABLE,
	OBJECT_WQ,
	OBJECT_COUNTERS,
	OBJECT_SRQ,
	OBJECT_MR,
	OBJECT_CQ,
	OBJECT_UMEM,
	OBJECT_XRCD,
	OBJECT_PD,
	OBJECT_DM,
	OBJECT_RATE_LIMIT,
	OBJECT_UAR,
	OBJECT_TYPES,
};

/* The driver describes the registers; the rest is verbs/doorbell.c's. */
struct context_doorbells {
	struct doorbell_register registers[DOORBELL_KINDS];
	uint32_t *page_uars; /* for each page, the UAR to which its doorbells are passed on */
	bool is_stock;	     /* the preload reports every doorbell */
	uint32_t consumed;   /* of the doorbell page's queue */
	/* The registers that the program writes by itself. */
	struct swept_register {
		enum doorbell_kind kind;
		uint32_t offset;
		bool was_written; /* since the last sweep */
	} * swept;
	size_t swept_count;
	owner_t opener;
	bool rang_unwrapped, unwrapped_is_reported;
};

#define NO_REGISTER UINT32_MAX

/* The driver chooses the offset; the rest is verbs/doorbell.c's. */
struct qp_doorbell {
	uint32_t offset; /* of its register, in the context's UAR; NO_REGISTER if it cannot send */
	bool is_raw;
	bool has_posted; /* since it was last seen to be idle */
	bool was_stuck;	 /* at the last check, which saw these */
	uint32_t checked_posted, checked_psn;
};

struct ucontext {
	struct file file;
	struct device *dev;
	uint32_t ibdev_index; /* of the device when it was opened: a removal ends it for good */
	int shortage;	      /* the errno with which the daemon had to refuse GET_CONTEXT, or 0 */
	bool allocated;	      /* by GET_CONTEXT; what follows is valid from then on */
	LIST_ENTRY(ucontext) link;
	struct id_table handles;	       /* as in Linux, objects of all types share them */
	struct id_table objects[OBJECT_TYPES]; /* the same by type, to go through */
	struct event_file *async;	       /* the first file of asynchronous events, or NULL */
	uint64_t async_files;		       /* made so far */
	int doorbell_fd;
	struct doorbell_page *doorbell_page;
	uint8_t *uar;	     /* driver.uar_pages pages, which the application writes at any time */
	uint32_t uar_number; /* the NIC's, for the pages that have none of their own */
	struct context_doorbells doorbells;
	void *record_pages; /* a tsearch() tree */
	void *driver_data;
};

struct uobject {
	struct ucontext *uctx;
	enum object_type type;
	bool opened;  /* it is a struct opened_qp */
	bool removed; /* it has lost its handle, and gets no more events */
	uint32_t handle;
	uint32_t place; /* among the objects of its type */
	owner_t owner;
	uint32_t users; /* other objects that need it: it cannot be destroyed before them */
	uint64_t user_handle;
	struct event_file *async;		   /* NULL if nobody hears of its events */
	uint32_t async_events, comp_events;	   /* reported */
	LIST_HEAD(, waiting_event) waiting_events; /* those of them that are in a backlog */
	/* Optional. The NIC may have users that `users` does not count. If this allows it, it goes.
	 */
	int (*release)(struct uobject *object, struct refusal *why);
	/* Lets go of what the object holds, and frees it. */
	void (*destroy)(struct uobject *object);
};

struct upd {
	struct uobject base;
	uint32_t pdn;
};

/* Contexts that open the same file share one. */
struct xrcd {
	LIST_ENTRY(xrcd) link; /* if it is shared */
	uint32_t xrcdn;
	uint32_t refs;
	bool shared;
	dev_t file_dev;
	ino_t file_inode;
};

struct uxrcd {
	struct uobject base;
	struct xrcd *xrcd;
};

/* What a queue has pinned. Each vendor uses as many of these as it needs. */
struct queue_memory {
	struct umem buffer, indexes;
	struct record record, send_record;
};

struct ucq {
	struct uobject base;
	uint32_t cqn;
	struct queue_memory memory;
	uint32_t depth, cqe_size;
	uint32_t arm_offset; /* of its register in the context's UAR, which the driver may change */
	struct event_file *channel;
	uint32_t cqe;	/* asked for; the driver changes it to what the caller is told */
	uint32_t flags; /* IB_UVERBS_CQ_FLAGS_* */
};

struct usrq {
	struct uobject base;
	uint32_t srqn;
	struct queue_memory memory;
	struct ucq *cq; /* of an XRC SRQ */
	struct upd *pd;
	struct uxrcd *xrcd;
	uint32_t max_wr, max_sge; /* asked for, and changed by the driver to what is granted */
	uint32_t posted;	  /* receives so far, where SRQs have a doorbell */
};

/* For a QP that is not one of the NIC's, but that the driver makes of other objects. */
struct uqp_ops {
	int (*modify)(struct command *cmd, struct uqp *qp, enum ibv_qp_state to, unsigned int mask);
	enum ibv_qp_state (*state)(const struct uqp *qp);
	void (*destroy)(struct uqp *qp);
};

struct uqp {
	struct uobject base;
	uint32_t qpn;
	bool hides_qpn;		   /* the caller is not told it yet */
	const struct uqp_ops *ops; /* NULL for one of the NIC's */
	enum ibv_qp_type type;
	struct queue_memory memory;
	void *driver_data; /* free() releases it */
	struct ucq *send_cq, *recv_cq;
	struct usrq *srq;
	struct upd *pd; /* NULL for XRC_RECV */
	struct uxrcd *xrcd;
	struct uobject *wq_table;	/* then it has no queues of its own */
	LIST_HEAD(, opened_qp) openers; /* other handles to an XRC_RECV QP */
	struct ibv_qp_cap cap; /* asked for; the driver changes it to what the caller is told */
	struct qp_doorbell doorbell;
	bool sq_sig_all;
	bool modified;
	uint32_t create_flags;	 /* IB_UVERBS_QP_CREATE_* */
	struct ibv_qp_attr attr; /* as last set; the NIC has the state */
	uint8_t responder_depth; /* the last max_dest_rd_atomic, which outlasts a reset */
	LIST_HEAD(, attachment) attachments;
};

/* From ibv_open_qp(). */
struct opened_qp {
	struct uobject base;
	struct uqp *qp;
	struct uxrcd *xrcd;
	LIST_ENTRY(opened_qp) link;
};

/* Takes the handle back from an object whose creation has failed after uobject_add(). */
void uobject_remove(struct uobject *object);
/* Gives a new object its handle. The caller has set `destroy`. An -ENOMEM is explained. */
int uobject_add(struct command *cmd, struct uobject *object, enum object_type type);
/* The same for an object that is complete, and so is destroyed if this fails. */
int uobject_adopt(struct command *cmd, struct uobject *object, enum object_type type);
/* NULL if the handle names no object of that type, which is any for OBJECT_TYPES. */
void *uobject_get(const struct ucontext *uctx, enum object_type type, uint32_t handle);
/* The same, with a refusal: ENOENT if the handle names nothing, and EINVAL for another type. */
void *uobject_find(struct command *cmd, enum object_type type, uint32_t handle);
/* Finds and destroys it, or refuses with -EBUSY while it has users. */
int uobject_destroy(struct command *cmd, enum object_type type, uint32_t handle);

/* The same, giving the numbers of events that the application has read. Either may be NULL. */
int uobject_destroy_counting(struct command *cmd, enum object_type type, uint32_t handle,
			     uint32_t *async_events, uint32_t *comp_events);
/* Destroys the objects of one owner, or of all for 0, that nothing else needs. Shares the lock. */
void uobjects_destroy(struct ucontext *uctx, owner_t owner);
/* Destroys them all, with their unread events, while the application still has the files. */
void uobjects_disassociate(struct ucontext *uctx);
/* These follow an opened QP to the real one. The first passes NULL through. */
struct uqp *uqp_of_object(struct uobject *object);
struct uqp *uqp_find(struct command *cmd, uint32_t handle);
/* What the NIC says of it. */
struct qp_status uqp_status(const struct uqp *qp);
/* "RC", "raw packet". */
const char *verbs_qp_type_name(enum ibv_qp_type type);

/* Forgets the groups of a QP that is going. */
void uqp_drop_attachments(struct uqp *qp);

/* The NIC has let go of the queue. */
void queue_memory_release(struct queue_memory *memory);
