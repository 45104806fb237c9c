package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const urlForms = "file:///dir, s3://bucket/prefix or hdfs://namenode:port/dir"

var (
	urlScheme = regexp.MustCompile(`^(?i)(file|s3|hdfs):`)
	// A password with a slash or a question mark in it would be parsed as a port and
	// a path, and be shown in errors, so it is looked for before parsing.
	urlPassword     = regexp.MustCompile(`^[^/]*//[^/?#]*:[^?]*@|^[^/]*//[^/?#]*:[^=]*@`)
	secretParameter = regexp.MustCompile(`(?i)key|secret|token|passw|credential|signature`)
)

// Open returns the target that a URL names, which is one of
//
//	file:///dir
//	s3://bucket/prefix?endpoint=http://host:port&region=name
//	hdfs://user@namenode:port,namenode2:port/dir
//
// It neither contacts the target nor creates anything, so that one which is down does
// not keep a service from starting. Its errors never quote the URL, in case that
// holds a secret.
func Open(url string) (Target, error) {
	u, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	switch u.Scheme {
	case "file":
		return openFile(u)
	case "s3":
		return openS3(u)
	default:
		return openHDFS(u)
	}
}

func parseURL(text string) (*url.URL, error) {
	if !urlScheme.MatchString(text) {
		return nil, errors.New("the URL must have the form " + urlForms)
	}
	if urlPassword.MatchString(text) {
		return nil, errors.New("the URL must not hold a password: give credentials in the environment, and write an @ in a path as %40")
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") {
		return nil, errors.New("the URL cannot be parsed: use the form " + urlForms + ", and write % as %25 and # as %23")
	}
	if u.Opaque != "" {
		return nil, errors.New("the URL lacks slashes after its scheme: use the form " + urlForms)
	}
	return u, nil
}

// parameters returns a URL's query, in which each known name may occur once.
func parameters(u *url.URL, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("the URL's query cannot be parsed: write it as ?name=value&name=value")
	}
	names := slices.Sorted(maps.Keys(query))
	if slices.ContainsFunc(names, secretParameter.MatchString) {
		return nil, errors.New("the URL must not hold credentials: give them in the environment")
	}
	for _, name := range names {
		switch {
		case len(known) == 0:
			return nil, fmt.Errorf("the URL has the unknown parameter %q: %s URLs take none, and a ? in a path is written %%3F", name, u.Scheme)
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("the URL has the unknown parameter %q: %s URLs take %s", name, u.Scheme, strings.Join(known, " and "))
		case len(query[name]) > 1:
			return nil, fmt.Errorf("the URL has the parameter %q more than once: keep one", name)
		}
	}
	return query, nil
}
