// Package snapshot keeps checkpoints of stores outside their instance, so that a
// task whose disk is lost need not replay its whole changelog.
package snapshot
