# Set ROCKSDB_DIR to use an installed RocksDB instead of the one fetched into .deps.
rocksdb := $(abspath $(or $(ROCKSDB_DIR),.deps/rocksdb))
export CGO_CFLAGS := -O2 -I$(rocksdb)/include
export CGO_LDFLAGS := -L$(rocksdb)/lib -Wl,-rpath,$(rocksdb)/lib

.PHONY: build rocksdb env kafka-up kafka-down

build: rocksdb
	go build -o bin/processor ./cmd/processor

rocksdb:
	@scripts/rocksdb.sh

# For plain go commands, here or in a job's own module: eval "$(make -s env)"
env: rocksdb
	@echo "export CGO_CFLAGS='$(CGO_CFLAGS)' CGO_LDFLAGS='$(CGO_LDFLAGS)'"

kafka-up:
	@scripts/kafka.sh up

kafka-down:
	@scripts/kafka.sh down
