package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
)

var httpAddress = regexp.MustCompile(`http=(127\.0\.0\.1:\d+)`)

// metric reads a series from a process that has started its work. The series is named with its
// labels, and without the product's prefix.
func (p *process) metric(ctx context.Context, series string) (float64, error) {
	log, err := os.ReadFile(p.log)
	if err != nil {
		return 0, err
	}
	address := httpAddress.FindSubmatch(log)
	if address == nil {
		return 0, fmt.Errorf("read the metric %s: the contender has logged no HTTP address", series)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(address[1])+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	value := regexp.MustCompile(`(?m)^[a-z]+_` + regexp.QuoteMeta(series) + ` (\S+)$`).FindSubmatch(body)
	if value == nil {
		return 0, fmt.Errorf("the contender has no metric %s", series)
	}
	return strconv.ParseFloat(string(value[1]), 64)
}
