package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// onlyVariables hides the developer's own AWS and Hadoop settings, and then sets each NAME=value.
func onlyVariables(t *testing.T, env ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "HADOOP_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range append([]string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, hadoopSettings(t),
	}, env...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestS3Target(t *testing.T) {
	server := rig.StartS3(t)
	onlyVariables(t, server.Env...)
	bare, address, _ := strings.Cut(server.URL, "?endpoint=http://")
	urlOf := func(address string) string { return bare + "?endpoint=http://" + address }

	testContract(t, openTarget(t, server.URL), 1001)
	t.Run("hang", func(t *testing.T) { testHang(t, urlOf) })
	t.Run("outage", func(t *testing.T) {
		t.Setenv("AWS_MAX_ATTEMPTS", "1")
		testOutage(t, address, urlOf)
	})

	t.Run("no prefix", func(t *testing.T) {
		target := openTarget(t, strings.Replace(server.URL, "/snapshots", "", 1))
		wantText(t, target, "snapshots/task/1/a", "1")
		wantSizes(t, target, "snapshots/task/1", map[string]int64{"a": 1})
	})

	t.Run("parts", func(t *testing.T) {
		target, text := openTarget(t, server.URL), randomText(11<<20)
		target.(*s3Target).partSize = 5 << 20
		rig.Check(t, putText(t.Context(), target, "parts/a", text))
		if target.Put(t.Context(), "parts/a", strings.NewReader(text[:6<<20]), 7<<20) == nil {
			t.Error("Put took too few bytes")
		}
		wantText(t, target, "parts/a", text)
	})

	t.Run("a put streams", func(t *testing.T) {
		const size = 32 << 20
		target, text := openTarget(t, server.URL), strings.Repeat("x", size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		rig.Check(t, putText(t.Context(), target, "stream/a", text))
		runtime.ReadMemStats(&after)
		allocated := after.TotalAlloc - before.TotalAlloc
		if t.Logf("%d bytes allocated", allocated); allocated > size/8 {
			t.Fail()
		}
	})

	refused := func(t *testing.T, target Target, name, phrase string) {
		err := everyCall[name](t.Context(), target)
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, not %s", name, err, phrase)
		}
	}
	t.Run("missing bucket", func(t *testing.T) {
		target := openTarget(t, "s3://missing?endpoint=http://"+address)
		refused(t, target, "List", "NoSuchBucket")
		refused(t, target, "Open", "NoSuchBucket")
	})
	t.Run("wrong key", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
		for name := range everyCall {
			refused(t, openTarget(t, server.URL), name, "403")
		}
	})
	t.Run("missing token file", func(t *testing.T) {
		onlyVariables(t, "AWS_REGION=r", "AWS_ENDPOINT_URL=http://"+address, "AWS_ROLE_ARN=role",
			"AWS_WEB_IDENTITY_TOKEN_FILE="+filepath.Join(t.TempDir(), "token"))
		for name := range everyCall {
			refused(t, openTarget(t, server.URL), name, "token")
		}
	})
}
