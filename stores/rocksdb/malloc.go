package rocksdb

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>

// Go calls RocksDB from many threads. With an arena for each, what the block cache
// frees in one is of no use to the next, and the process grows past its budget.
// This has to run before those threads start.
__attribute__((constructor)) static void limit_arenas(void) {
	if (getenv("MALLOC_ARENA_MAX") == NULL) mallopt(M_ARENA_MAX, 2);
}
#endif
*/
import "C"
