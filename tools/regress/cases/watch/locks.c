/* The libraries' locks: each thread must release what it takes, and nothing else. */
#include "tools/regress/cases/watch/watch.h"

#include <pthread.h>
#include <sched.h>

#include "tools/regress/rig.h"

#define CALLER __builtin_return_address(0)
#define MAX_HELD 16

atomic_uint lock_waits;

static __thread struct held_lock {
	const volatile void *lock;
	const void *caller;
} held[MAX_HELD];
static __thread unsigned int held_count;

static struct held_lock *find_held(const volatile void *lock)
{
	for (unsigned int i = 0; i < held_count; i++)
		if (held[i].lock == lock)
			return &held[i];
	return NULL;
}

static void taking(const volatile void *lock, const void *caller)
{
	const struct held_lock *again = find_held(lock);

	if (again || held_count == MAX_HELD)
		rig_fail("the lock taken at %s was never released",
			 watch_place((again ?: held)->caller));
	held[held_count++] = (struct held_lock){ lock, caller };
}

static void releasing(const volatile void *lock, const void *caller)
{
	struct held_lock *entry = find_held(lock);

	if (!entry)
		rig_fail("a lock that is not held is released at %s", watch_place(caller));
	*entry = held[--held_count];
}

/* It yields, since the holder may be waiting for this processor. */
static int hook_spin_lock(pthread_spinlock_t *lock)
{
	taking(lock, CALLER);
	while (pthread_spin_trylock(lock)) {
		lock_waits++;
		sched_yield();
	}
	return 0;
}

static int hook_spin_unlock(pthread_spinlock_t *lock)
{
	releasing(lock, CALLER);
	return pthread_spin_unlock(lock);
}

static int hook_mutex_lock(pthread_mutex_t *lock)
{
	taking(lock, CALLER);
	if (!pthread_mutex_trylock(lock))
		return 0;
	lock_waits++;
	return pthread_mutex_lock(lock);
}

static int hook_mutex_unlock(pthread_mutex_t *lock)
{
	releasing(lock, CALLER);
	return pthread_mutex_unlock(lock);
}

const struct hook lock_hooks[] = {
	{ "pthread_spin_lock", hook_spin_lock },
	{ "pthread_spin_unlock", hook_spin_unlock },
	{ "pthread_mutex_lock", hook_mutex_lock },
	{ "pthread_mutex_unlock", hook_mutex_unlock },
	{},
};

void locks_expect_released(void)
{
	if (held_count)
		rig_fail("the lock taken at %s was never released", watch_place(held->caller));
}
