//go:build !linux

package processor

func yieldCore() {}
