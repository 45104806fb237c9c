package rig

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// S3 is one test's own S3 server, which is SeaweedFS.
type S3 struct {
	// URL names a prefix in an empty bucket, and the server.
	URL string
	// Env has the variables that a client needs, each as NAME=value.
	Env []string
}

// StartS3 starts a server on 127.0.0.1, which is killed when the test ends.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	const bucket, region, key = "weir", "us-east-1", "weir"
	weed := inRepository(t, ".deps/seaweedfs/bin/weed")
	if _, err := os.Stat(weed); err != nil {
		t.Fatalf("no SeaweedFS; run scripts/seaweedfs.sh: %v", err)
	}
	dir, secret := t.TempDir(), rand.Text()
	Check(t, os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil,
		`{"identities": [{"name": "weir", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, key, secret), 0o600))
	ports := FreePorts(t, 8)
	cmd := exec.Command(weed, "server", "-dir=.", "-ip="+loopback, "-ip.bind="+loopback,
		"-master.port="+ports[0], "-master.port.grpc="+ports[1], "-master.peers=none", "-master.telemetry=false",
		"-volume.port="+ports[2], "-volume.port.grpc="+ports[3], "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer", "-filer.port="+ports[4], "-filer.port.grpc="+ports[5], "-filer.localSocket=filer.sock",
		"-s3", "-s3.port="+ports[6], "-s3.port.grpc="+ports[7], "-s3.localSocket=s3.sock", "-s3.port.iceberg=0", "-s3.config=s3.json")
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	server := start(t, cmd)

	endpoint := "http://" + net.JoinHostPort(loopback, ports[6])
	client := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: region, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(key, secret, ""),
	})
	// It answers before it has anywhere to keep data.
	server.Await("SeaweedFS to take an object", func() bool {
		_, _ = client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucket)}) // an earlier try may have made it
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(bucket), Key: new("probe"), Body: strings.NewReader("probe")})
		return err == nil
	})
	_, err := client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: new(bucket), Key: new("probe")})
	Check(t, err)
	return &S3{
		URL: "s3://" + bucket + "/snapshots?endpoint=" + endpoint,
		Env: []string{
			"AWS_ACCESS_KEY_ID=" + key, "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_REGION=" + region,
			"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		},
	}
}
