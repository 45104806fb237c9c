package registry_test

import (
	"fmt"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/topology"
)

func ExampleAvro() {
	type Order struct {
		Cents    int64  `avro:"cents"`
		Currency string `avro:"currency"`
	}
	const schema = `{"type": "record", "name": "Order", "fields": [
		{"name": "cents", "type": "long"},
		{"name": "currency", "type": "string", "default": "EUR"}]}`

	client := registry.FromEnv()
	orders := registry.Avro[Order](client, registry.Schema{Text: schema, Subject: "orders-value"})
	large := registry.Avro[Order](client, registry.Schema{Text: schema, Subject: "large-value", Sink: true})

	topology.Source(topology.New("large-orders"), topology.NewTopic("orders", codec.String, orders)).
		Filter(func(r topology.Record[string, Order]) bool { return r.Value.Cents > 100_00 }).
		Sink(topology.NewTopic("large", codec.String, large))

	data, _ := orders.Parse(`{"cents": 250}`)
	var order Order
	err := orders.Decode(data, &order)
	fmt.Println(order, err)
	// Output: {250 EUR} <nil>
}
