package processor

import "syscall"

// yieldCore lets a thread that waits for this core have it. Linux may otherwise leave one that
// has just woken, to answer a query, waiting until the next tick of its clock.
func yieldCore() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
