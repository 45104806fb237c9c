package snapshot

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// describeTarget lists what a target took from its URL and the environment.
func describeTarget(target Target) string {
	switch target := target.(type) {
	case *s3Target:
		o := target.client.Options()
		return fmt.Sprintf("%s|%s|%s|%s|%t", target.bucket, target.prefix, o.Region, aws.ToString(o.BaseEndpoint), o.UsePathStyle)
	case *hdfsTarget:
		return fmt.Sprintf("%s|%s|%s", target.options.User, target.options.Addresses, target.root)
	default:
		return filepath.Clean(target.(fileTarget).root)
	}
}

func TestURLs(t *testing.T) {
	nameservice := hadoopSettings(t, "dfs.nameservices=lake", "dfs.ha.namenodes.lake=a,b",
		"dfs.namenode.rpc-address.lake.a=a:1", "dfs.namenode.rpc-address.lake.b=b:2")
	for _, c := range []struct {
		url, want string
		env       []string
	}{
		{"file:///a/b", "/a/b", nil},
		{"FILE:///a/b//", "/a/b", nil},
		{"file:/a", "/a", nil},
		{"file:///a b/c%20d/é/e:f@g", "/a b/c d/é/e:f@g", nil},
		{"s3://b?region=r", "b||r||false", nil},
		{"S3://b/a b/c%20d/é//", "b|a b/c d/é|e||false", []string{"AWS_REGION=e"}},
		{"s3://b/p?endpoint=http://h:1", "b|p|us-east-1|http://h:1|true", nil},
		{"s3://b/p?endpoint=https://h&region=r", "b|p|r|https://h|true", []string{"AWS_REGION=e", "AWS_ENDPOINT_URL_S3=http://s3"}},
		{"s3://b/p", "b|p|us-east-1|http://all|true", []string{"AWS_ENDPOINT_URL=http://all"}},
		{"s3://b/p", "b|p|us-east-1|http://s3|true", []string{"AWS_ENDPOINT_URL=http://all", "AWS_ENDPOINT_URL_S3=http://s3"}},
		{"hdfs://u@a:1", "u|[a:1]|/", []string{"HADOOP_USER_NAME=e"}},
		{"hdfs://u@[::1]:1/d", "u|[[::1]:1]|/d", nil},
		{"HDFS://a:1,b:2/c%20d/é%40/", "e|[a:1 b:2]|/c d/é@", []string{"HADOOP_USER_NAME=e"}},
		{"hdfs://u@lake/d", "u|[a:1 b:2]|/d", []string{nameservice}},
	} {
		t.Run(c.url, func(t *testing.T) {
			onlyVariables(t, c.env...)
			if got := describeTarget(openTarget(t, c.url)); got != c.want {
				t.Errorf("got %s, not %s", got, c.want)
			}
		})
	}
}

func TestRefusedURLs(t *testing.T) {
	kerberos := hadoopSettings(t, "hadoop.security.authentication=kerberos")
	for _, c := range []struct {
		url, phrase string
		env         []string
	}{
		{"", urlForms, nil},
		{"/var/hunter2", urlForms, nil},
		{"gs://hunter2", urlForms, nil},
		{"s3:hunter2", "lacks slashes", nil},
		{"file://relative/path", "three slashes", nil},
		{"file://", "three slashes", nil},
		{"file:///hunter2%", "%25", nil},
		{"file:///a#hunter2", "%23", nil},
		{"file:///a?mode=hunter2", `"mode"`, nil},
		{"s3://id:hunter2@b/p", "password", nil},
		{"s3://id:/hunter2@b/p", "password", nil},
		{"hdfs://u:1/hunter2@a:1/d", "password", nil},
		{"hdfs://u:1?hunter2@a:1/d", "password", nil},
		{"s3://hunter2@b/p", "credentials", nil},
		{"s3://b/p?SecretAccessKey=hunter2", "credentials", nil},
		{"s3://b/p?endpoint=http://id:hunter2@h", "credentials", nil},
		{"s3://b/p", "credentials", []string{"AWS_ENDPOINT_URL=http://id:hunter2@h"}},
		{"s3://b/p?endpoint=h:1", "http://host:port", nil},
		{"s3://b/p?regoin=hunter2", `"regoin"`, nil},
		{"s3://b/p?region=a&region=b", "more than once", nil},
		{"s3://b/p?region=%hunter2", "cannot be parsed", nil},
		{"s3://b/p", "AWS_REGION", nil},
		{"s3://b/p?region=r", "absent", []string{"AWS_PROFILE=absent"}},
		{"s3:///p", "bucket", nil},
		{"s3://h:9000/b", "?endpoint=", nil},
		{"hdfs:///d", "a host and a port", nil},
		{"hdfs://a/d", "a host and a port", nil},
		{"hdfs://a,b:2/d", "a host and a port", nil},
		{"hdfs://a:1/d?user=hunter2", `"user"`, nil},
		{"hdfs://a:1/d", "kerberos", []string{kerberos}},
	} {
		t.Run(c.url, func(t *testing.T) {
			onlyVariables(t, c.env...)
			if _, err := Open(c.url); err == nil || !strings.Contains(err.Error(), c.phrase) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, which should say %s and hold no secret", err, c.phrase)
			}
		})
	}
}
