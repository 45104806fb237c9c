package admin

import (
	"bytes"
	"net/http"
	"net/url"
	"testing"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

func FuzzQuery(f *testing.F) {
	group := &topology.Group{Sources: []string{"in"}, States: []stores.Declaration{{Name: "s", Kind: stores.KindMap}}}
	rt := NewRouter("a", "", nil)
	rt.SetRoutes(&Routes{Groups: []*topology.Group{group}, Owners: map[string][]int{group.Name(): {0, 0}}})
	parse := func(parameters string) (*query, *failure) {
		return rt.parse(&http.Request{URL: &url.URL{Path: "/state/s/key", RawQuery: "raw=true&" + parameters}})
	}
	f.Add("limit=5&tasks=0+1&next=" + cursor(1, []byte("from")))
	f.Add("limit=0&next=2.%")
	f.Fuzz(func(t *testing.T, text string) {
		if q, failed := parse("next=" + cursor(1, []byte(text))); failed != nil || q.partition != 1 || !bytes.Equal(q.from, []byte(text)) {
			t.Errorf("as a cursor, it came back as %+v, %v", q, failed)
		}
		if q, failed := parse(text); failed == nil {
			for _, p := range append(q.asked, q.partition) {
				if p < 0 || p > 1 || q.limit < 1 || q.limit > maxLimit {
					t.Errorf("got %+v", q)
				}
			}
		}
	})
}
