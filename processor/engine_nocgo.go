//go:build !cgo

package processor

const haveRocksDB = false

func rocksDBEngine(int64) engine { panic("the settings allow RocksDB only with cgo") }
