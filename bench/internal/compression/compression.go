// Package compression maps the benchmark's names for producer compression to franz-go's codecs.
package compression

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Codec returns the codec that Kafka's compression.type calls name.
func Codec(name string) (kgo.CompressionCodec, error) {
	switch name {
	case "none":
		return kgo.NoCompression(), nil
	case "lz4":
		return kgo.Lz4Compression(), nil
	case "snappy":
		return kgo.SnappyCompression(), nil
	case "zstd":
		return kgo.ZstdCompression(), nil
	}
	return kgo.CompressionCodec{}, fmt.Errorf("unknown compression %q: use none, lz4, snappy or zstd", name)
}
