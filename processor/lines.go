package processor

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 64 << 20

// open returns the file that an operand names. "-" is standard input.
func (call *invocation) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(call.in), nil
	}
	return os.Open(path)
}

// eachLine lends visit each line that is not blank, with no space around it, and its number.
func eachLine(ctx context.Context, r io.Reader, visit func(number int, line []byte) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	// ScanLines alone would search a long line from its start after each read.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	number := 1
	for ; lines.Scan(); number++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := visit(number, line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over %d MiB", number, maxLineBytes>>20)
	}
	return lines.Err()
}
