package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

var httpAddress = regexp.MustCompile(`http=(127\.0\.0\.1:\d+)`)

// url is that of a process that has started its work.
func (p *process) url() (string, error) {
	log, err := os.ReadFile(p.log)
	address := httpAddress.FindSubmatch(log)
	if address == nil {
		return "", cmp.Or(err, errors.New("the contender has logged no HTTP address"))
	}
	return "http://" + string(address[1]), nil
}

// metric reads a series, which is named with its labels and without the product's prefix.
func (p *process) metric(ctx context.Context, series string) (float64, error) {
	url, err := p.url()
	if err != nil {
		return 0, err
	}
	body, err := get(ctx, url+"/metrics")
	if err != nil {
		return 0, err
	}
	value := regexp.MustCompile(`(?m)^[a-z]+_` + regexp.QuoteMeta(series) + ` (\S+)$`).FindSubmatch(body)
	if value == nil {
		return 0, fmt.Errorf("the contender has no metric %s", series)
	}
	return strconv.ParseFloat(string(value[1]), 64)
}
