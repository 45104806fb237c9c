package processor

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func FuzzSettings(f *testing.F) {
	// These would open whatever file or target they named.
	names := slices.DeleteFunc(knownVariables(), func(name string) bool { return strings.HasSuffix(name, "_FILE") || name == "SNAPSHOT_URL" })
	for name, value := range map[string]string{"BROKERS": "a:1, [::1]:2", "MEMORY_LIMIT": "1.5gi", "COMMIT_INTERVAL": "1 S", "LOG_LEVEL": "Warn", "HTTP_ADDR": ":0", "STANDBY_REPLICAS": "2"} {
		f.Add(uint8(slices.Index(names, name)), value)
	}
	f.Fuzz(func(t *testing.T, index uint8, value string) {
		name := variablePrefix + names[int(index)%len(names)]
		with := func(value string) (Config, error) {
			variables := map[string]string{"WEIR_BROKERS": "127.0.0.1:1", "WEIR_MEMORY_LIMIT": "1GiB", "WEIR_STATE_BACKEND": backendMemory}
			variables[name] = value
			return readConfig(variables)
		}
		c, err := with(value)
		if saved, savedErr := with("\ufeff " + value + " \r"); !strings.Contains(value, "\ufeff") && ((err == nil) != (savedErr == nil) || !reflect.DeepEqual(saved, c)) {
			t.Errorf("%s gave %+v, %v, but with space around it %+v, %v", name, c, err, saved, savedErr)
		}
		if err == nil {
			err = c.complete("job")
		}
		if err != nil && !strings.Contains(err.Error(), variablePrefix) || err == nil && (c.MemoryLimit < minMemory || c.CommitInterval <= 0 || len(c.Brokers) == 0) {
			t.Errorf("%s gave %+v, %v", name, c, err)
		}
	})
}
