# Set ROCKSDB_DIR to use an installed RocksDB instead of the one fetched into .deps.
rocksdb := $(abspath $(or $(ROCKSDB_DIR),.deps/rocksdb))
export CGO_CFLAGS := -O2 -I$(rocksdb)/include
export CGO_LDFLAGS := -L$(rocksdb)/lib -Wl,-rpath,$(rocksdb)/lib
# The tag links RocksDB alone, and leaves its compression libraries to it.
export GOFLAGS := $(strip $(filter-out -tags=grocksdb_clean_link,$(shell go env GOFLAGS)) -tags=grocksdb_clean_link)

# Tests and benchmarks use the broker in WEIR_TEST_BROKERS, or else start their own.
broker := $(if $(WEIR_TEST_BROKERS),,kafka-up)

.PHONY: build dist demo test deploy-test compose-test conformance chaos lint bench rocksdb seaweedfs deploy-tools env topics kafka-up kafka-down

build: rocksdb
	go build -o bin/processor ./cmd/processor

# For a job of your own: make dist JOB=/path/to/its/main/package
JOB = cmd/processor
DIST = dist
dist: rocksdb
	@scripts/dist.sh '$(JOB)' '$(DIST)'

demo: build
	@go run ./examples/demo bin/processor

# Many tests wait for the broker, so more run at once than there may be cores. Two packages gain nothing from
# the race detector: conformance drives each job from one goroutine, and faults builds its services with it.
# `make lint` runs go vet.
test: rocksdb seaweedfs deploy-tools $(broker)
	go test -vet=off -count=1 -parallel=4 -timeout=14m -race $$(go list ./... | grep -Ev '/internal/(conformance|faults)$$')
	go test -vet=off -count=1 -parallel=4 -timeout=14m -p=1 ./internal/conformance ./internal/faults

deploy-test: rocksdb $(broker)
	@scripts/deploy-tools.sh all
	go test -tags=grocksdb_clean_link,deploy -count=1 -parallel=4 -timeout=20m ./internal/deploy $(ARGS)

# It leaves the containers running.
COMPOSE = docker compose
compose-test:
	$(COMPOSE) up --build --detach --wait
	$(MAKE) test WEIR_TEST_BROKERS=127.0.0.1:19092

CASES ?= internal/conformance/testdata
conformance: rocksdb
	cd internal/conformance && WEIR_CASES='$(abspath $(CASES))' go test -count=1 -parallel=4 -run=TestTraces

# For example: make chaos ARGS='-faults 60 -seed 7'
chaos: rocksdb $(broker)
	go test -tags=grocksdb_clean_link,chaos -count=1 -run=HDFS ./stores/snapshot ./internal/faults
	cd internal/chaos && go test -count=1 -timeout=2h -args -seed 0 -faults 500 -outage 3m $(ARGS)

lint: rocksdb
	@scripts/lint.sh

# For example: make bench ARGS='-workloads totals-10k -runs 1'
bench: build $(broker)
	@scripts/bench.sh $(ARGS)

rocksdb:
	@scripts/rocksdb.sh

seaweedfs:
	@scripts/seaweedfs.sh

deploy-tools:
	@scripts/deploy-tools.sh

# For plain go commands, here or in a job's own module: eval "$(make -s env)"
env: rocksdb
	@echo "export CGO_CFLAGS='$(CGO_CFLAGS)' CGO_LDFLAGS='$(CGO_LDFLAGS)' GOFLAGS='$(GOFLAGS)'"

# For trying a job: make topics TOPICS='prices highs'
topics: kafka-up
	@go run ./internal/rig/topics $(TOPICS)

kafka-up:
	@scripts/kafka.sh up

kafka-down:
	@scripts/kafka.sh down
