package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/rawjson"
)

// This file holds Avro's numbers, times and decimals as JSON.
//
// In a pipeline a number that stands for a time is always milliseconds. So finer timestamps are
// strings, with every digit written, so that they sort.

const secondsPerDay = 24 * 60 * 60

func (t *avroType) appendTime(dst []byte, n int64) ([]byte, error) {
	at, layout := time.Unix(n*secondsPerDay, 0), time.DateOnly
	switch t.fraction() {
	case 6:
		at, layout = time.UnixMicro(n), "2006-01-02T15:04:05.000000Z"
	case 9:
		at, layout = time.Unix(0, n), "2006-01-02T15:04:05.000000000Z"
	}
	if at = at.UTC(); at.Year() < 0 || at.Year() > 9999 {
		return dst, fmt.Errorf("its %s is not in the years 0 to 9999", t.logical)
	}
	return append(at.AppendFormat(append(dst, '"'), layout), '"'), nil
}

// parseInteger returns a value in the units of an int or a long.
func (t *avroType) parseInteger(value string) (int64, error) {
	if value[0] != '"' && t.fraction() <= 3 {
		if n, err := strconv.ParseInt(value, 10, t.bits()); err == nil {
			return n, nil
		}
	}
	var n *big.Int
	switch {
	case value[0] != '"':
		var err error
		if n, err = t.scaled(value, max(0, t.fraction()-3)); err != nil {
			return 0, err
		}
	case t.logical == "date":
		day, err := time.Parse(time.DateOnly, rawjson.Unquote(value))
		if err != nil {
			return 0, errors.New("it is not a date such as 2027-01-02")
		}
		return day.Unix() / secondsPerDay, nil
	default:
		at, err := time.Parse(time.RFC3339, rawjson.Unquote(value))
		if err != nil {
			return 0, errors.New("it is not a time such as 2027-01-02T15:04:05Z")
		}
		var rest big.Int
		n = big.NewInt(at.Unix())
		n.Mul(n, big.NewInt(1e9)).Add(n, big.NewInt(int64(at.Nanosecond())))
		if n.QuoRem(n, powerOfTen(9-t.fraction()), &rest); rest.Sign() != 0 {
			return 0, tooFine(t)
		}
	}
	if !n.IsInt64() || t.kind == avroInt && n.Int64() != int64(int32(n.Int64())) {
		return 0, outOfRange(t)
	}
	return n.Int64(), nil
}

func tooFine(t *avroType) error {
	return fmt.Errorf("it has more digits after the point than %s keeps: round it", t)
}

// scaled returns a number with its point moved right, if that makes it whole.
func (t *avroType) scaled(number string, places int) (*big.Int, error) {
	if number == "" || !rawjson.IsNumber(number) || !json.Valid([]byte(number)) {
		return nil, errors.New("it is not a number")
	}
	if err := checkNumber(number); err != nil {
		return nil, err
	}
	exact, ok := new(big.Rat).SetString(number)
	if !ok {
		return nil, outOfRange(t)
	}
	if !exact.Mul(exact, new(big.Rat).SetInt(powerOfTen(places))).IsInt() {
		return nil, tooFine(t)
	}
	return exact.Num(), nil
}

// appendDecimal takes two's complement, with the high byte first.
func (t *avroType) appendDecimal(dst, b []byte) ([]byte, error) {
	if len(b) > maxDigits {
		return dst, outOfRange(t)
	}
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))), n)
		dst = append(dst, '-')
	}
	digits := n.String()
	if t.scale == 0 {
		return append(dst, digits...), nil
	}
	digits = strings.Repeat("0", max(0, t.scale+1-len(digits))) + digits
	point := len(digits) - t.scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), nil
}

func (t *avroType) parseDecimal(number string) ([]byte, error) {
	n, err := t.scaled(number, t.scale)
	if err != nil {
		return nil, err
	}
	if n.CmpAbs(t.limit) >= 0 {
		return nil, outOfRange(t)
	}
	// A negative number is the complement of one that is not.
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	b := n.FillBytes(make([]byte, max(n.BitLen()/8+1, t.size)))
	for i := 0; negative && i < len(b); i++ {
		b[i] = ^b[i]
	}
	return b, nil
}
