#pragma once

/* Asks the scheduler to run this thread soon after it wakes, even beside a spinning one. */
void thread_prefer_latency(void);
