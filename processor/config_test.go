package processor

import (
	"errors"
	"log/slog"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

func read(t *testing.T, variables map[string]string) (Config, error) {
	for name, value := range variables {
		t.Setenv(name, value)
	}
	c, unreadable := ConfigFromEnv()
	err := errors.Join(unreadable, c.complete("job"))
	c.Logger = nil
	return c, err
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	got, err := read(t, map[string]string{
		"WEIR_BROKERS": " a:1, [::1]:2 ,\r", "WEIR_APP_ID": " ", "WEIR_STATE_BACKEND": "Memory\r", "WEIR_COMMIT_INTERVAL": "1 S",
		"WEIR_MEMORY_LIMIT": "1.5gi", "WEIR_ON_ERROR": "DEAD_LETTER", "WEIR_HTTP_ADDR": "OFF", "WEIR_LOG_LEVEL": "WARN", "WEIR_DROP_STATES": "x, y",
	})
	want := Config{
		Brokers: []string{"a:1", "[::1]:2"}, AppID: "job", StateDir: "./state", StateBackend: "memory",
		SnapshotInterval: time.Minute, CommitInterval: time.Second, SessionTimeout: 10 * time.Second, TransactionTimeout: 10 * time.Second, MemoryLimit: 3 << 29,
		DropStates: []string{"x", "y"}, OnError: "dead-letter", Compression: "none", HTTPAddr: "off", LogLevel: slog.LevelWarn, LogFormat: "text", cores: runtime.GOMAXPROCS(0),
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryMistakeIsNamedOnce(t *testing.T) {
	wrong := map[string]string{
		"WEIR_BROKERS": "sasl://user:hunter2@host:9092", "WEIR_APP_ID": "../x", "WEIR_INSTANCE_ID": "a b", "WEIR_STATE_BACKEND": "redis",
		"WEIR_COMMIT_INTERVAL": "100", "WEIR_SESSION_TIMEOUT": "0s", "WEIR_TRANSACTION_TIMEOUT": "1h", "WEIR_MEMORY_LIMIT": "1,5GiB",
		"WEIR_ON_ERROR": "skip", "WEIR_COMPRESSION": "zip", "WEIR_REPLICATION_FACTOR": "many", "WEIR_HTTP_ADDR": "8080",
		"WEIR_LOG_LEVEL": "loud", "WEIR_LOG_FORMAT": "xml",
	}
	_, err := read(t, wrong)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
	for name := range wrong {
		if n := strings.Count(err.Error(), name+": "); n != 1 {
			t.Errorf("%s is named %d times in:\n%v", name, n, err)
		}
	}
}
